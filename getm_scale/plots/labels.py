"""Figures that compare the clusters with known labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from getm_scale.errors import InputError
from getm_scale.plots.figures import MOST_CLUSTERS, cluster_legend, literal, new_figure
from getm_scale.report import tallies
from getm_scale.report.sampling import largest
from getm_scale.results.legend import TOPIC_COLOURS, colours_from

if TYPE_CHECKING:
    from getm_scale.estimators.base import GraphEstimator

MOST_NUMBERED = 20  # rows or columns of a matrix whose cells show their counts
LEGEND_ROWS = 26


def confusion(model: GraphEstimator) -> Figure:
    """Figure 10: the number of nodes with each label in each cluster."""
    labels, clusters, counts = _counts(model)
    numbered = max(counts.shape) <= MOST_NUMBERED
    cell = 0.45 if numbered else 0.2
    figure = new_figure(4 + cell * len(clusters), 2.5 + cell * len(labels))
    axes = figure.subplots()
    figure.colorbar(axes.imshow(counts, cmap="Blues", aspect="auto", vmin=0), label="nodes")
    axes.set_xticks(range(len(clusters)), clusters, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="cluster", ylabel="label")
    for row, column in np.argwhere(counts) if numbered else []:
        colour = "white" if counts[row, column] > counts.max() / 2 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, fontsize=8)
    return figure


def composition(model: GraphEstimator) -> Figure:
    """Figure 12: a bar for each cluster, divided by label."""
    labels, clusters, counts = _counts(model)
    figure = new_figure(10, 1.5 + 0.25 * max(len(clusters), min(len(labels), LEGEND_ROWS)))
    axes, places = figure.subplots(), np.arange(len(clusters))
    parts = zip(counts, counts.cumsum(0) - counts, colours_from(TOPIC_COLOURS, len(labels)), strict=True)
    bars = [axes.barh(places, row, left=left, color=colour)[0] for row, left, colour in parts]
    axes.set_yticks(places, clusters)
    axes.set(xlabel="labelled nodes", ylim=(len(clusters) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(bars, labels, loc="outside right upper", frameon=False, ncols=-(-len(labels) // LEGEND_ROWS))
    return figure


def _counts(model: GraphEstimator) -> tuple[list[str], list[str], np.ndarray]:
    shown = largest(model.results_.tables["clusters"]["size"].to_numpy(), MOST_CLUSTERS)
    labels, counts = tallies.confusion(model.results_, shown)
    if not labels:
        raise InputError("this run has no labels: name their column when reading the graph")
    names, _ = cluster_legend(model)
    return [literal(label) for label in labels], [names[number] for number in shown], counts
