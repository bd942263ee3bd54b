"""GETM in scikit-learn's manner."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from sklearn.base import clone
from torch import Tensor

from getm_scale import inputs, ranks, scores
from getm_scale.errors import InputError
from getm_scale.estimators.base import HOST, Found, GraphEstimator, collect_results, fits_on
from getm_scale.graph import Graph
from getm_scale.held_out import Split
from getm_scale.models.adjacency import normalised_adjacency
from getm_scale.models.encoders import EncoderInputs, Posterior, TiedEncoder
from getm_scale.models.getm import GetmModule, Shape
from getm_scale.options.getm import GetmOptions
from getm_scale.progress import logged_stages, stage
from getm_scale.results.clusters import describe_clusters
from getm_scale.results.record import Results
from getm_scale.results.topics import describe_topics, topic_mixes
from getm_scale.tallies import cluster_means
from getm_scale.training.batches import relative_degrees
from getm_scale.training.checkpoints import Checkpoints
from getm_scale.training.choose_k import candidate_counts, choose_k
from getm_scale.training.getm_fit import GetmFit, bytes_needed, has_evidence, is_full_batch


class GETM(GetmOptions, GraphEstimator):
    """Clusters, topics and embeddings of a network whose nodes carry text. See docs/api.md for the options.

    After ``fit``, ``labels_`` and ``confidence_`` hold each node's cluster in input order, ``metrics_`` the scores, and
    ``frame`` gives the tables ``topics``, ``clusters``, ``cluster_topics`` and ``cluster_links``.
    """

    kind = "getm"
    module_: GetmModule

    @property
    def n_clusters_(self) -> int:
        return self.module_.shape.n_clusters

    @property
    def vocabulary_(self) -> list[str]:
        return self.facts_["vocabulary"]

    @property
    def components_(self) -> np.ndarray:
        """β: (topics, words) probabilities."""
        return self.module_.topic_decoder.beta()[: self.module_.shape.n_topics].numpy(force=True)

    def embeddings(self, rows: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """z, η, θ and γ of the fitted nodes in input order, or of the given rows only."""
        arrays = {name: values if rows is None else values[rows] for name, values in self.results_.arrays.items()}
        named = {
            "z": arrays["z"],
            "eta": self.module_.graph_decoder.position(arrays["z"]),
            "theta": self._theta(arrays["delta"]),
            "gamma": self._gamma(arrays),
        }
        return {name: values.numpy(force=True) for name, values in named.items()}

    def reading_options(self) -> dict[str, Any]:
        """The keywords of ``read_graph`` that read another graph as the fitted one was read."""
        return {
            "vocabulary": self.vocabulary_,
            "preferred_columns": self.facts_["columns"],
            **self.facts_["text_options"],
        }

    def read_graph(self, nodes: Any = None, edges: Any = None, **columns: Any) -> Graph:
        """Read a graph to place, with its texts split into words as those of the fit were."""
        self.check_can_place()
        return inputs.read_graph(nodes, edges, **self.reading_options() | columns)

    def place(self, graph: Any) -> Results:
        """The clusters, confidence and scores of any graph's nodes, without training."""
        self.check_can_place()
        assert isinstance(self.module_.encoder, TiedEncoder)
        graph = inputs.with_vocabulary(inputs.as_graph(graph, self.read_graph), self.vocabulary_)
        ordered, input_rows = graph.sorted_by_id()
        with self._running() as device, logged_stages(self.verbose), torch.no_grad():
            device = device if fits_on(device, graph, bytes_needed(self, graph, self.n_clusters_)) else HOST
            ordered = ordered.to(device)
            adjacency = normalised_adjacency(ordered.links)
            try:
                self.module_.to(device)
                features, _ = self.module_.encoder.channels(ordered, adjacency)
                encoder_inputs = EncoderInputs(adjacency, features=features)
                found = self._assign(ordered, encoder_inputs, self.module_.encode_all(encoder_inputs))
            finally:
                self.module_.cpu()
        return collect_results(graph, found, input_rows)

    def predict(self, graph: Any) -> np.ndarray:
        """The cluster of each node of any graph."""
        return self.place(graph).nodes["cluster"].to_numpy()

    def predict_proba(self, graph: Any) -> np.ndarray:
        """γ of each node of any graph."""
        return self._gamma(self.place(graph).arrays).numpy()

    def transform(self, graph: Any) -> np.ndarray:
        """The joint embedding z of each node of any graph."""
        return self.place(graph).arrays["z"].numpy()

    def fit_transform(self, graph: Any, y: None = None, **options: Any) -> np.ndarray:
        return self.fit(graph, y, **options).results_.arrays["z"].numpy()

    def score_held_out(self, graph: Any) -> dict[str, float | None]:
        """Fit a model like this one without some of the graph's links and words, and score it on those."""
        split = Split.draw(inputs.as_graph(graph).sorted_by_id()[0].to("cpu"), self.seed)
        sizes = {"n_clusters": self.n_clusters_, "n_topics": self.module_.shape.n_topics}
        twin = clone(self).set_params(**sizes, held_out=False, elbo_curves=False).fit(split.training)
        module, arrays = twin.module_, twin.results_.arrays
        with torch.no_grad():
            offsets = module.graph_decoder.offsets(relative_degrees(split.training.links))
            return {
                "link_auc": split.link_auc(module.graph_decoder.position(arrays["z"]).numpy(), offsets.numpy()),
                "perplexity": split.perplexity(arrays["delta"].softmax(1), module.topic_decoder.beta()),
            }

    def _build_module(self) -> GetmModule:
        return GetmModule(Shape(**self.facts_["shape"]))

    def _bytes_needed(self, graph: Graph) -> int:
        if self.freeze_word_vectors and not self.word_vectors:
            raise InputError("there are no word vectors to freeze: name their file")
        return bytes_needed(self, graph, max(candidate_counts(self.n_clusters, graph.n_nodes)))

    def _can_stream(self, graph: Graph) -> bool:
        return self.model != "paper" and not is_full_batch(self, graph)

    def _check_ranks(self, graph: Graph) -> None:
        if self.model == "paper":
            ranks.refuse("the paper's model", "its weights have a row for each node")
        super()._check_ranks(graph)

    def _fit(self, graph: Graph, checkpoints: Checkpoints | None, step_device: torch.device | None) -> Found:
        candidates = candidate_counts(self.n_clusters, graph.n_nodes)
        fit = GetmFit(
            replace(graph, annotations={}),
            self,
            max(candidates),
            self._read_word_vectors(graph),
            checkpoints=checkpoints,
            step_device=step_device,
        )
        if "label" in graph.annotations:
            labels = graph.annotations["label"].dictionary_encode().indices
            fit.observe = lambda clusters: scores.agreement(labels, clusters.numpy(force=True))
        n_clusters, tables = candidates[0], {}
        if len(candidates) > 1:
            n_clusters, tables["k_curve"] = choose_k(fit.channels, fit.sample, candidates, self.seed)
            n_clusters = fit.settle_count("clusters", n_clusters)
        trained = fit.best_of_restarts(n_clusters, checkpoints)
        task, self.module_ = trained.task, trained.task.module
        self.facts_ = {
            "shape": asdict(self.module_.shape),
            "vocabulary": graph.vocabulary.to_pylist(),
            "text_options": graph.text_options,
            "columns": graph.columns,
        }
        with stage("describing"), torch.no_grad():
            found = self._assign(graph, fit.problem.inputs, Posterior(task.means, task.log_variances))
            found = self._describe(graph, replace(found, tables=tables))
            found.metrics |= {"j": trained.score, "negative_elbo": fit.negative_elbo(task), "history": trained.history}
            found.metrics |= {f"start_{name}": value for name, value in fit.observe(task.start).items()}
        if self.elbo_curves:
            nearby = range(max(1, n_clusters - 2), min(graph.n_nodes, n_clusters + 3) + 1)
            counts = candidates if self.n_clusters is not None and len(candidates) > 1 else nearby
            found.tables["elbo_curves"] = pa.Table.from_pylist(fit.elbo_curves(counts, n_clusters, checkpoints))
        if self.held_out:
            found.metrics |= self.score_held_out(graph)
        return found

    def _read_word_vectors(self, graph: Graph) -> Tensor | None:
        if not self.word_vectors:
            return None
        return torch.from_numpy(inputs.read_word_vectors(self.word_vectors, graph.vocabulary)[0])

    def _assign(self, graph: Graph, encoder_inputs: EncoderInputs, posterior: Posterior) -> Found:
        module, informed = self.module_, has_evidence(graph)
        clusters, confidence = module.mixture.assign(*posterior, sharpness=float(module.sharpness))
        clusters[~informed], confidence[~informed] = module.mixture.pi.argmax(), float(module.mixture.pi.max())
        delta = module.delta(encoder_inputs, posterior.means)
        arrays = {"z": posterior.means, "log_variance": posterior.log_variances, "delta": delta, "informed": informed}
        return Found(clusters, confidence, arrays, {}, {})

    def _describe(self, graph: Graph, found: Found) -> Found:
        module, shape = self.module_, self.module_.shape
        topics, quality = describe_topics(graph, module.topic_decoder.beta()[: shape.n_topics])
        tables = describe_clusters(graph, found.clusters, found.confidence * found.arrays["informed"], shape.n_clusters)
        own = ranks.share(graph.n_nodes)
        shares = cluster_means(
            self._theta(found.arrays["delta"][own]), found.clusters[own], shape.n_clusters, shared=True
        )
        mixes, main_topics = topic_mixes(shares.numpy(force=True))
        tables["clusters"] = tables["clusters"].add_column(4, "topics", [main_topics])
        return replace(
            found,
            tables={"topics": topics, "cluster_topics": mixes, **tables, **found.tables},
            metrics={"clusters": shape.n_clusters, "topics": shape.n_topics, **quality},
        )

    def _theta(self, delta: Tensor) -> Tensor:
        """Shares of the topics proper, the background left out."""
        return delta[:, : self.module_.shape.n_topics].softmax(1)

    def _gamma(self, arrays: dict[str, Tensor]) -> Tensor:
        mixture = self.module_.mixture
        gamma = arrays["z"].new_empty(len(arrays["z"]), len(mixture.pi))
        for start in range(0, len(gamma), mixture.chunk_rows):
            rows = slice(start, start + mixture.chunk_rows)
            gamma[rows] = mixture.posterior(arrays["z"][rows], arrays["log_variance"][rows])
        gamma[~arrays["informed"]] = mixture.pi.to(gamma.dtype)
        return gamma

    def check_can_place(self) -> None:
        if self.module_.shape.paper:
            raise InputError(
                "the paper's model cannot place new nodes: its weights have a row for each node that it was fitted on, "
                "and none for another. Fit it again on the larger graph, or use the default model"
            )
