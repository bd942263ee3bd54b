"""GETM's options."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

from getm_scale.options.base import Options, option


def count_or_range(text: str) -> int | range:
    """``7``, or ``2-12`` with both ends included."""
    match = re.fullmatch(r"\s*(\d+)\s*(?:[-–:]\s*(\d+)\s*)?", text)
    if not match:
        raise ArgumentTypeError(f"{text!r} is neither a number nor a range such as 2-12")
    return range(int(match[1]), int(match[2]) + 1) if match[2] else int(match[1])


@dataclass(repr=False, eq=False)
class GetmOptions(Options):
    n_clusters: int | Sequence[int] | None = option(
        None,
        "number of clusters, or a range such as 2-12 to choose from (default: chosen)",
        parse=count_or_range,
        flag="clusters",
    )
    n_topics: int | None = option(
        None, "number of topics (default: up to 20 distinct ones)", flag="topics", minimum=1, maximum=2_000
    )
    model: str = option("default", "ours, or GETM as published", choices=("default", "paper"))
    restarts: int = option(1, "fits to run, of which the one that best explains the data is kept", minimum=1)
    sampler: str = option("native", "neighbour sampler", choices=("native", "dgl"))
    word_vectors: str | PathLike[str] | None = option(
        None, "word2vec or GloVe file to start the word embeddings from", parse=str
    )
    freeze_word_vectors: bool = option(False, "keep those embeddings as they are", parse=bool)
    held_out: bool = option(False, "fit once more, to score hidden links (AUC) and words (perplexity)", parse=bool)
    elbo_curves: bool = option(False, "fit again for other K and T, and write their negative ELBO", parse=bool)
    latent_size: int | None = option(
        None, "width P of the joint embedding (default: by model and clusters)", minimum=2, maximum=512
    )
    epochs: int | None = option(
        None, "rounds of gradient steps, each ended by an M-step (default: by model)", minimum=1
    )
    batch_size: int | None = option(None, "nodes in a step; as many as the graph has means full batch", minimum=2)
    fanout: int | None = option(None, "neighbours sampled for each node and layer (default: 3 to 8)", minimum=1)
    learning_rate: float | None = option(None, "of the encoder (default: by model)", parse=float, minimum=0)
