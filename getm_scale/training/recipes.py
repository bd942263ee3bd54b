"""How each model is trained, given the graph."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from getm_scale.graph import Graph

LINKS_HEEDED, WORDS_HEEDED = 4, 20  # a node's loss counts as if it had no more than these
FULL_BATCH_NODES = 10_000  # up to here the paper's model trains in full batch
PARTNERS = 512
LARGE_NODES = 50_000
WORDS_PER_STEP = 10_000  # a larger β would take much of each step, though it moves little


@dataclass(frozen=True)
class Recipe:
    """The defaults are plain ascent on the ELBO, with the learning rates of the paper's Appendix B."""

    epochs: int
    warm_up_epochs: int  # during which γ is held at the starting partition
    batch_size: int  # N or more means full batch, with no neighbours or links sampled
    steps_per_epoch: int | None = None  # None: one sweep over the nodes
    partners: int | None = None  # sampled for a full batch; None: all pairs, exactly
    sampler: str = "native"
    fanout: int = 3
    learning_rate: float = 5e-3
    topic_learning_rate: float = 0.01
    topic_interval: int = 1  # β learns in one step of this many, and is held in the others
    position_scale: float = 0.2  # η starts as this multiple of z
    reseeding: bool = True  # of clusters that lose all their nodes
    term_weights: tuple[float, float, float] = (1, 1, 1)  # graph, text, mixture
    word_presence: bool = False  # count each word once a document
    dropout: float = 0  # share of the features, and also of the channels
    agreement_weight: float = 0

    def overridden(self, **choices: Any) -> Recipe:
        """With a user's choices, where they are not None. The warm-up keeps its share of the epochs."""
        recipe = replace(self, **{name: value for name, value in choices.items() if value is not None})
        return replace(recipe, warm_up_epochs=max(1, self.warm_up_epochs * recipe.epochs // self.epochs))


def paper_recipe(graph: Graph) -> Recipe:
    partners = PARTNERS if graph.n_nodes > 2 * PARTNERS else None
    if graph.n_nodes <= FULL_BATCH_NODES:
        return Recipe(epochs=120, warm_up_epochs=60, batch_size=graph.n_nodes, partners=partners)
    return Recipe(epochs=4, warm_up_epochs=2, batch_size=min(4096, graph.n_nodes // 16), partners=partners)


def default_recipe(graph: Graph, assortativity: float) -> Recipe:
    """``assortativity`` is that of the start. Distances cannot explain links that ignore the clusters."""
    graph_weight = assortativity**2 * min(1, LINKS_HEEDED * graph.n_nodes / max(graph.links.n_entries, 1))
    text_weight = min(1, WORDS_HEEDED * graph.n_nodes / max(graph.counts.n_entries, 1))
    # A small graph is soon seen many times over, and needs dropout. On a large one, M-steps are the costly part.
    large = graph.n_nodes > LARGE_NODES
    topic_interval = max(1, graph.n_words // WORDS_PER_STEP)
    return Recipe(
        epochs=4 if large else 5,
        warm_up_epochs=1,
        batch_size=1024 if large else 512,
        steps_per_epoch=50 if large else 20,
        fanout=8 if large else 3,
        dropout=0.05 if large else 0.3,
        learning_rate=0.01,
        # β starts good, and long training fills its top ranks with common words.
        topic_learning_rate=1e-4 * topic_interval**0.5,
        topic_interval=topic_interval,
        position_scale=0.6,
        term_weights=(graph_weight, text_weight, 0.5),
        word_presence=True,
        agreement_weight=12,
    )
