"""Scenarios A, B and C of the GETM paper (§5.1): three clusters of a block model, with words from three articles."""

from __future__ import annotations

import itertools

import numpy as np
import pyarrow as pa

from getm_scale.errors import InputError
from getm_scale.graph import Graph
from getm_scale.inputs import read_graph
from getm_scale.simulate.articles import ARTICLES, NEWS_WORDS
from getm_scale.simulate.drawing import SPARSE_DEGREE, draw, draw_labels, generator, node_table

PAPER_NODES = 900
SHARES = np.array([0.3, 0.3, 0.4])
MEAN_WORDS = 100
_CORE_AND_PERIPHERY = np.array([[0.8, 0.8, 0.2], [0.8, 0.8, 0.2], [0.2, 0.2, 0.2]])
_COMMUNITIES = np.array([[0.8, 0.2, 0.2], [0.2, 0.8, 0.2], [0.2, 0.2, 0.8]])
# The probabilities of links between clusters, and each cluster's article.
SCENARIOS = {
    "A": (_CORE_AND_PERIPHERY, np.array([0, 1, 2])),
    "B": (_COMMUNITIES, np.array([0, 1, 0])),
    "C": (_CORE_AND_PERIPHERY, np.array([0, 1, 0])),
}


def scenario(name: str, n_nodes: int = PAPER_NODES, degree: float | None = None, seed: int = 0) -> Graph:
    """A scenario as a graph, with the true clusters in ``annotations["label"]``.

    ``degree`` scales the paper's link probabilities to that mean degree. Without it they are the paper's own up to
    900 nodes, and give a mean degree of 20 above that.
    """
    return read_graph(*scenario_tables(name, n_nodes, degree, seed), labels="label")


def scenario_tables(
    name: str, n_nodes: int = PAPER_NODES, degree: float | None = None, seed: int = 0
) -> tuple[pa.Table, pa.Table]:
    """The nodes and edges of ``scenario``."""
    if name not in SCENARIOS:
        raise InputError(f"there is no scenario {name!r}: choose A, B or C")
    probabilities, article_of = SCENARIOS[name]
    rng = generator(n_nodes, len(SHARES), degree, seed)
    if degree is not None or n_nodes > PAPER_NODES:
        paper_degree = (n_nodes - 1) * SHARES @ probabilities @ SHARES
        probabilities = probabilities * (SPARSE_DEGREE if degree is None else degree) / paper_degree
        if probabilities.max() > 1:
            raise InputError(f"a mean degree of {degree:g} is too high for {n_nodes} nodes in Scenario {name}")
    labels = draw_labels(SHARES, n_nodes, rng)
    words, frequencies = _word_frequencies()

    def draw_words(clusters: np.ndarray) -> np.ndarray:
        tokens = np.empty(len(clusters), np.int32)
        for article, weights in enumerate(frequencies):
            chosen = article_of[clusters] == article
            tokens[chosen] = draw(weights, chosen.sum(), rng)
        return tokens

    nodes = node_table(labels, rng.poisson(MEAN_WORDS, n_nodes), words, draw_words)
    return nodes, _block_model(labels, probabilities, rng)


def _word_frequencies() -> tuple[pa.Array, np.ndarray]:
    """All words, and how often each article uses each: Zipf's law over its own words, and a few common to all."""
    words = sorted(set(NEWS_WORDS).union(*ARTICLES))
    frequencies = np.zeros((len(ARTICLES), len(words)))
    for row, article in zip(frequencies, ARTICLES, strict=True):
        row[np.searchsorted(words, NEWS_WORDS)] = 1 / 100
        row[np.searchsorted(words, article)] = 1 / (np.arange(len(article)) + 20)
    return pa.array(words), frequencies


def _block_model(labels: np.ndarray, probabilities: np.ndarray, rng: np.random.Generator) -> pa.Table:
    """An independent coin for each pair of nodes, in time linear in the links: draw how many come up, then which."""
    members = [np.flatnonzero(labels == cluster).astype(np.int32) for cluster in range(len(probabilities))]
    blocks = []
    for one, other in itertools.combinations_with_replacement(range(len(members)), 2):
        n_pairs = len(members[one]) * len(members[other])
        pairs = rng.choice(n_pairs, rng.binomial(n_pairs, probabilities[one, other]), replace=False, shuffle=False)
        source, target = members[one][pairs // len(members[other])], members[other][pairs % len(members[other])]
        block = pa.table({"source": source, "target": target})
        blocks.append(block.filter(source < target) if one == other else block)
    return pa.concat_tables(blocks)
