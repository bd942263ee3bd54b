"""What the simulators share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from getm_scale.errors import InputError

SPARSE_DEGREE = 20.0
_TOKENS_AT_ONCE = 2_000_000


def generator(n_nodes: int, n_clusters: int, degree: float | None, seed: int) -> np.random.Generator:
    """The random numbers for a simulation whose size makes sense."""
    if n_nodes < n_clusters:
        raise InputError(f"{n_clusters} clusters need at least {n_clusters} nodes, not {n_nodes}")
    if degree is not None and not 0 <= degree < np.inf:
        raise InputError(f"the degree must be 0 or more, not {degree}")
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")
    return np.random.default_rng(seed)


def draw(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Independent draws of positions in proportion to weights, in time linear in both."""
    drawn = np.repeat(np.arange(len(weights), dtype=np.int32), rng.multinomial(count, weights / weights.sum()))
    rng.shuffle(drawn)
    return drawn


def draw_labels(shares: np.ndarray, n_nodes: int, rng: np.random.Generator) -> np.ndarray:
    """A cluster for each node, leaving none empty."""
    return rng.permutation(
        np.concatenate([np.arange(len(shares), dtype=np.int32), draw(shares, n_nodes - len(shares), rng)])
    )


def node_table(
    labels: np.ndarray, lengths: np.ndarray, words: pa.Array, draw_words: Callable[[np.ndarray], np.ndarray]
) -> pa.Table:
    """``draw_words`` turns the cluster of each token into a position in ``words``."""
    step = max(1, int(_TOKENS_AT_ONCE / max(lengths.mean(), 1)))
    texts = []
    for start in range(0, len(labels), step):
        some = slice(start, start + step)
        tokens = words.take(draw_words(np.repeat(labels[some], lengths[some])))
        offsets = np.concatenate([[0], lengths[some].cumsum()]).astype(np.int32)
        texts.append(pc.binary_join(pa.ListArray.from_arrays(offsets, tokens), " "))
    return pa.table({"id": np.arange(len(labels), dtype=np.int32), "text": pa.chunked_array(texts), "label": labels})
