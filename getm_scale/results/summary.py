"""A few readable lines about a run, for the terminal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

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


def summarise(results: Results) -> str:
    lines = describe_input(results.metrics)
    clusters = [
        f"{row['cluster']:>7}  {row['size']:>9,}  {' '.join(row['words'].split()[:WORDS_SHOWN])}"
        for row in results.tables["clusters"].to_pylist()
    ]
    lines += ["", "cluster       size  words", *_first_rows(clusters)]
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


def describe_input(metrics: Mapping[str, Any]) -> list[str]:
    size = f"{metrics['nodes']:,} nodes, {metrics['links']:,} links, {metrics['words']:,} words"
    notes = [f"{count:,} {name.replace('_', ' ')}" for name, count in metrics["input"].items() if count]
    return [size, f"Input: {', '.join(notes)}"] if notes else [size]


def describe_scores(metrics: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {metrics[key]:.3f}" for key, name in SCORES.items() if metrics.get(key) is not None)


def describe_stages(log: StageLog) -> str:
    rows = [f"{name:<20}{seconds:>9.2f}{log.resident_gb[name]:>14.2f}" for name, seconds in log.seconds.items()]
    return "\n".join([f"{'stage':<20}{'seconds':>9}{'GB at its end':>14}", *rows])


def _first_rows(rows: list[str]) -> list[str]:
    return rows if len(rows) <= MAX_ROWS else [*rows[:MAX_ROWS], f"    ... and {len(rows) - MAX_ROWS} more"]
