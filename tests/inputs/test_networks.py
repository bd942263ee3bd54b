"""Whole graphs: benchmark files, and other libraries' objects."""

import json
import subprocess
import sys

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch

from getm_scale.inputs import as_graph, read_graph

TEXTS = ["red red", "pear", "red pear"]
BAGS = [{"red": 2}, {"pear": 1}, {"red": 1, "pear": 1}]
WORDS = ["red", "pear"]
COUNTS = np.array([[2, 0], [0, 1], [1, 1]], np.float32)
ADJACENCY = np.array([[0, 1, 0], [0, 0, 0], [0, 0, 0]], np.float32)
NUMBERED = (["0", "1", "2"], {("0", "1")}, BAGS)
NAMED = (["b", "a", "c"], {("a", "b")}, BAGS)


def named_networkx():
    graph = nx.MultiDiGraph()
    for name, text in zip(NAMED[0], TEXTS, strict=True):
        graph.add_node(name, text=text, code=name.upper())
    graph.add_edges_from([("b", "a"), ("a", "b")], weight=2.0)
    return graph


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pa.table, pa.record_batch, pl.DataFrame, pl.LazyFrame])
def test_tables(contents, table):
    pair = table({"id": NAMED[0], "text": TEXTS}), table({"source": ["b"], "target": ["a"]})
    assert contents(as_graph(pair)) == NAMED


def test_pandas_index_categories_and_mixed_ids(contents):
    frame = pd.DataFrame({"text": pd.Categorical(TEXTS), "other": [object()] * 3}, index=[7, "a", 1.5])
    assert contents(read_graph(frame, [(7, "a")])) == (["7", "a", "1.5"], {("7", "a")}, BAGS)
    assert contents(read_graph(frame.text, np.array([[0], [1]]))) == NUMBERED


@pytest.mark.parametrize(
    "matrix",
    [np.array, scipy.sparse.csr_matrix, scipy.sparse.coo_array, torch.tensor, lambda it: torch.tensor(it).to_sparse()],
)
def test_matrices(contents, matrix):
    assert contents(read_graph(matrix(COUNTS), matrix(ADJACENCY), vocabulary=WORDS)) == NUMBERED
    assert contents(read_graph({"id": NAMED[0], "text": TEXTS}, matrix(ADJACENCY))) == NAMED
    assert contents(as_graph(matrix(ADJACENCY))) == (*NUMBERED[:2], [{}, {}, {}])


def test_matrices_that_do_not_fit(refusal):
    assert "has 3 rows, but there are 2 nodes" in refusal(COUNTS[:2], ADJACENCY)
    assert "square" in refusal(edges=scipy.sparse.csr_array(COUNTS))
    assert "negative" in refusal(-COUNTS)
    assert "the vocabulary has 1" in refusal(COUNTS, vocabulary=["red"])
    assert "cannot be read" in refusal(3.5)


def test_networkx(contents):
    graph = as_graph(named_networkx())
    assert contents(graph) == NAMED and as_graph(graph) is graph
    assert graph.summary == {"repeated_links": 1, "ignored_weights": 2}
    assert contents(read_graph(named_networkx(), id="code"))[:2] == (["B", "A", "C"], {("A", "B")})
    assert contents(read_graph({"id": ["a", "c", "b"], "text": TEXTS}, named_networkx()))[1] == NAMED[1]
    assert as_graph(nx.grid_2d_graph(2, 2)).n_links == 4


def test_igraph(contents):
    graph = igraph.Graph(3, [(0, 1)], vertex_attrs={"text": TEXTS})
    assert contents(as_graph(graph)) == NUMBERED
    graph.vs["name"] = NAMED[0]
    assert contents(as_graph(graph)) == NAMED


def test_pyg(contents, refusal):
    from torch_geometric.data import Data

    data = Data(x=torch.tensor(COUNTS), edge_index=torch.tensor([[0, 1], [1, 0]]), y=torch.tensor([5, 5, 6]))
    graph = read_graph(data, vocabulary=WORDS, labels="y")
    assert contents(graph) == NUMBERED and graph.annotations["label"].to_pylist() == ["5", "5", "6"]
    assert contents(as_graph(Data(text=TEXTS, edge_index=data.edge_index, num_nodes=3))) == NUMBERED
    assert "outside 0 to 2" in refusal(Data(x=data.x, edge_index=data.edge_index + 2))


