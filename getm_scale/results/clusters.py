"""Describing the groups of a graph: their distinctive words, their typical nodes and their links."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from getm_scale import scores
from getm_scale.graph import Graph
from getm_scale.tallies import shared_tally

WORDS_PER_CLUSTER = 10
TYPICAL_NODES = 5


def distinctive_words(graph: Graph, clusters: Tensor, n_clusters: int) -> list[list[str]]:
    """For each cluster, the words that add most to the divergence of its documents from all documents."""
    if not graph.n_words:
        return [[] for _ in range(n_clusters)]
    uses = shared_tally(graph.counts.with_values(None), clusters, n_clusters)  # (K, V) documents with the word
    inside = uses / uses.sum(1, keepdim=True).clamp(min=1)
    overall = uses.sum(0) / uses.sum().clamp(min=1)
    gain = torch.xlogy(inside, inside / overall.clamp(min=1e-30)) + 1e-6 * inside  # a lone cluster: its commonest words
    best = gain.topk(min(WORDS_PER_CLUSTER, graph.n_words))
    return [
        graph.vocabulary.take(words[gains > 0].numpy(force=True)).to_pylist()
        for gains, words in zip(*best, strict=True)
    ]


def typical_nodes(clusters: Tensor, typicality: Tensor, n_clusters: int) -> list[np.ndarray]:
    """The rows of each cluster's most typical nodes."""
    members = clusters.argsort(stable=True).split((clusters + 1).bincount(minlength=n_clusters + 1).tolist())[1:]
    return [rows[typicality[rows].topk(min(TYPICAL_NODES, len(rows))).indices].numpy(force=True) for rows in members]


def describe_clusters(graph: Graph, clusters: Tensor, typicality: Tensor, n_clusters: int) -> dict[str, pa.Table]:
    """The tables ``clusters`` and ``cluster_links``. Nodes of cluster −1 belong to none, and are left out."""
    sizes = (clusters + 1).bincount(minlength=n_clusters + 1)[1:].numpy(force=True)
    links = np.asarray(scores.cluster_links(graph.links, clusters.numpy(force=True), n_clusters))
    typical = [graph.ids.take(rows).to_pylist() for rows in typical_nodes(clusters, typicality, n_clusters)]
    first, second = np.nonzero(np.triu(links))
    return {
        "clusters": pa.table(
            {
                "cluster": np.arange(n_clusters),
                "size": sizes,
                "share": sizes / graph.n_nodes,
                "words": [" ".join(words) for words in distinctive_words(graph, clusters, n_clusters)],
                "typical_nodes": [" | ".join(ids) for ids in typical],
            }
        ),
        "cluster_links": pa.table({"cluster": first, "other": second, "links": links[first, second]}),
    }
