"""Figures of training and of the choice of K."""

from __future__ import annotations

from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from getm_scale.errors import InputError
from getm_scale.plots.figures import new_figure
from getm_scale.report.curves import Curve, selection_curves, training_curves

if TYPE_CHECKING:
    from getm_scale.estimators.base import GraphEstimator


def training(model: GraphEstimator) -> Figure:
    """Figure 4: the graph, text and total losses by epoch, and the ARI if the graph had labels."""
    recorded = training_curves(model.results_)
    if not recorded:
        raise InputError("this run trained for no epochs, so it has no training curves")
    return _panels([recorded[key] for key in ("graph", "text", "loss", "ari") if key in recorded])


def model_selection(model: GraphEstimator) -> Figure:
    """Figures 8 and 9: the negative ELBO by K and by T, and the criterion that chose K, as far as the run has them."""
    curves = selection_curves(model.results_)
    if not curves:
        raise InputError("this run tried one number of clusters: fit GETM with a range of them, or with elbo_curves")
    return _panels(curves)


def _panels(curves: list[Curve]) -> Figure:
    figure = new_figure(3.6 * len(curves), 3)
    for axes, curve in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves, strict=True):
        axes.plot(curve.x, curve.y, marker="." if len(curve.x) <= 40 else None)
        if curve.chosen is not None:
            axes.axvline(curve.chosen, color="grey", linestyle=":")
        axes.set(title=curve.title, xlabel=curve.x_title)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    return figure
