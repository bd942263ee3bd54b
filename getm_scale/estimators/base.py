"""What the estimators share: checking, node order, the device, results, saving and loading."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClusterMixin
from torch import Tensor, nn

from getm_scale import ops, ranks, scores, scratch
from getm_scale.errors import GetmError, InputError
from getm_scale.folders import RUN, publishing
from getm_scale.graph import Graph
from getm_scale.inputs import as_graph
from getm_scale.memory import free_bytes
from getm_scale.options.base import Options
from getm_scale.progress import logged_stages, stage
from getm_scale.results.legend import NAMES_FILE, Names
from getm_scale.results.record import ASSIGNMENT_COLUMNS, Results
from getm_scale.storage import checksum, digest, read_json, read_tensors, write_json, write_tensors
from getm_scale.training.checkpoints import Checkpoints

HOST = torch.device("cpu")
RUNTIME_OPTIONS = ("device", "backend", "verbose")  # where and how a job runs, not which job it is


class NotFittedError(GetmError, exceptions.NotFittedError):
    """Results that were asked for before there were any."""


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

    if not TYPE_CHECKING:  # or any misspelt name would pass

        def __getattr__(self, name: str) -> Any:
            if name.endswith("_") and not name.startswith("_") and "results_" not in vars(self):
                raise NotFittedError(f"this {type(self).__name__} has no results: call fit, or load a whole run")
            return object.__getattribute__(self, name)

    @abstractmethod
    def _fit(self, graph: Graph, checkpoints: Checkpoints | None, step_device: torch.device | None) -> Found:
        """Set ``facts_`` and ``module_`` from a graph that is sorted by id, streaming to ``step_device`` if given."""

    @abstractmethod
    def _build_module(self) -> nn.Module:
        """An untrained module of the shape that ``facts_`` describes."""

    @abstractmethod
    def _bytes_needed(self, graph: Graph) -> int:
        """An estimate of the memory that a fit needs beside the graph. Refuses options that do not suit the graph."""

    @abstractmethod
    def embeddings(self, rows: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Named arrays with a row for each fitted node, or for the given rows only."""

    @abstractmethod
    def check_can_place(self) -> None:
        """Say why not, unless the fitted model can place the nodes of another graph."""

    def _can_stream(self, graph: Graph) -> bool:
        """Whether gradient steps can run on a device while the graph stays on the host."""
        return False

    def fit(
        self,
        graph: Any,
        y: None = None,
        *,
        checkpoints: Path | str | None = None,
        checkpoint_seconds: float = 30,
        scratch_folder: Path | str | None = None,
    ) -> Self:
        """Fit a ``Graph``, or anything that ``as_graph`` takes.

        With a ``checkpoints`` folder, training saves its state there and goes on from any state that it finds.
        With a ``scratch_folder`` on a disk, a fit that is short of memory keeps some of its tables there.
        """
        if y is not None:
            raise InputError("fit takes one graph and no labels: pass read_graph(nodes, edges), or (nodes, edges)")
        with self._running() as device, logged_stages(self.verbose) as log:
            graph = as_graph(graph)
            self._check_ranks(graph)
            home = self._choose_home(graph, device)
            ordered, input_rows = graph.sorted_by_id()
            store = (
                Checkpoints(Path(checkpoints).expanduser(), lambda: self._identify(ordered), checkpoint_seconds)
                if checkpoints
                else None
            )
            is_short = home == HOST and 2 * self._bytes_needed(graph) > free_bytes(home)
            with scratch.using(scratch.disk_folder(Path(scratch_folder)) if scratch_folder and is_short else None):
                check_memory(self._bytes_needed(graph) + (0 if home == HOST else graph.n_bytes), home)
                found = self._fit(ordered.to(home), store, None if home == device else device)
            self.module_.cpu()
            with stage("scoring"):
                self.results_, self.names_ = collect_results(graph, found, input_rows), Names()
            self.results_.metrics["seconds"] = {name: round(seconds, 3) for name, seconds in log.seconds.items()}
        return self

    def fit_predict(self, graph: Any, y: None = None, **options: Any) -> np.ndarray:
        return self.fit(graph, y, **options).labels_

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
        """A table of the results, by the name of its CSV file; ``nodes`` adds labels, titles and the like."""
        tables = {
            "assignments": self.results_.nodes.select(ASSIGNMENT_COLUMNS),
            "nodes": self.results_.nodes,
            **self.results_.tables,
        }
        if name not in tables:
            raise InputError(f"there is no table {name!r}: choose from {', '.join(tables)}")
        return tables[name].to_pandas()

    def set_names(self, clusters: Mapping[int, str] | None = None, topics: Mapping[int, str] | None = None) -> Self:
        """Name clusters and topics by number, for the report, plots and exports. ``save`` keeps the names."""
        self.names_ = self.names_.updated(self.results_, clusters or {}, topics or {})
        return self

    def save(self, run: Path | str, *, overwrite: bool = False) -> None:
        """Write the results and the model to a new folder."""
        with publishing(run, overwrite, RUN) as folder:
            self.write(folder)

    def write(self, folder: Path) -> None:
        """Write the results and the model into an empty folder."""
        (folder / "model").mkdir()
        description = {"kind": self.kind, "options": self._job_options(), "facts": self.facts_}
        write_json(folder / "model" / "model.json", description)
        write_tensors(folder / "model" / "weights.safetensors", self.module_.state_dict(), {"of": digest(description)})
        if hasattr(self, "results_"):
            self.results_.write(folder)
            self.names_.write(folder / NAMES_FILE)

    @classmethod
    def load(cls, run: Path | str, *, results: bool = True, device: str | None = None) -> Self:
        """Open a run, or its ``model`` folder alone. Without ``results``, only the model is read."""
        run = Path(run).expanduser()
        folder = model_folder(run)
        description = read_json(folder / "model.json")
        weights, header = read_tensors(folder / "weights.safetensors")
        if header.get("of") != digest(description):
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
        from getm_scale.results.notebook import summary_html  # only notebooks need to wait for jinja2

        if not hasattr(self, "results_"):
            return super()._html_repr()
        return summary_html(repr(self), self.results_, self.names_)

    @contextmanager
    def _running(self) -> Iterator[torch.device]:
        self.check_options()
        with ops.use_backend(self.backend):
            yield choose_device(self.device)

    def _choose_home(self, graph: Graph, device: torch.device) -> torch.device:
        """Where the graph and its tables lie: on the device if they fit, or else on the host."""
        return device if fits_on(device, graph, self._bytes_needed(graph)) or not self._can_stream(graph) else HOST

    def _check_ranks(self, graph: Graph) -> None:
        if ranks.count() == 1:
            return
        if graph.n_nodes < ranks.count() or 0 < graph.n_links < ranks.count():
            ranks.refuse("this graph", "it has fewer nodes or links than there are processes")
        job = digest(
            [self.kind, self._job_options(), graph.n_words, checksum([graph.links.indptr, graph.counts.indptr])]
        )
        if len(set(ranks.gather(job))) > 1:
            raise InputError("the processes were given different graphs or options: start each with the same")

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
        return digest([self.kind, self._job_options(), checksum(part for part in parts if part is not None)])


