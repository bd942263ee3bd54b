"""The network as GEXF or GraphML, coloured by cluster and laid out like the report's map."""

from __future__ import annotations

from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from getm_scale.exports.markup import columns_of, escaped, is_text, joined, optional, write_rows
from getm_scale.exports.tables import named_nodes
from getm_scale.report.layout import map_positions
from getm_scale.results.legend import NO_CLUSTER_COLOUR, named_clusters, named_topics

if TYPE_CHECKING:
    from getm_scale.estimators.base import GraphEstimator

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
SPACING = 40  # the side of the square that each node has to itself, in Gephi's units
RENAMED = {"label": "known_label"}  # Gephi keeps "label" for the text that it draws
CHUNK_ROWS = 1 << 17


def write_gexf(model: GraphEstimator, folder: Path) -> None:
    look, attributes = _node_tables(model)

    def nodes(start: int, stop: int) -> pa.Array:
        own = {name: escaped(column) for name, column in columns_of(look, start, stop).items()}
        values = [
            optional(f'<attvalue for="{name}" value="', escaped(column), '"/>')
            for name, column in columns_of(attributes, start, stop).items()
        ]
        colour = ('<viz:color r="', own["r"], '" g="', own["g"], '" b="', own["b"], '"/>')
        position = ('<viz:position x="', own["x"], '" y="', own["y"], '" z="0"/>')
        opening = ('<node id="', own["id"], '" label="', own["label"], '"><attvalues>')
        return joined(*opening, *values, "</attvalues>", *colour, *position, "</node>\n")

    declared = "".join(
        f'<attribute id="{name}" title="{name}" type="{_xml_type(attributes[name])}"/>\n'
        for name in attributes.column_names
    )
    with (folder / "network.gexf").open("wb") as file:
        file.write(
            f'{DECLARATION}<gexf xmlns="http://www.gexf.net/1.2draft" xmlns:viz="http://www.gexf.net/1.2draft/viz" '
            f'version="1.2">\n<graph mode="static" defaultedgetype="undirected">\n<attributes class="node">\n'
            f"{declared}</attributes>\n<nodes>\n".encode()
        )
        write_rows(file, len(look), nodes)
        file.write(b"</nodes>\n<edges>\n")
        _write_edges(file, model, numbered=True)
        file.write(b"</edges>\n</graph>\n</gexf>\n")


def write_graphml(model: GraphEstimator, folder: Path) -> None:
    look, attributes = _node_tables(model)
    table = pa.table(look.columns + attributes.columns, look.column_names + attributes.column_names)

    def nodes(start: int, stop: int) -> pa.Array:
        own = {name: escaped(column) for name, column in columns_of(table, start, stop).items()}
        ids = own.pop("id")
        values = [optional(f'<data key="{name}">', column, "</data>") for name, column in own.items()]
        return joined('<node id="', ids, '">', *values, "</node>\n")

    declared = "".join(
        f'<key id="{name}" for="node" attr.name="{name}" attr.type="{_xml_type(table[name], "int")}"/>\n'
        for name in table.column_names[1:]
    )
    with (folder / "network.graphml").open("wb") as file:
        file.write(
            f'{DECLARATION}<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n{declared}'
            f'<graph edgedefault="undirected">\n'.encode()
        )
        write_rows(file, len(table), nodes)
        _write_edges(file, model, numbered=False)
        file.write(b"</graph>\n</graphml>\n")


def _node_tables(model: GraphEstimator) -> tuple[pa.Table, pa.Table]:
    """How each node is drawn, and its attributes."""
    nodes = named_nodes(model).drop_columns([name for name in ["snippet"] if name in model.results_.nodes.column_names])
    attributes = {RENAMED.get(name, name): nodes[name] for name in nodes.column_names if name not in ("id", "title")}
    points, topics = [], []
    for rows in np.array_split(np.arange(len(nodes)), -(-len(nodes) // CHUNK_ROWS)):
        embeddings = model.embeddings(rows)
        points.append(next(iter(embeddings.values())))  # z, or vGraph's φ
        if "theta" in embeddings:
            topics.append(embeddings["theta"].argmax(1))
    if topics:
        main = np.concatenate(topics)
        attributes |= {"topic": main, "topic_name": named_topics(model.results_, model.names_)["name"].take(main)}

    positions = ((map_positions(np.concatenate(points)) - 0.5) * (SPACING * len(nodes) ** 0.5)).round(1)
    colours = [*named_clusters(model.results_, model.names_)["colour"].to_pylist(), NO_CLUSTER_COLOUR]
    channels = np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.uint8)[model.labels_]
    titles = (
        pc.coalesce(nodes["title"].cast(nodes["id"].type), nodes["id"])
        if "title" in nodes.column_names
        else nodes["id"]
    )
    look = pa.table([nodes["id"], titles, *positions.T, *channels.T], ["id", "label", "x", "y", "r", "g", "b"])
    return look, pa.table(attributes)


def _write_edges(file: IO[bytes], model: GraphEstimator, numbered: bool) -> None:
    ids = escaped(model.results_.nodes["id"].combine_chunks())
    links = model.results_.links
    sources, targets = links.entry_rows().numpy(), links.indices.numpy()
    upper = np.flatnonzero(sources < targets)

    def edges(start: int, stop: int) -> pa.Array:
        entries = upper[start:stop]
        opening = (
            ('<edge id="', escaped(pa.array(np.arange(start, stop))), '" source="') if numbered else ('<edge source="',)
        )
        return joined(*opening, ids.take(sources[entries]), '" target="', ids.take(targets[entries]), '"/>\n')

    write_rows(file, len(upper), edges)


def _xml_type(column: pa.ChunkedArray, whole: str = "integer") -> str:
    return "string" if is_text(column) else "float" if pa.types.is_floating(column.type) else whole
