"""Simulated graphs of ordinary and awkward shapes, in every format that is read. Files are made once and kept."""

import gzip
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import scipy.sparse
import torch

from getm_scale import Graph, read_graph, simulate
from getm_scale.folders import replacing

LINQS_WORDS = 100  # that format has a field for every word of every document
Source = tuple[Any, ...]  # the positional arguments of read_graph


@dataclass
class Sample:
    folder: Path
    make: Callable[[], tuple[pa.Table, pa.Table]]

    @cached_property
    def parquet(self) -> tuple[Path, Path]:
        paths = self.folder / "nodes.parquet", self.folder / "edges.parquet"
        if not paths[1].exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            for table, path in zip(self.make(), paths, strict=True):
                pq.write_table(table, path)
        return paths

    @property
    def nodes(self) -> pa.Table:
        return pq.read_table(self.parquet[0])

    @property
    def edges(self) -> pa.Table:
        return pq.read_table(self.parquet[1])

    @cached_property
    def graph(self) -> Graph:
        return read_graph(*self.parquet, labels="label")

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        if not (self.folder / name).exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(self.folder / name) as partial:
                write(partial)
        return self.folder / name

    def both(self, suffix: str, write: Callable[[pa.Table, Path], object]) -> Source:
        return tuple(
            self.file(f"{name}.{suffix}", lambda path, name=name: write(getattr(self, name), path))
            for name in ("nodes", "edges")
        )

    def lines(self, name: str, make: Callable[[], Iterable[str]]) -> Path:
        def write(path: Path) -> None:
            with path.open("w") as file:
                file.writelines(f"{line}\n" for line in make())

        return self.file(name, write)


def planted(work: Path, n_nodes: int, n_clusters: int = 20, **options: Any) -> Sample:
    name = "-".join(map(str, [n_nodes, n_clusters, *options.values()]))
    return Sample(work / name, lambda: simulate.planted_tables(n_nodes, n_clusters, seed=1, **options))


def with_hub(work: Path, n_nodes: int) -> Sample:
    """Node 0 is linked to all the others."""

    def make() -> tuple[pa.Table, pa.Table]:
        plain, others = planted(work, n_nodes), np.arange(n_nodes, dtype=np.int32)
        return plain.nodes, pa.concat_tables([plain.edges, pa.table({"source": 0 * others, "target": others})])

    return Sample(work / f"{n_nodes}-hub", make)


def records(table: pa.Table) -> Iterable[dict[str, Any]]:
    return (record for batch in table.to_batches(10_000) for record in batch.to_pylist())


def gzipped_csv(table: pa.Table, path: Path) -> None:
    with gzip.open(path, "wb", compresslevel=1) as file:
        pyarrow.csv.write_csv(table, file)


def irregular_csv(table: pa.Table, path: Path) -> None:
    """A note below the first row is no row of the table."""
    with path.open("wb") as file:
        pyarrow.csv.write_csv(table[:1], file)
        file.write(b"# checked\n")
        pyarrow.csv.write_csv(table[1:], file, pyarrow.csv.WriteOptions(include_header=False))


def with_text_ids(table: pa.Table, path: Path) -> None:
    pyarrow.csv.write_csv(
        pa.table(
            {
                name: pc.binary_join_element_wise("doi:10.1000/", table[name].cast(pa.string()), "")
                if name in ("id", "source", "target")
                else table[name]
                for name in table.column_names
            }
        ),
        path,
    )


def json_lines(sample: Sample) -> Source:
    return tuple(
        sample.lines(f"{name}.jsonl", lambda name=name: map(json.dumps, records(getattr(sample, name))))
        for name in ("nodes", "edges")
    )


def node_link_json(sample: Sample) -> Source:
    def parts() -> Iterable[str]:
        for opening, table in (('{"nodes": [', sample.nodes), ('], "edges": [', sample.edges)):
            yield opening
            yield from ("," * bool(row) + json.dumps(record) for row, record in enumerate(records(table)))
        yield "]}"

    return (sample.lines("graph.json", parts),)


def openalex(sample: Sample) -> Source:
    def works() -> Iterable[str]:
        links = scipy.sparse.triu(sample.graph.links.to_scipy(), format="csr")
        for row, node in enumerate(records(sample.nodes)):
            index = defaultdict(list)
            for position, word in enumerate(node["text"].split()):
                index[word].append(position)
            cited = links.indices[links.indptr[row] : links.indptr[row + 1]].tolist()
            own, *cited = (f"https://openalex.org/W{number}" for number in [row, *cited])
            yield json.dumps({"id": own, "title": "", "abstract_inverted_index": index, "referenced_works": cited})

    return (sample.lines("works.jsonl", works),)


