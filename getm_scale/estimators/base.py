"""What the estimators share: checking, node order, the device, results, saving and loading."""

from __future__ import annotations

import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import torch
from sklearn.base import BaseEstimator, ClusterMixin
from torch import Tensor, nn

from getm_scale import ops, scores
from getm_scale.errors import InputError
from getm_scale.folders import publishing
from getm_scale.graph import Graph
from getm_scale.inputs import as_graph
from getm_scale.legend import NAMES_FILE, Names
from getm_scale.options import Options
from getm_scale.progress import logged_stages, stage
from getm_scale.results import Results
from getm_scale.storage import checksum, read_json, read_tensors, write_json, write_tensors
from getm_scale.training.checkpoints import Checkpoints

RUNTIME_OPTIONS = ("device", "backend", "verbose")  # where and how a job runs, not which job it is


@dataclass(eq=False)
class Found:
    """What a model found, for the nodes in the order in which it was given them."""

    clusters: Tensor  # (N,) int64; −1 for a node in no cluster
    confidence: Tensor  # (N,)
    arrays: dict[str, Tensor]  # (N, ...) each
    tables: dict[str, pa.Table]
    metrics: dict[str, Any]


class GraphEstimator(Options, ClusterMixin, BaseEstimator, ABC):
    """After ``fit``, ``module_`` is the trained torch module and ``results_`` holds what it found."""

    kind: ClassVar[str]  # the name under which the model is stored
    module_: nn.Module
    facts_: dict[str, Any]  # JSON values from which ``_build_module`` makes a module of the right shape
    results_: Results
    names_: Names

    @abstractmethod
    def _fit(self, graph: Graph, checkpoints: Checkpoints | None) -> Found:
        """Set ``facts_`` and ``module_`` from a graph that is sorted by id and on the device."""

    @abstractmethod
    def _build_module(self) -> nn.Module:
        """An untrained module of the shape that ``facts_`` describes."""

    @abstractmethod
    def _bytes_needed(self, graph: Graph) -> int:
        """An estimate of the memory that a fit needs beside the graph. Refuses options that do not suit the graph."""

    @abstractmethod
    def embeddings(self, rows: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Named arrays with a row for each fitted node, or for the given rows only."""

    def fit(
        self, graph: Any, y: None = None, *, checkpoints: Path | str | None = None, checkpoint_seconds: float = 30
    ) -> Self:
        """Fit a ``Graph``, or anything that ``as_graph`` takes. ``y`` is ignored.

        With a ``checkpoints`` folder, training saves its state there and goes on from any state that it finds.
        """
        with self._running() as device, logged_stages(self.verbose) as log:
            graph = as_graph(graph)
            check_memory(self._bytes_needed(graph), device)
            ordered, input_rows = sort_by_id(graph)
            store = (
                Checkpoints(Path(checkpoints), lambda: self._identify(ordered), checkpoint_seconds)
                if checkpoints
                else None
            )
            found = self._fit(ordered.to(device), store)
            self.module_.cpu()
            with stage("scoring"):
                self.results_, self.names_ = collect_results(graph, found, input_rows), Names()
            self.results_.metrics["seconds"] = {name: round(seconds, 3) for name, seconds in log.seconds.items()}
        return self

    @property
    def labels_(self) -> np.ndarray:
        """The cluster of each node, in input order."""
        return self.results_.nodes["cluster"].to_numpy()

    @property
    def confidence_(self) -> np.ndarray:
        return self.results_.nodes["confidence"].to_numpy()

    @property
    def metrics_(self) -> dict[str, Any]:
        return self.results_.metrics

    def frame(self, name: str = "assignments") -> pd.DataFrame:
        """A table of the results, by the name of its CSV file."""
        tables = {"assignments": self.results_.nodes, **self.results_.tables}
        if name not in tables:
            raise InputError(f"there is no table {name!r}: choose from {', '.join(tables)}")
        return tables[name].to_pandas()

    def set_names(self, clusters: Mapping[int, str] | None = None, topics: Mapping[int, str] | None = None) -> Self:
        """Name clusters and topics by number, for the report, plots and exports. ``save`` keeps the names."""
        self.names_ = self.names_.updated(self.results_, clusters or {}, topics or {})
        return self

    def save(self, run: Path | str, *, overwrite: bool = False) -> None:
        """Write the results and the model to a new folder."""
        with publishing(run, overwrite) as folder:
            self.write(folder)

    def write(self, folder: Path) -> None:
        """Write the results and the model into an empty folder."""
        (folder / "model").mkdir()
        description = {"kind": self.kind, "options": self._job_options(), "facts": self.facts_}
        write_json(folder / "model" / "model.json", description)
        write_tensors(folder / "model" / "weights.safetensors", self.module_.state_dict(), {"of": _digest(description)})
        if hasattr(self, "results_"):
            self.results_.write(folder)
            self.names_.write(folder / NAMES_FILE)

    @classmethod
    def load(cls, run: Path | str, *, results: bool = True, device: str | None = None) -> Self:
        """Open a run, or its ``model`` folder alone. Without ``results``, only the model is read."""
        run = Path(run)
        folder = model_folder(run)
        description = read_json(folder / "model.json")
        weights, header = read_tensors(folder / "weights.safetensors")
        if header.get("of") != _digest(description):
            raise InputError(f"{folder / 'model.json'} is damaged, or belongs to other weights")
        if description["kind"] != cls.kind:
            raise InputError(f"{run} holds a {description['kind']} model, not a {cls.kind} model")
        estimator = cls(**description["options"], device=device)
        estimator.facts_ = description["facts"]
        with torch.device("meta"):
            estimator.module_ = estimator._build_module()
        estimator.module_.load_state_dict(weights, assign=True)
        if results and (run / "results").exists():
            estimator.results_, estimator.names_ = Results.read(run), Names.read(run / NAMES_FILE)
        return estimator

    def _html_repr(self) -> str:
        """What scikit-learn shows in a notebook: its diagram until there are results to summarise."""
        from getm_scale.notebook import summary_html  # only notebooks need to wait for jinja2

        if not hasattr(self, "results_"):
            return super()._html_repr()
        return summary_html(repr(self), self.results_, self.names_)

    @contextmanager
    def _running(self) -> Iterator[torch.device]:
        self.check_options()
        with ops.use_backend(self.backend):
            yield choose_device(self.device)

    def _job_options(self) -> dict[str, Any]:
        options = {name: value for name, value in self.get_params().items() if name not in RUNTIME_OPTIONS}
        return json.loads(json.dumps(options, default=_plain))

    def _identify(self, graph: Graph) -> str:
        parts = [
            graph.links.indptr,
            graph.links.indices,
            graph.counts.indptr,
            graph.counts.indices,
            graph.counts.values,
        ]
        return _digest([self.kind, self._job_options(), checksum(part for part in parts if part is not None)])


def model_folder(run: Path) -> Path:
    return run if (run / "model.json").exists() else run / "model"


def sort_by_id(graph: Graph) -> tuple[Graph, Tensor | slice]:
    """Models see nodes in id order, so that the order of rows cannot matter. Also returns the way back."""
    order = graph.id_order()
    return (graph, slice(None)) if order is None else (graph.take(order), order.argsort())


def collect_results(graph: Graph, found: Found, input_rows: Tensor | slice) -> Results:
    clusters, confidence = (values.cpu()[input_rows].numpy() for values in (found.clusters, found.confidence.float()))
    metrics: dict[str, Any] = {"nodes": graph.n_nodes, "links": graph.n_links, "words": graph.n_words}
    if "label" in graph.annotations:
        metrics |= scores.agreement(graph.annotations["label"], clusters)
    metrics |= {"modularity": scores.modularity(graph.links, clusters), **found.metrics, "input": graph.summary}
    nodes = pa.table({"id": graph.ids, "cluster": clusters, "confidence": confidence, **graph.annotations})
    arrays = {name: values.cpu()[input_rows] for name, values in found.arrays.items()}
    return Results(nodes, arrays, graph.links.to("cpu"), found.tables, metrics)


def choose_device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each, by kind of device
        raise InputError(f"device {name!r} cannot be used: {str(error).splitlines()[0]}") from error


def free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available


def check_memory(needed: int, device: torch.device) -> None:
    free = free_bytes(device)
    if needed > free:
        raise InputError(
            f"this fit needs about {needed / 1e9:.1f} GB and {device} has {free / 1e9:.1f} GB free: "
            "ask for fewer clusters, topics or words, use the default model, or use a larger machine"
        )


def _plain(value: Any) -> Any:
    """JSON for the options that are not JSON already: numpy numbers, ranges and paths."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, range) else str(value)


def _digest(content: Any) -> str:
    return str(zlib.crc32(json.dumps(content, sort_keys=True).encode()))
