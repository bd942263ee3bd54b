"""Time and memory of an epoch, dense against sparse, as the graph grows."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from getm_scale import simulate
from getm_scale.csr import Csr
from getm_scale.graph import Graph
from getm_scale.memory import free_bytes
from getm_scale.profiling.comparison import DenseTask, dense_bytes, epoch_of, plain_task
from getm_scale.profiling.measure import best_seconds, peak_bytes

N_CLUSTERS = 7
SHARE_OF_FREE_MEMORY = 0.7
SIDES = ("sparse", "dense")


def citation_like(n_nodes: int, n_words: int) -> Graph:
    """About four links a node, as in Cora, and texts that are longer where the vocabulary is larger."""
    graph = simulate.planted(
        n_nodes, N_CLUSTERS, signal="either", degree=4, mixing=0.2, n_tokens=max(18, n_words / 80), n_words=n_words
    )
    # Reading drops rare words; the comparison is about the stated size.
    counts = Csr(graph.counts.indptr, graph.counts.indices, n_words, graph.counts.values)
    return Graph(graph.ids, graph.links, counts, graph.vocabulary)


def measure_size(graph: Graph, model: str, seconds: float) -> dict[str, Any]:
    """The dense figures are None where its matrices would not fit in memory."""
    device = graph.links.device
    record: dict[str, Any] = {"nodes": graph.n_nodes, "words": graph.n_words, "links": graph.n_links}
    sparse = plain_task(graph, model, N_CLUSTERS, torch.float32, exact=False)
    record["sparse_seconds"] = best_seconds(epoch_of(sparse), device, seconds)
    record["sparse_gb"] = peak_bytes(epoch_of(sparse), device) / 1e9
    if dense_bytes(graph) > SHARE_OF_FREE_MEMORY * free_bytes(device):
        return record | {"dense_seconds": None, "dense_gb": None}
    dense = DenseTask(sparse)
    record["dense_seconds"] = best_seconds(epoch_of(dense), device, seconds)
    constants = vars(dense.model).values()
    held = sum(value.nbytes for value in constants if isinstance(value, torch.Tensor))
    return record | {"dense_gb": (held + peak_bytes(epoch_of(dense), device)) / 1e9}


def format_sizes(records: Sequence[dict[str, Any]]) -> str:
    lines = [f"{'nodes':>9}{'words':>8}{'sparse ms':>11}{'dense ms':>11}{'ratio':>8}{'sparse GB':>11}{'dense GB':>10}"]
    for record in records:
        sparse, dense = record["sparse_seconds"], record["dense_seconds"]
        times = f"{1e3 * dense:>11,.0f}{dense / sparse:>7.0f}×" if dense else f"{'too large':>11}{'':>8}"
        memory = f"{record['sparse_gb']:>11.2f}" + (f"{record['dense_gb']:>10.2f}" if dense else "")
        lines.append(f"{record['nodes']:>9,}{record['words']:>8,}{1e3 * sparse:>11,.1f}{times}{memory}")
    return "\n".join(lines)


def plot_sizes(records: Sequence[dict[str, Any]], path: Path) -> None:
    """A line for each side and vocabulary."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, measure, label in zip(figure.subplots(1, 2), ("seconds", "gb"), ("seconds an epoch", "GB"), strict=True):
        for colour, side in enumerate(SIDES):
            for n_words, marker in zip(sorted({record["words"] for record in records}), "o*^s", strict=False):
                key = f"{side}_{measure}"
                points = sorted(
                    (each["nodes"], each[key]) for each in records if each["words"] == n_words and each[key]
                )
                if points:
                    axes.plot(
                        *zip(*points, strict=True),
                        marker=marker,
                        color=f"C{colour}",
                        label=f"{side}, {n_words:,} words",
                    )
        axes.set(xlabel="nodes", ylabel=label, xscale="log", yscale="log")
    figure.axes[0].legend()
    figure.savefig(path)
