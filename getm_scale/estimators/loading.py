"""Opening a stored run, whichever model made it."""

from __future__ import annotations

from pathlib import Path

from getm_scale.errors import InputError
from getm_scale.estimators.base import GraphEstimator, model_folder
from getm_scale.estimators.getm import GETM
from getm_scale.estimators.vgraph import VGraph
from getm_scale.storage import read_json

KINDS: dict[str, type[GraphEstimator]] = {GETM.kind: GETM, VGraph.kind: VGraph}


def load(run: Path | str, *, results: bool = True, device: str | None = None) -> GraphEstimator:
    """The fitted estimator of a run. Without ``results`` only its ``model`` folder is read."""
    description = model_folder(Path(run).expanduser()) / "model.json"
    kind = str(read_json(description).get("kind"))
    if kind not in KINDS:
        raise InputError(f"{description} is damaged: {kind!r} is not a kind of model")
    estimator = KINDS[kind].load(run, results=results, device=device)
    if results and not hasattr(estimator, "results_"):
        raise InputError(f"{run} holds a model but no results: name the whole run, or load it with results=False")
    return estimator