def model_folder(run: Path) -> Path:
    return run if (run / "model.json").exists() else run / "model"


def collect_results(graph: Graph, found: Found, input_rows: Tensor | slice) -> Results:
    clusters, confidence = (values.cpu()[input_rows].numpy() for values in (found.clusters, found.confidence.float()))
    metrics: dict[str, Any] = {"nodes": graph.n_nodes, "links": graph.n_links, "words": graph.n_words}
    if "label" in graph.annotations:
        metrics |= scores.agreement(graph.annotations["label"], clusters)
    metrics |= {"modularity": scores.modularity(graph.links, clusters), **found.metrics}
    metrics |= {"input": graph.summary, "columns": graph.columns}
    nodes = pa.table({"id": graph.ids, "cluster": clusters, "confidence": confidence, **graph.annotations})
    arrays = {name: values.cpu()[input_rows] for name, values in found.arrays.items()}
    return Results(nodes, arrays, graph.links.to("cpu"), found.tables, metrics)


def choose_device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each, by kind of device
        raise InputError(f"device {name!r} cannot be used: {str(error).splitlines()[0]}") from error


def fits_on(device: torch.device, graph: Graph, needed: int) -> bool:
    """Whether every rank's accelerator has room for the graph and ``needed`` bytes more."""
    return all(ranks.gather(device == HOST or graph.n_bytes + needed <= free_bytes(device)))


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
