"""The one reading path, for every command and for Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from getm_scale import progress
from getm_scale.csr import Csr
from getm_scale.errors import InputError
from getm_scale.graph import Graph
from getm_scale.inputs import limits
from getm_scale.inputs.chunks import join_chunks
from getm_scale.inputs.columns import ColumnNames, plain
from getm_scale.inputs.ids import whole_numbers
from getm_scale.inputs.links import compact_links, ids_in_links, match_links
from getm_scale.inputs.nodes import Nodes, read_nodes, repeated_id
from getm_scale.inputs.objects import is_matrix
from getm_scale.inputs.sources import open_source
from getm_scale.inputs.streams import reading
from getm_scale.inputs.table import Batch, Network, Table, arrow_table, as_text
from getm_scale.inputs.vocabulary import (
    DEFAULT_MAX_WORDS,
    StopWords,
    TextOptions,
    WordTally,
    as_vocabulary,
    count_unknown,
    load_stop_words,
    with_vocabulary,
)

Counted = tuple[Csr, pa.Array, dict[str, int]]  # the counts, their vocabulary, and the summary of what they leave out


def read_graph(
    nodes: Any = None,
    edges: Any = None,
    *,
    id: str | None = None,
    text: str | Sequence[str] | None = None,
    links: str | None = None,
    source: str | None = None,
    target: str | None = None,
    labels: str | None = None,
    title: str | None = None,
    time: str | None = None,
    encoding: str = "utf-8",
    stop_words: StopWords = "en",
    min_df: int | None = None,
    max_df: float | None = None,
    max_words: int = DEFAULT_MAX_WORDS,
    vocabulary: pa.Array | Iterable[str] | None = None,
    preferred_columns: Mapping[str, Any] | None = None,
) -> Graph:
    """Read a network from files, tables, matrices or another library's graph. docs/inputs.md lists the formats.

    Parameters
    ----------
    nodes
        A table of ids and texts, a matrix of word counts, or a whole graph. Without it, the graph has no text.
    edges
        A table of links, an adjacency matrix, or a whole graph. Without it, links come from ``nodes`` if it has any.
    id, text, links, source, target
        Columns, where they lack the usual names. Several text columns are joined, and ``text=[]`` reads no text.
    labels, title, time
        Columns to keep in ``Graph.annotations``, as text.
    encoding
        Of text files.
    stop_words
        Language codes such as ``"en,de"``, a file, a list of words, or None.
    min_df, max_df, max_words
        Keep the ``max_words`` commonest words that are in at least ``min_df`` texts and in at most a share
        ``max_df`` of them. The defaults are 3 and 0.75, and looser for very few texts.
    vocabulary
        Count exactly these words, in this order; for a matrix without word names, the names of its columns.
        ``read_graph(…, vocabulary=old.vocabulary, **old.text_options)`` reads new texts as ``old`` was read.
    preferred_columns
        Another graph's ``columns``, to look for before the usual names.
    """
    if nodes is None and edges is None:
        raise InputError("there is nothing to read: give --nodes, --edges or both")
    texts = [text] if isinstance(text, str) else None if text is None else list(text)
    names = ColumnNames(id, texts, links, source, target, labels, title, time, preferred_columns or {})
    node_source = None if nodes is None else open_source(nodes, "nodes", names.nodes_header(), encoding)
    if isinstance(node_source, Table):
        names.check_holds_nodes(node_source)
    edge_source = None if edges is None else open_source(edges, "edges", names.edges_header(), encoding)
    if isinstance(edge_source, Table):  # whatever is wrong with it shows before the texts are read
        names.of_edges(edge_source)
        limits.check_table_fits(edge_source, limits.BYTES_PER_LINK)
    if node_source is None:
        assert edge_source is not None
        node_source, edge_source = _nodes_of_links(edge_source, names)
        names = replace(names, id=None, text=[])
    network = node_source if isinstance(node_source, Network) else Network(node_source)
    if edge_source is None and network.ends is not None and not links:
        edge_source = network

    columns = names.of_nodes(network.nodes, isinstance(node_source, Table), edge_source is None)
    used = names.used(network.nodes, columns)
    options = TextOptions(load_stop_words(stop_words, encoding) if columns.text else [], min_df, max_df, max_words)
    words = None if vocabulary is None else as_vocabulary(vocabulary)
    found = read_nodes(network.nodes, columns)
    if isinstance(edge_source, Network):
        edge_table = _edge_table(edge_source, columns.id if edge_source is network else 0, found)
        edge_source, names = edge_table, replace(names, source=None, target=None)

    is_counted = network.counts is not None and not columns.text and names.text is None
    count = (
        partial(_given_counts, network, found, words) if is_counted else partial(_count_words, found, words, options)
    )
    with ThreadPoolExecutor(1) as beside:  # each half has steps that keep only one core busy
        counting = beside.submit(copy_context().run, count)
        adjacency, summary = _read_links(edge_source, names, found, network.nodes.name)
        counts, counted_words, left_out = counting.result()
    found.words.clear()
    pa.default_memory_pool().release_unused()

    graph = Graph(
        found.ids, adjacency, counts, counted_words, found.annotations, asdict(options), summary | left_out, used
    )
    graph = graph if words is None else with_vocabulary(graph, words)
    n_wordless = int((graph.counts.row_lengths() == 0).sum()) if columns.text or is_counted else 0
    summary = {"repeated_nodes": found.n_repeats, **graph.summary, "nodes_without_words": n_wordless}
    return replace(graph, summary={key: number for key, number in summary.items() if number})


def as_graph(network: Any, read: Callable[..., Graph] = read_graph) -> Graph:
    """A ``Graph`` from one, from a pair (nodes, edges), from an adjacency matrix, or from what ``nodes`` may be."""
    if isinstance(network, Graph):
        return network
    if isinstance(network, tuple) and len(network) == 2:
        return read(*network)
    return read(edges=network) if is_matrix(network) else read(network)


def _nodes_of_links(edges: Table | Network, names: ColumnNames) -> tuple[Table, Table | Network]:
    """The nodes that the links name, and the links again, now held in memory so that the file is parsed once."""
    if isinstance(edges, Network):
        return edges.nodes, edges
    positions = names.of_edges(edges)
    with progress.stage("listing nodes"), reading(edges.name):
        held = compact_links(edges.batches(positions))
        nodes = arrow_table(edges.name, pa.table({"id": ids_in_links(edges.name, held)}))
    return nodes, replace(edges, read=lambda wanted: ([batch[positions.index(at)] for at in wanted] for batch in held))


def _given_counts(network: Network, nodes: Nodes, vocabulary: pa.Array | None) -> Counted:
    """The counts of a source that has a matrix in place of texts. All its words are kept."""
    counts, name = network.counts, network.nodes.name
    assert counts is not None
    if not (np.isfinite(counts.data) & (counts.data >= 0)).all():
        raise InputError(f"{name}: the features must be word counts or weights, but some are negative or not finite")
    if nodes.first_rows is not None:
        for row in (counts != counts[nodes.first_rows]).nonzero()[0][:1]:
            raise repeated_id(network.nodes, nodes.ids[nodes.kept[: nodes.first_rows[row]].sum()].as_py())
    if network.words is not None:
        vocabulary = as_vocabulary(network.words)
    elif vocabulary is None:
        vocabulary = as_vocabulary(f"w{column:04d}" for column in range(counts.shape[1]))
    if len(vocabulary) != counts.shape[1]:
        raise InputError(
            f"{name}: has {counts.shape[1]:,} columns of counts, but the vocabulary has {len(vocabulary):,} words"
        )
    counts = counts[nodes.kept]
    counts.eliminate_zeros()
    return Csr.from_scipy(counts), vocabulary, {}


def _count_words(nodes: Nodes, vocabulary: pa.Array | None, options: TextOptions) -> Counted:
    if not nodes.words:
        return Csr.from_scipy(scipy.sparse.csr_array((len(nodes.ids), 0))), as_vocabulary([]), {}
    with progress.stage("counting words"):
        if vocabulary is None:
            tally = WordTally()
            for chunk in nodes.words:
                tally.add(chunk)
            vocabulary, n_dropped = tally.vocabulary(options)
            left_out = {"dropped_words": n_dropped}
        else:
            left_out = {"unknown_words": sum(count_unknown(chunk, vocabulary, options) for chunk in nodes.words)}
        return join_chunks(nodes.words, vocabulary), vocabulary, left_out


def _read_links(table: Table | None, names: ColumnNames, nodes: Nodes, nodes_name: str) -> tuple[Csr, dict[str, int]]:
    name = table.name if table else nodes_name
    with progress.stage("reading links", table.n_rows if table else None) as bar, reading(name):

        def batches() -> Iterator[Batch]:
            yield from nodes.links
            for batch in table.batches(names.of_edges(table)) if table else ():
                bar.update(len(batch[0]))
                yield batch

        adjacency, summary = match_links(name, batches(), nodes.ids, nodes_name)
    if table and "weight" in map(plain, table.columns):
        summary["ignored_weights"] = adjacency.n_entries // 2 + sum(summary.values())
    return adjacency, summary


def _edge_table(network: Network, id_column: int, nodes: Nodes) -> Table:
    """A network's links as pairs of ids. One that has no ids of its own is matched to the nodes row by row."""
    name = network.nodes.name
    if network.ends is None:
        raise InputError(f"{name}: holds no links: pass it as --nodes")
    if network.has_ids:
        listed = [as_text(ids) for (ids,) in network.nodes.batches([id_column])]
        ids = pa.concat_arrays([*listed, pa.array(network.unlisted_ids, pa.string())])
    elif network.nodes.n_rows == len(nodes.ids):
        ids = nodes.ids
    else:
        raise InputError(f"{name}: has {network.nodes.n_rows:,} rows, but there are {len(nodes.ids):,} nodes")
    numbers = whole_numbers(ids)
    ids = ids if numbers is None else pa.array(numbers)
    source, target = (ids.take(rows) for rows in network.ends)
    weights = {"weight": pa.nulls(len(source))} if network.has_weights else {}  # only to be counted as ignored
    return arrow_table(name, pa.table({"source": source, "target": target, **weights}))