def test_dgl(contents):
    dgl = pytest.importorskip("dgl", reason="DGL has wheels up to Python 3.11")
    graph = dgl.graph(([0], [1]), num_nodes=3)
    graph.ndata["feat"] = torch.tensor(COUNTS)
    assert contents(read_graph(graph, vocabulary=WORDS)) == NUMBERED


def test_torch_sparse(contents):
    torch_sparse = pytest.importorskip("torch_sparse", reason="takes up to 20 minutes to compile")
    counts, adjacency = (torch_sparse.SparseTensor.from_dense(torch.tensor(it)) for it in (COUNTS, ADJACENCY))
    assert contents(read_graph(counts, adjacency.set_value(None), vocabulary=WORDS)) == NUMBERED


def test_optional_libraries_are_not_imported():
    optional = {"networkx", "igraph", "polars", "torch_geometric", "dgl", "torch_sparse", "openpyxl"}
    code = f"import sys, getm_scale.inputs; print(set(sys.modules) & {optional})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_graphml_and_node_link_json(tmp_path, write, contents):
    nx.write_graphml(named_networkx(), tmp_path / "graph.graphml.gz")
    assert contents(as_graph(tmp_path / "graph.graphml.gz")) == NAMED
    assert (
        contents(as_graph(write("graph.json", json.dumps(nx.node_link_data(named_networkx(), edges="links"))))) == NAMED
    )


def test_graphml_defaults_and_unknown_ids(write, contents):
    path = write(
        "graph.graphml",
        """<graphml><key id="d" for="node" attr.name="Text"><default>pear</default></key>
        <key id="g" for="graph" attr.name="Text"><default>fig</default></key><graph>
        <edge source="a" target="b"/><edge source="a" target="gone"/>
        <node id="a"/><node id="b"><data key="d">red &amp; <i>red</i></data></node><data key="g">plum</data>
        </graph></graphml>""",
    )
    graph = read_graph(path)
    assert contents(graph) == (["a", "b"], {("a", "b")}, [{"pear": 1}, {"red": 2}])
    assert graph.summary == {"links_to_unknown_ids": 1}


def test_linqs(write, contents, refusal):
    lines = "b\t2\t0\tx\na\t0\t1\ty\nb\t2\t0\tx\nc\t1\t1\tx\n"
    graph = read_graph(write("fruit.content", lines), write("fruit.cites", "a b\n"), labels="label", vocabulary=WORDS)
    assert contents(graph) == NAMED and graph.annotations["label"].to_pylist() == ["x", "y", "x"]
    assert "the id 'c'" in refusal(write("fruit.content", lines + "c\t0\t0\tx\n"))


def benchmark_arrays():
    arrays = {"node_names": NAMED[0], "attr_names": WORDS, "labels": [1, 0, 1], "class_names": ["x", "y"]}
    for name, dense in {"adj": ADJACENCY, "attr": COUNTS}.items():
        rows = scipy.sparse.csr_array(dense)
        arrays |= {f"{name}_{part}": getattr(rows, part) for part in ("data", "indices", "indptr", "shape")}
    return arrays


def test_npz(tmp_path, contents):
    np.savez(tmp_path / "graph.npz", **benchmark_arrays())
    graph = read_graph(tmp_path / "graph.npz", labels="label")
    assert contents(graph) == NAMED and graph.annotations["label"].to_pylist() == ["y", "x", "y"]
    assert contents(read_graph(tmp_path / "graph.npz", vocabulary=["new", "pear"]))[2] == [{}, {"pear": 1}, {"pear": 1}]
    assert contents(read_graph(edges=tmp_path / "graph.npz")) == (*NAMED[:2], [{}, {}, {}])
    scipy.sparse.save_npz(tmp_path / "links.npz", scipy.sparse.csr_array(ADJACENCY))
    assert contents(read_graph(TEXTS, tmp_path / "links.npz")) == NUMBERED


@pytest.mark.parametrize(
    ("change", "cause"), [({"node_names": np.array(NAMED[0], object)}, "pickled"), ({"adj_indices": [99]}, "damaged")]
)
def test_unsafe_npz(tmp_path, refusal, change, cause):
    np.savez(tmp_path / "graph.npz", **benchmark_arrays() | change)
    assert cause in refusal(tmp_path / "graph.npz")
