"""One fit of GETM, from a graph to a trained module: features, the start, training, and the choice among restarts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from getm_scale import ranks, scratch
from getm_scale.graph import Graph
from getm_scale.models.adjacency import document_similarity, normalised_adjacency
from getm_scale.models.encoders import EncoderInputs, Posterior, TiedEncoder
from getm_scale.models.features import N_CHANNELS, TextChannels, svd_width
from getm_scale.models.getm import GetmModule, Shape
from getm_scale.options.getm import GetmOptions
from getm_scale.progress import stage
from getm_scale.training import topic_start
from getm_scale.training.checkpoints import Checkpoints, History, settle
from getm_scale.training.elbo import negative_elbo
from getm_scale.training.getm_task import GetmTask, Problem
from getm_scale.training.loop import seeded_generator, train
from getm_scale.training.recipes import FULL_BATCH_NODES, default_recipe, paper_recipe
from getm_scale.training.start import (
    NODES_PER_CLUSTER,
    WHOLE_GRAPH_NODES,
    Channel,
    Sample,
    extend_partition,
    starting_partition,
)

USUAL_TOPICS = 20
PAPER_HIDDEN, PAPER_LATENT, PAPER_TOPICS, PAPER_EMBEDDING = 512, 128, 16, 300  # Appendix B
BOOKKEEPING_BYTES = 64  # a node: offsets, degrees and clusters
CURVE_TOPICS = (2, 4, 8, 16, 32)


@dataclass(frozen=True, eq=False)
class Trained:
    task: GetmTask
    history: History
    score: float  # J of the final partition


def has_evidence(graph: Graph) -> Tensor:
    """Whether each node has a word or a link."""
    return (graph.links.row_lengths() > 0) | (graph.counts.row_lengths() > 0)


def model_shape(options: GetmOptions, graph: Graph, n_clusters: int, n_topics: int, vector_width: int | None) -> Shape:
    if options.model == "paper":
        hidden, latent, width = PAPER_HIDDEN, PAPER_LATENT, max(PAPER_EMBEDDING, n_topics)
    else:
        latent = 32 if n_clusters <= 32 else 64 if n_clusters <= 100 else 128  # room for the clusters' means
        hidden, width = 2 * latent, n_topics
    return Shape(
        paper=options.model == "paper",
        n_nodes=graph.n_nodes,
        n_words=graph.n_words,
        n_clusters=n_clusters,
        n_topics=n_topics,
        svd_width=svd_width(graph.n_nodes),
        hidden=hidden,
        latent=options.latent_size or latent,
        embedding_width=vector_width or width,
    )


def is_full_batch(options: GetmOptions, graph: Graph) -> bool:
    return (options.batch_size or (FULL_BATCH_NODES if options.model == "paper" else 0)) >= graph.n_nodes


def bytes_needed(options: GetmOptions, graph: Graph, n_clusters: int) -> int:
    """One rank's peak, beside the graph: the larger of smoothing and training, on top of what both keep."""
    shape = model_shape(options, graph, n_clusters, options.n_topics or USUAL_TOPICS, None)
    table, features = 4 * shape.svd_width, N_CHANNELS * shape.svd_width  # bytes a node, as are the next
    if ranks.count() == 1:
        smoothing = 3 * table if scratch.in_use() else 4 * table + features * 2 // 3
    else:  # an exchange holds a share twice more
        smoothing = max(table + 2 * table // ranks.count(), (5 * table + features) // ranks.count())
    stacking = features + (0 if scratch.in_use() else features // ranks.count())
    floats = shape.latent + max(shape.hidden, 3 * shape.n_topics)
    if shape.paper or is_full_batch(options, graph):
        floats = shape.hidden + 2 * shape.latent + 2 * shape.n_topics + shape.paper * (shape.hidden + shape.latent)
    training = features + 4 * floats * (4 if is_full_batch(options, graph) else 1)
    per_node = max(smoothing, stacking, training) + BOOKKEEPING_BYTES
    per_word = 6 * (shape.n_topics + shape.embedding_width) + 5 * n_clusters + 4 * shape.svd_width
    sampled = min(graph.n_nodes, NODES_PER_CLUSTER * n_clusters + WHOLE_GRAPH_NODES) * n_clusters
    per_entry = 12 if shape.paper else 8
    return graph.n_nodes * per_node + graph.links.n_entries * per_entry + 4 * (graph.n_words * per_word + 2 * sampled)


class GetmFit:
    """Does once what all restarts, and all numbers of clusters, can share."""

    def __init__(
        self,
        graph: Graph,
        options: GetmOptions,
        most_clusters: int,
        word_vectors: Tensor | None = None,
        *,
        checkpoints: Checkpoints | None = None,
        step_device: torch.device | None = None,
    ) -> None:
        self.settle = partial(settle, checkpoints)
        self.options, self.device, self.word_vectors = options, graph.links.device, word_vectors
        self.observe: Callable[[Tensor], dict[str, float]] = lambda clusters: {}  # adds figures to the history only
        generator = seeded_generator(self.device, options.seed)
        active = has_evidence(graph).nonzero()[:, 0]
        if len(active) < most_clusters:
            active = torch.arange(graph.n_nodes, device=self.device)
        with stage("text features"):
            adjacency = normalised_adjacency(graph.links)
            self.text_channels = TextChannels(graph.n_words, svd_width(graph.n_nodes)).to(self.device)
            self.text_channels.fit_basis(graph.counts, generator)
            self.settle("basis", self.text_channels.basis)
            self.sample = Sample.draw(graph, active, most_clusters, generator)
        self.features, sampled = self.text_channels(graph, adjacency, self.sample.nodes, self.settle)
        self.channels = [Channel(rows, self.sample) for rows in sampled]
        if options.model == "paper":
            with stage("text features"):
                inputs = EncoderInputs(adjacency, similarity=document_similarity(adjacency, graph.counts))
        else:
            inputs = EncoderInputs(adjacency, features=self.features)
        self.problem = Problem(graph, inputs, active, step_device)
        with stage("topics"):
            self._factorise_text(options.n_topics, generator)

    def settle_count(self, name: str, count: int) -> int:
        return int(self.settle(name, torch.tensor(count)))

    def best_of_restarts(self, n_clusters: int, checkpoints: Checkpoints | None) -> Trained:
        runs = (self.run(n_clusters, restart, checkpoints) for restart in range(self.options.restarts))
        return max(runs, key=lambda trained: trained.score)

    def run(self, n_clusters: int, restart: int, checkpoints: Checkpoints | None) -> Trained:
        generator = seeded_generator(self.device, self.options.seed, 0, restart + 1)
        start = self.start(n_clusters, generator)
        return self.train_from(start, n_clusters, generator, checkpoints, f"k{n_clusters}-t{self.n_topics}-r{restart}")

    def start(self, n_clusters: int, generator: torch.Generator) -> Tensor:
        with stage("starting partition"):
            on_sample = starting_partition(self.channels, self.sample, n_clusters, generator)
            return extend_partition(on_sample, n_clusters, self.sample, self.features)

    def train_from(
        self,
        start: Tensor,
        n_clusters: int,
        generator: torch.Generator,
        checkpoints: Checkpoints | None = None,
        name: str = "",
    ) -> Trained:
        task = self.make_task(start, n_clusters, generator)
        task.observe = self.observe
        history = train(task, generator.initial_seed(), checkpoints, name)
        score = ranks.from_first(lambda: self.sample.score(task.clusters[self.sample.nodes], n_clusters))
        return Trained(task, history, score)

    def make_task(self, start: Tensor, n_clusters: int, generator: torch.Generator) -> GetmTask:
        options, graph = self.options, self.problem.graph
        if options.model == "paper":
            recipe = paper_recipe(graph)
        else:
            recipe = default_recipe(graph, self.sample.assortativity(start[self.sample.nodes], n_clusters))
        choices = ("epochs", "batch_size", "fanout", "learning_rate", "sampler")
        recipe = recipe.overridden(**{name: getattr(options, name) for name in choices})
        task = GetmTask(self._new_module(n_clusters, generator.initial_seed()), self.problem, start, recipe)
        task.anchor(generator)
        return task

    def negative_elbo(self, task: GetmTask) -> dict[str, float]:
        posterior = Posterior(task.means, task.log_variances)
        return negative_elbo(task.module, self.problem, posterior, seeded_generator(self.device, self.options.seed))

    def elbo_curves(
        self, cluster_counts: Sequence[int], n_clusters: int, checkpoints: Checkpoints | None
    ) -> list[dict[str, float]]:
        """The paper's way to choose: a whole fit for each K at this fit's T, then for other T at this fit's K."""
        own, records = self.n_topics, []
        for clusters, topics in [(count, own) for count in cluster_counts] + [
            (n_clusters, count) for count in CURVE_TOPICS if count != own
        ]:
            if topics != self.n_topics:
                self._factorise_text(topics, seeded_generator(self.device, self.options.seed))
            total = self.negative_elbo(self.run(clusters, 0, checkpoints).task)["total"]
            records.append({"clusters": clusters, "topics": topics, "negative_elbo": total})
        return records

    def _new_module(self, n_clusters: int, seed: int) -> GetmModule:
        vectors = self.word_vectors
        shape = model_shape(
            self.options, self.problem.graph, n_clusters, self.n_topics, None if vectors is None else vectors.shape[1]
        )
        with torch.random.fork_rng(devices=[]):  # torch's layers draw from the global stream, which is the user's
            torch.default_generator.manual_seed(seed)
            module = GetmModule(shape).to(self.device)
        if isinstance(module.encoder, TiedEncoder):
            module.encoder.channels = self.text_channels
        if self.topics:
            theta, beta, text_features = self.topics
            topic_start.start_topics(module.topic_decoder, beta, None if vectors is None else vectors.to(self.device))
            if module.topic_residual:
                topic_start.start_proportions(module.topic_decoder, module.topic_residual, theta, text_features)
        module.topic_decoder.rho.requires_grad_(not self.options.freeze_word_vectors)
        return module

    def _factorise_text(self, wanted: int | None, generator: torch.Generator) -> None:
        counts, paper = self.problem.graph.counts, self.options.model == "paper"
        rows = counts.row_lengths().nonzero()[:, 0]
        size = min(topic_start.SAMPLED_DOCUMENTS, counts.rows_holding(topic_start.SAMPLED_ENTRIES))
        rows = rows[torch.randperm(len(rows), generator=generator, device=self.device)[:size]]
        self.n_topics = wanted or (
            PAPER_TOPICS if paper else max(1, min(USUAL_TOPICS, len(rows) // 5, counts.n_columns // 10))
        )
        self.topics: tuple[Tensor, Tensor, Tensor] | None = None
        if not len(rows):
            return
        counts, text_features = counts.take_rows(rows), self.features[:, 0][rows].float()
        tfidf = self.text_channels.tfidf(counts)
        documents, words = topic_start.factorise(tfidf, text_features, self.n_topics, generator)
        while not (wanted or paper):
            distinct = self.settle_count(
                f"topics of {self.n_topics}", topic_start.count_distinct(tfidf, documents, words)
            )
            if distinct == self.n_topics:
                break
            self.n_topics = distinct
            documents, words = topic_start.factorise(tfidf, text_features, distinct, generator)
        self.topics = (
            *topic_start.topic_probabilities(counts.with_values(None), documents, words, not paper),
            text_features,
        )
