"""A few readable lines about a run, for the terminal."""

from __future__ import annotations

from getm_scale.results import Results

MAX_ROWS = 30
WORDS_SHOWN = 8
SCORES = {"nmi": "NMI", "ari": "ARI", "accuracy": "accuracy", "modularity": "modularity", "npmi": "topic NPMI"}


def summarise(results: Results) -> str:
    metrics = results.metrics
    lines = [f"{metrics['nodes']:,} nodes, {metrics['links']:,} links, {metrics['words']:,} words"]
    if notes := [f"{count:,} {name.replace('_', ' ')}" for name, count in metrics["input"].items() if count]:
        lines.append(f"Input: {', '.join(notes)}")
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
    lines += [
        "",
        ", ".join(f"{name} {metrics[key]:.3f}" for key, name in SCORES.items() if metrics.get(key) is not None),
    ]
    # Users' words must not reach a terminal as control codes.
    return "\n".join(
        "".join(letter if letter.isprintable() else "\ufffd" for letter in line.rstrip()) for line in lines
    )


def _first_rows(rows: list[str]) -> list[str]:
    return rows if len(rows) <= MAX_ROWS else [*rows[:MAX_ROWS], f"    ... and {len(rows) - MAX_ROWS} more"]
