"""Scoring a finished run, against its own graph or against files that say more about the same nodes."""

from __future__ import annotations

from typing import Any

import pyarrow.compute as pc

from getm_scale import scores
from getm_scale.errors import InputError
from getm_scale.estimators.base import GraphEstimator
from getm_scale.estimators.getm import GETM
from getm_scale.graph import Graph

SCORE_NAMES = ("nmi", "ari", "accuracy", "modularity", "npmi", "diversity", "f1", "jaccard", "link_auc", "perplexity")


def evaluate(model: GraphEstimator, graph: Graph | None = None, *, held_out: bool = False) -> dict[str, Any]:
    """The run's scores. A graph, whose nodes are matched by id, brings its own labels and links."""
    found = {name: model.metrics_[name] for name in SCORE_NAMES if name in model.metrics_}
    if graph is None:
        return found
    rows = pc.index_in(graph.ids, model.results_.nodes["id"].combine_chunks())
    if rows.null_count:
        stranger = graph.ids.filter(rows.is_null())[0].as_py()
        raise InputError(
            f"{rows.null_count:,} nodes, such as {stranger!r}, are not in the run: place them with predict"
        )
    clusters = model.labels_[rows.to_numpy()]
    if graph.n_links:
        found["modularity"] = scores.modularity(graph.links, clusters)
    if "label" in graph.annotations:
        found |= scores.agreement(graph.annotations["label"], clusters)
    if held_out:
        if not isinstance(model, GETM):
            raise InputError("held-out scores are for GETM runs")
        if model.metrics_["links"] and not graph.n_links:
            raise InputError("the run was fitted with links, so held-out scores need them too: give --edges")
        found |= model.score_held_out(graph)
    return found