def workbook(sample: Sample) -> Source:
    """A sheet holds too few rows for the links of a large graph."""

    def write(path: Path) -> None:
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        sheet.append(sample.nodes.column_names)
        for record in records(sample.nodes):
            sheet.append(list(record.values()))
        book.save(path)

    return sample.file("nodes.xlsx", write), sample.parquet[1]


def edge_list(sample: Sample) -> Path:
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
    return sample.file("edges.txt", lambda path: pyarrow.csv.write_csv(sample.edges, path, options))


def linqs(sample: Sample) -> Source:
    def rows() -> Iterable[str]:
        present = sample.graph.counts.to_scipy()[:, :LINQS_WORDS].toarray() > 0
        return ("\t".join([str(row), *np.where(words, "1", "0").tolist(), "a"]) for row, words in enumerate(present))

    return sample.lines("nodes.content", rows), edge_list(sample)


def npz(sample: Sample) -> Source:
    def write(path: Path) -> None:
        matrices = {"adj": sample.graph.links.to_scipy(), "attr": sample.graph.counts.to_scipy()}
        parts = ("data", "indices", "indptr", "shape")
        np.savez(path, **{f"{name}_{part}": getattr(rows, part) for name, rows in matrices.items() for part in parts})

    return (sample.file("graph.npz", write),)


def graphml(sample: Sample) -> Source:
    def elements() -> Iterable[str]:
        yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><key id="d" for="node" attr.name="text"/><graph>'
        yield from map('<node id="{id}"><data key="d">{text}</data></node>'.format_map, records(sample.nodes))
        yield from map('<edge source="{source}" target="{target}"/>'.format_map, records(sample.edges))
        yield "</graph></graphml>"

    return (sample.lines("graph.graphml", elements),)


def ends(sample: Sample) -> np.ndarray:
    return np.stack([column.to_numpy() for column in sample.edges.columns]).astype(np.int64)


def as_polars(sample: Sample) -> Source:
    import polars

    return tuple(map(polars.read_parquet, sample.parquet))


def as_networkx(sample: Sample) -> Source:
    import networkx

    graph = networkx.Graph()
    graph.add_nodes_from((record["id"], {"text": record["text"]}) for record in records(sample.nodes))
    graph.add_edges_from(zip(*ends(sample).tolist(), strict=True))
    return (graph,)


def as_igraph(sample: Sample) -> Source:
    import igraph

    return (igraph.Graph(len(sample.nodes), ends(sample).T, vertex_attrs={"text": sample.nodes["text"].to_pylist()}),)


def as_pyg(sample: Sample) -> Source:
    from torch_geometric.data import Data

    counts = sample.graph.counts
    features = torch.sparse_coo_tensor(
        torch.stack([counts.entry_rows(), counts.indices]), counts.values, counts.shape, check_invariants=False
    )
    return (Data(features, torch.from_numpy(ends(sample))),)


def as_dgl(sample: Sample) -> Source:
    import dgl

    return sample.nodes, dgl.graph(tuple(torch.from_numpy(ends(sample))), num_nodes=len(sample.nodes))


FORMATS: dict[str, Callable[[Sample], Source]] = {
    "Parquet": lambda sample: sample.parquet,
    "CSV": lambda sample: sample.both("csv", pyarrow.csv.write_csv),
    "CSV, gzipped": lambda sample: sample.both("csv.gz", gzipped_csv),
    "CSV, long text ids": lambda sample: sample.both("doi.csv", with_text_ids),
    "CSV, irregular": lambda sample: sample.both("noted.csv", irregular_csv),
    "edge list alone": lambda sample: (None, edge_list(sample)),
    "JSON Lines": json_lines,
    "JSON, node-link": node_link_json,
    "OpenAlex": openalex,
    "xlsx": workbook,
    "LINQS": linqs,
    "npz": npz,
    "GraphML": graphml,
    "pandas": lambda sample: (sample.nodes.to_pandas(), sample.edges.to_pandas()),
    "polars": as_polars,
    "scipy": lambda sample: (sample.graph.counts.to_scipy(), sample.graph.links.to_scipy()),
    "networkx": as_networkx,
    "igraph": as_igraph,
    "PyG": as_pyg,
    "DGL": as_dgl,
}
