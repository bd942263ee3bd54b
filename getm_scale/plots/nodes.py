"""Figures with a point for each node."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from getm_scale.errors import InputError
from getm_scale.estimators.getm import GETM
from getm_scale.plots.figures import MOST_CLUSTERS, cluster_legend, new_figure
from getm_scale.report.layout import map_positions, principal_plane
from getm_scale.report.sampling import largest, stratified_sample

if TYPE_CHECKING:
    from getm_scale.estimators.base import GraphEstimator

TITLES = {
    "z": "Joint embedding z",
    "eta": "Graph embedding η",
    "theta": "Topic shares θ",
    "gamma": "γ",
    "phi": "Embedding φ",
}
LEGEND_ROWS = 25
FORCE_STEPS = 60


def embedding(
    model: GraphEstimator, space: str | None = None, *, method: str = "pca", max_nodes: int = 20_000
) -> Figure:
    """Figures 5, 6, 7 and 13: the nodes in ``"z"`` (the default), ``"eta"`` or ``"theta"``; for vGraph, in φ.

    ``method="pca"`` is the paper's, and marks the clusters' means μ in z. ``"map"`` is the report's, which keeps
    many clusters apart.
    """
    rows = stratified_sample(model.labels_, max_nodes)
    spaces = model.embeddings(rows)
    space = space or next(iter(spaces))
    if space not in spaces:
        raise InputError(f"this model has no embedding {space!r}: choose from {', '.join(spaces)}")
    if method not in ("pca", "map"):
        raise InputError(f"there is no method {method!r}: choose pca or map")
    points = spaces[space]
    plane = principal_plane(points)
    positions = (points - points.mean(0)) @ plane if method == "pca" else map_positions(points)
    figure, axes = _scatter(model, rows, positions, TITLES[space])
    if method == "map":
        axes.set_axis_off()
        return figure
    axes.set(xlabel="first principal component", ylabel="second principal component")
    if space == "z" and isinstance(model, GETM):
        centres = (model.module_.mixture.means.numpy(force=True) - points.mean(0)) @ plane
        axes.scatter(centres[:, 0], centres[:, 1], c="black", s=30, zorder=3)
    return figure


def network(model: GraphEstimator, *, max_nodes: int = 3_000) -> Figure:
    """Figure 11: nodes and links in a force-directed layout. A larger graph shows some nodes and their neighbours."""
    links = model.results_.links.to_scipy()
    rows = _connected_sample(links, model.labels_, max_nodes)
    among = links[rows][:, rows]
    positions = _force_directed(among, map_positions(next(iter(model.embeddings(rows).values()))))
    figure, axes = _scatter(model, rows, positions, "Network")
    ends = np.column_stack(scipy.sparse.triu(among).coords)
    opacity = float(np.clip(3_000 / max(len(ends), 1), 0.03, 0.5))
    axes.add_collection(LineCollection(list(positions[ends]), colors="grey", linewidths=0.3, alpha=opacity, zorder=0))
    axes.set_axis_off()
    return figure


def _scatter(model: GraphEstimator, rows: np.ndarray, positions: np.ndarray, title: str) -> tuple[Figure, Axes]:
    (labels, colours), clusters = cluster_legend(model), model.labels_[rows]
    present, sizes = np.unique(clusters, return_counts=True)
    listed = present[largest(sizes, MOST_CLUSTERS)]
    n_columns = -(-len(listed) // LEGEND_ROWS)
    figure = new_figure(6.5 + 2.3 * n_columns, 6)
    axes = figure.subplots()
    area = float(np.clip(30_000 / len(rows), 3, 30))
    axes.scatter(positions[:, 0], positions[:, 1], c=np.array(colours)[clusters], s=area, linewidths=0)
    n_nodes = len(model.labels_)
    axes.set_title(title if len(rows) == n_nodes else f"{title}: {len(rows):,} of {n_nodes:,} nodes")
    keys = [Line2D([], [], color=colours[number], marker="o", linestyle="", label=labels[number]) for number in listed]
    figure.legend(handles=keys, loc="outside right upper", frameon=False, fontsize=8, ncols=n_columns)
    return figure, axes


def _connected_sample(links: scipy.sparse.csr_array, clusters: np.ndarray, size: int) -> np.ndarray:
    """Grow a stratified sample along its links, because few links join the nodes of a plain one."""
    if len(clusters) <= size:
        return np.arange(len(clusters))
    rows, rng = stratified_sample(clusters, max(size // 10, 1)), np.random.default_rng(0)
    while len(rows) < size and len(reached := np.setdiff1d(links[rows].indices, rows)):
        rows = np.union1d(rows, rng.permutation(reached)[: size - len(rows)])
    return rows


def _force_directed(links: scipy.sparse.csr_array, start: np.ndarray) -> np.ndarray:
    """Fruchterman and Reingold's layout, with a pull to the middle that keeps separate components in view."""
    positions, ones = start - np.float32(0.5), np.ones((len(start), 1), np.float32)
    ideal, (first, second) = len(start) ** -0.5, links.tocoo().coords
    for temperature in np.linspace(0.04, 0.001, FORCE_STEPS, dtype=np.float32):
        norms = np.square(positions).sum(1, keepdims=True)
        squares = np.hstack([positions, norms + 1e-5, ones]) @ np.hstack([-2 * positions, ones, norms]).T
        sums = np.reciprocal(squares, out=squares) @ np.hstack([positions, ones])
        forces = ideal**2 * (sums[:, 2:] * positions - sums[:, :2]) - positions
        offsets = positions[second] - positions[first]
        np.add.at(forces, first, offsets * np.linalg.norm(offsets, axis=1, keepdims=True) / ideal)
        positions += forces * (temperature / np.linalg.norm(forces, axis=1, keepdims=True).clip(temperature))
    return positions
