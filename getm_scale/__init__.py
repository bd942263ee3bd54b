"""Clusters and topics in networks whose nodes carry text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from getm_scale.csr import Csr
    from getm_scale.estimators.evaluation import evaluate
    from getm_scale.estimators.getm import GETM
    from getm_scale.estimators.loading import load
    from getm_scale.estimators.vgraph import VGraph
    from getm_scale.graph import Graph
    from getm_scale.inputs import open_graph, prepare_graph, read_graph
    from getm_scale.models.adjacency import normalised_adjacency
    from getm_scale.models.layers import DSGCNLayer

__version__ = "0.1.0"
__all__ = [
    "GETM",
    "Csr",
    "DSGCNLayer",
    "Graph",
    "VGraph",
    "evaluate",
    "load",
    "normalised_adjacency",
    "open_graph",
    "prepare_graph",
    "read_graph",
]

# Imported on first use, so that the command line's --help does not wait for torch.
_HOMES = {
    "Csr": "csr",
    "DSGCNLayer": "models.layers",
    "GETM": "estimators.getm",
    "Graph": "graph",
    "VGraph": "estimators.vgraph",
    "evaluate": "estimators.evaluation",
    "load": "estimators.loading",
    "normalised_adjacency": "models.adjacency",
    "open_graph": "inputs",
    "prepare_graph": "inputs",
    "read_graph": "inputs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
