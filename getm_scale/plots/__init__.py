"""Figures 4 to 13 of the GETM paper, for any fitted or loaded estimator. Each function returns a matplotlib figure."""

from getm_scale.plots.curves import model_selection, training
from getm_scale.plots.labels import composition, confusion
from getm_scale.plots.nodes import embedding, network

__all__ = ["composition", "confusion", "embedding", "model_selection", "network", "training"]
