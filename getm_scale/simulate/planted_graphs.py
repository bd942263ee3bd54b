"""Many planted clusters, with heavy-tailed degrees, text lengths and word use."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
import pyarrow as pa

from getm_scale.errors import InputError
from getm_scale.graph import Graph
from getm_scale.inputs import read_graph
from getm_scale.simulate.drawing import SPARSE_DEGREE, draw, draw_labels, generator, node_table

_SYLLABLES = np.array([consonant + vowel for consonant in "bdfgklmprtvz" for vowel in "aeiou"])


def planted(n_nodes: int = 10_000, n_clusters: int = 20, **options: Any) -> Graph:
    """The graph of ``planted_tables``, with the true clusters in ``annotations["label"]``."""
    return read_graph(*planted_tables(n_nodes, n_clusters, **options), labels="label")


def planted_tables(
    n_nodes: int = 10_000,
    n_clusters: int = 20,
    *,
    signal: Literal["both", "words", "links", "either"] = "both",
    degree: float = SPARSE_DEGREE,
    mixing: float = 0.4,
    n_tokens: float = 50,
    on_theme: float = 0.25,
    n_words: int | None = None,
    seed: int = 0,
) -> tuple[pa.Table, pa.Table]:
    """Nodes and edges whose clusters differ in their themes, in their links, or in both.

    Parameters
    ----------
    signal
        What tells the clusters apart. With "both", each cluster shares its theme with one cluster and its links with
        another, so that neither source is enough; that takes three clusters or more. With "words" or "links" the
        other source is noise, and with "either" each is enough alone.
    degree
        Mean links a node, before repeats are merged.
    mixing
        The share of links drawn without regard to clusters.
    n_tokens, on_theme
        The mean length of a text, and the share of its words drawn from its cluster's theme.
    n_words
        The size of the vocabulary. The default is half the number of nodes, within 500 to 50,000.
    """
    n_words = int(np.clip(n_nodes // 2, 500, 50_000)) if n_words is None else n_words
    if not (n_clusters >= 1 and n_words >= 1 and n_tokens > 0 and 0 <= mixing <= 1 and 0 <= on_theme <= 1):
        raise InputError("clusters, words and tokens must be positive, and mixing and on_theme between 0 and 1")
    theme_of, block_of = _themes_and_blocks(n_clusters, signal)
    rng = generator(n_nodes, n_clusters, degree, seed)
    labels = draw_labels(rng.uniform(1, 3, n_clusters), n_nodes, rng)
    words = _invent_words(n_words, rng)
    word_at_rank = np.stack([rng.permutation(n_words) for _ in range(theme_of.max() + 1)])  # themes × words

    def draw_words(clusters: np.ndarray) -> np.ndarray:
        ranks = draw(1 / (np.arange(n_words) + 10.0), len(clusters), rng)
        return np.where(rng.random(len(ranks)) < on_theme, word_at_rank[theme_of[clusters], ranks], ranks)

    spread = 0.6
    lengths = rng.lognormal(np.log(n_tokens) - spread**2 / 2, spread, n_nodes).round().astype(np.int32)
    return node_table(labels, lengths, words, draw_words), _draw_links(block_of[labels], degree, mixing, rng)


def _themes_and_blocks(n_clusters: int, signal: str) -> tuple[np.ndarray, np.ndarray]:
    own = np.arange(n_clusters)
    # Neighbours in a ring share a theme and a block by turns. Too few or an odd number of clusters form a chain.
    shared_block = (own + 1) // 2 % (n_clusters // 2 if n_clusters % 2 == 0 and n_clusters > 2 else n_clusters)
    designs = {"both": (own // 2, shared_block), "words": (own, 0 * own), "links": (0 * own, own), "either": (own, own)}
    if signal not in designs:
        raise InputError(f"the signal must be one of {', '.join(designs)}, not {signal!r}")
    return designs[signal]


def _invent_words(count: int, rng: np.random.Generator) -> pa.Array:
    n_syllables = max(3, int(np.log(count) / np.log(len(_SYLLABLES))) + 1)
    codes = rng.choice(len(_SYLLABLES) ** n_syllables, count, replace=False)
    syllables = _SYLLABLES[np.stack(np.unravel_index(codes, [len(_SYLLABLES)] * n_syllables), axis=1)]
    return pa.array(map("".join, syllables.tolist()), pa.string())


def _draw_links(blocks: np.ndarray, degree: float, mixing: float, rng: np.random.Generator) -> pa.Table:
    activity = np.minimum(rng.pareto(1.8, len(blocks)) + 1, 2000)
    count = int(len(blocks) * degree / 2)
    source, target = draw(activity, count, rng), draw(activity, count, rng)
    home = np.where(rng.random(count) < mixing, -1, blocks[source])
    for block in range(blocks.max() + 1):
        members, inside = np.flatnonzero(blocks == block), home == block
        target[inside] = members[draw(activity[members], inside.sum(), rng)]
    return pa.table({"source": source, "target": target})
