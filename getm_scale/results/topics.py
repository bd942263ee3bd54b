"""The tables that describe a GETM fit's topics."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from torch import Tensor

from getm_scale import scores
from getm_scale.graph import Graph

WORDS_LISTED, WORDS_SCORED = 20, 10
TOPICS_IN_MIX = 3


def describe_topics(graph: Graph, beta: Tensor) -> tuple[pa.Table, dict[str, float]]:
    """The likeliest words of each topic in β (T, V), and their coherence and diversity."""
    probabilities, words = (part.numpy(force=True) for part in beta.topk(min(WORDS_LISTED, graph.n_words)))
    topics, ranks = np.indices(words.shape)
    table = pa.table(
        {
            "topic": topics.ravel(),
            "rank": ranks.ravel() + 1,
            "word": graph.vocabulary.take(words.ravel()),
            "probability": probabilities.ravel(),
        }
    )
    return table, scores.topic_quality(graph.counts, words[:, :WORDS_SCORED]) if graph.n_words > 1 else {}


def topic_mixes(shares: np.ndarray) -> tuple[pa.Table, list[str]]:
    """The mean θ of each cluster: all of it as a table, and its main topics as text such as ``4:0.61 0:0.12``."""
    rows, topics = np.indices(shares.shape)
    main = [" ".join(f"{topic}:{row[topic]:.2f}" for topic in (-row).argsort()[:TOPICS_IN_MIX]) for row in shares]
    return pa.table({"cluster": rows.ravel(), "topic": topics.ravel(), "share": shares.ravel()}), main
