"""Putting a graph's nodes in another order."""

import numpy as np
import torch

from getm_scale import simulate
from getm_scale.inputs import read_graph


def test_rows_in_another_order_sort_to_the_same_graph(contents):
    nodes, edges = simulate.planted_tables(200, 4)
    graph, rng = read_graph(nodes, edges, labels="label"), np.random.default_rng(0)
    reversed_edges = edges.take(rng.permutation(len(edges))).rename_columns(["target", "source"])
    shuffled = read_graph(nodes.take(rng.permutation(200)), reversed_edges, labels="label")
    restored = shuffled.take(shuffled.id_order())
    assert graph.id_order() is None and restored.id_order() is None
    assert restored.vocabulary == graph.vocabulary and restored.annotations == graph.annotations
    assert contents(restored) == contents(graph)
    assert (restored.links.indptr.dtype, restored.links.indices.dtype) == (torch.int64, torch.int32)


def test_ids_sort_by_length_and_then_bytes():
    assert read_graph({"id": ["10", "é", "b", "9", "B"]}, text=[]).id_order().tolist() == [3, 4, 2, 0, 1]
    assert read_graph(["alone"]).id_order() is None


def test_a_subset_keeps_the_links_within_it(contents):
    graph = read_graph(["red", "pear", "plum"], [(0, 1), (0, 2)])
    assert contents(graph.take(torch.tensor([2, 0]))) == (["2", "0"], {("0", "2")}, [{"plum": 1}, {"red": 1}])


def test_to_moves_links_and_counts():
    moved = read_graph(["red", "pear"], [(0, 1)]).to("meta")
    assert moved.links.device.type == moved.counts.values.device.type == "meta"
