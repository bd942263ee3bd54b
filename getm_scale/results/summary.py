"""A few readable lines about a run, for the terminal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from getm_scale.progress import StageLog
from getm_scale.results.record import Results

MAX_ROWS = 30
WORDS_SHOWN = 8
SCORES = {
    "nmi": "NMI",
    "ari": "ARI",
    "accuracy": "accuracy",
    "modularity": "modularity",
    "npmi": "topic NPMI",
    "f1": "F1",
    "link_auc": "held-out link AUC",
    "perplexity": "held-out perplexity",
}
INPUT_NOTES = {
    "repeated_nodes": "repeated nodes merged",
    "repeated_links": "repeated links merged",
    "self_links": "self links skipped",
    "links_to_unknown_ids": "links to unknown ids skipped",
    "ignored_weights": "weights ignored",
    "dropped_words": "rare or very common words dropped",
    "unknown_words": "uses of words outside the vocabulary",
    "nodes_without_words": "nodes without words",
}


def summarise(results: Results, branching: Sequence[int] = ()) -> str:
    lines = [*describe_input(results.metrics), "", *_describe_clusters(results, branching)]
    if "topics" in results.tables:
        words: dict[int, list[str]] = {}
        for row in results.tables["topics"].to_pylist():
            words.setdefault(row["topic"], []).append(row["word"])
        topics = [f"{topic:>7}  {' '.join(top[:WORDS_SHOWN])}" for topic, top in words.items()]
        lines += ["", "  topic  words", *_first_rows(topics)]
    lines += ["", describe_scores(results.metrics)]
    # Users' words must not reach a terminal as control codes.
    return "\n".join(
        "".join(letter if letter.isprintable() else "\ufffd" for letter in line.rstrip()) for line in lines
    )


def _describe_clusters(results: Results, branching: Sequence[int]) -> list[str]:
    if "clusters" not in results.tables:  # of nodes that were only placed
        numbers, sizes = np.unique(results.nodes["cluster"], return_counts=True)
        return [
            "cluster       size",
            *_first_rows([f"{n:>7}  {size:>9,}" for n, size in zip(numbers, sizes, strict=True)]),
        ]
    rows = []
    for row in results.tables["clusters"].to_pylist():
        path = [f"({', '.join(map(str, np.unravel_index(row['cluster'], branching)))})"] if len(branching) > 1 else []
        rows.append(f"{row['cluster']:>7}  {row['size']:>9,}  {' '.join(path + row['words'].split()[:WORDS_SHOWN])}")
    lines = ["cluster       size  words", *_first_rows(rows)]
    if "k_curve" in results.tables:
        lines.append(f"{len(rows)} clusters were chosen. For coarser or finer ones, give --clusters.")
    return lines


def describe_input(metrics: Mapping[str, Any]) -> list[str]:
    lines = [f"{metrics['nodes']:,} nodes, {metrics['links']:,} links, {metrics['words']:,} words"]
    if (texts := metrics["columns"].get("text", ["text"])) != ["text"]:
        lines[0] += f" from {' and '.join(map(repr, texts))}"
    lines += [f"  {INPUT_NOTES[name]}: {count:,}" for name, count in metrics["input"].items() if count]
    return lines if metrics["links"] else [*lines, "There are no links, so only the words count. Is --edges missing?"]


def describe_scores(metrics: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {metrics[key]:.3f}" for key, name in SCORES.items() if metrics.get(key) is not None)


def describe_stages(log: StageLog) -> str:
    rows = [f"{name:<20}{seconds:>9.2f}{log.resident_gb[name]:>14.2f}" for name, seconds in log.seconds.items()]
    return "\n".join([f"{'stage':<20}{'seconds':>9}{'GB at its end':>14}", *rows])


def _first_rows(rows: list[str]) -> list[str]:
    return rows if len(rows) <= MAX_ROWS else [*rows[:MAX_ROWS], f"    ... and {len(rows) - MAX_ROWS} more"]
