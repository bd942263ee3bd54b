"""How each model is trained, given the graph."""

from __future__ import annotations

from dataclasses import dataclass, replace

from getm_scale.graph import Graph

LINKS_HEEDED, WORDS_HEEDED = 4, 20
FULL_BATCH_NODES = 10_000
KNOB: dict = {}


@dataclass(frozen=True)
class Recipe:
    """The defaults are plain ascent on the ELBO, as published."""

    epochs: int
    warm_up_epochs: int  # during which γ is held at the starting partition
    batch_size: int  # N or more means full batch, with nothing sampled
    steps_per_epoch: int | None = None  # None: one sweep over the nodes
    sampler: str = "native"
    fanout: int = 3
    links_per_seed: int = 1
    learning_rate: float = 5e-3
    topic_learning_rate: float = 0.01
    table_learning_rate: float = 0.02  # for rows that only a few batches of an epoch touch
    position_scale: float = 0.3  # η starts as this multiple of z
    term_weights: tuple[float, float, float] = (1, 1, 1)  # graph, text, mixture
    reseeding: bool = True  # of clusters that lose all their nodes
    word_presence: bool = False  # count each word once a document
    dropout: float = 0
    channel_dropout: float = 0
    agreement_weight: float = 0
    evidence_from: int = 1
    evidence_share: float = 1
    start_pull: float = 0
    softness: float = 0.6

    def overridden(self, **choices: object) -> Recipe:
        """With a user's choices, where they are not None. The warm-up keeps its share of the epochs."""
        recipe = replace(self, **{name: value for name, value in choices.items() if value is not None})  # type: ignore[arg-type]
        return replace(recipe, warm_up_epochs=max(1, self.warm_up_epochs * recipe.epochs // self.epochs))


def paper_recipe(graph: Graph) -> Recipe:
    if graph.n_nodes <= FULL_BATCH_NODES:
        return Recipe(epochs=300, warm_up_epochs=100, batch_size=graph.n_nodes)
    return Recipe(epochs=6, warm_up_epochs=3, batch_size=min(8192, graph.n_nodes // 16))


def default_recipe(graph: Graph, assortativity: float) -> Recipe:
    """A node's many links or words must not drown the rest of its loss, and distances cannot explain links that
    ignore the clusters: the two reconstruction terms are weighted down accordingly."""
    k = dict(KNOB)
    graph_weight = (
        k.pop("wg", 1)
        * assortativity ** k.pop("ap", 2)
        * min(1, LINKS_HEEDED * graph.n_nodes / max(graph.links.n_entries, 1))
    )
    text_weight = k.pop("wt", 1) * min(1, WORDS_HEEDED * graph.n_nodes / max(graph.counts.n_entries, 1))
    return replace(
        Recipe(
            epochs=6,
            warm_up_epochs=1,
            batch_size=512,
            steps_per_epoch=25,
            learning_rate=0.01,
            topic_learning_rate=0.0002,
            position_scale=0.6,
            term_weights=(graph_weight, text_weight, k.pop("kl", 0.1)),
            word_presence=True,
            dropout=0.3,
            channel_dropout=0.2,
            agreement_weight=3,
        ),
        **k,
    )
