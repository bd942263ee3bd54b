"""The name and colour of each cluster and topic, the same wherever a run is shown."""

from __future__ import annotations

import colorsys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from getm_scale.errors import InputError
from getm_scale.results.record import Results
from getm_scale.storage import read_json, write_json

NAMES_FILE = "names.json"
WORDS_IN_NAME = 3
NO_CLUSTER_NAME, NO_CLUSTER_COLOUR = "no cluster", "#b8bec6"
CLUSTER_COLOURS = [
    "#3b73c4", "#ee8422", "#3a9e57", "#d8434e", "#8e62c9", "#1fa9b8", "#e273b6", "#96643f", "#a9b324", "#28407e",
    "#f2bb2b", "#15695c", "#94224e", "#79b4ee", "#f29583", "#76cf8f", "#5a3590", "#6c7a89", "#c5a3ea", "#b4500f",
]  # fmt: skip
TOPIC_COLOURS = [
    "#5b8e9e", "#d9a55b", "#9a7fb3", "#86a96b", "#cf7f72", "#5f6fa8", "#b9b36a", "#b5678f", "#62b3a0", "#8a6f5c",
    "#9fc3de", "#e8c4a0", "#46695a", "#c9b4d9", "#8c4a4a", "#b9d6a3", "#3f4f6b", "#e3a9bb", "#7d7a3a", "#9aa3ad",
]  # fmt: skip


@dataclass
class Names:
    """The names that a user gave, by number. The others are named by their words."""

    clusters: dict[int, str] = field(default_factory=dict)
    topics: dict[int, str] = field(default_factory=dict)

    def updated(self, results: Results, clusters: Mapping[int, str], topics: Mapping[int, str]) -> Names:
        """These names and the new ones. An empty name removes the one given before."""
        return Names(
            _merge("cluster", self.clusters, clusters, len(results.tables["clusters"])),
            _merge("topic", self.topics, topics, topic_mixes(results).shape[1]),
        )

    def write(self, path: Path) -> None:
        write_json(path, {"clusters": self.clusters, "topics": self.topics})

    @classmethod
    def read(cls, path: Path) -> Names:
        if not path.exists():
            return cls()
        stored = read_json(path)
        try:
            return cls(*({int(n): str(name) for n, name in stored[kind].items()} for kind in ("clusters", "topics")))
        except (KeyError, AttributeError, ValueError) as error:
            raise InputError(f"{path} is damaged: it must give clusters and topics their names by number") from error


def named_clusters(results: Results, names: Names) -> pa.Table:
    """The table ``clusters``, with ``name`` and ``colour`` after the number."""
    table = results.tables["clusters"]
    words = [text.split() for text in table["words"].to_pylist()]
    table = table.add_column(1, "name", _names("cluster", names.clusters, words))
    return table.add_column(2, "colour", [colours_from(CLUSTER_COLOURS, len(table))])


def named_topics(results: Results, names: Names) -> pa.Table:
    """A row for each topic, if there are any: topic, name, colour, share (its mean θ) and words."""
    mixes = topic_mixes(results)
    words: list[list[str]] = [[] for _ in mixes.T]
    for row in results.tables["topics"].to_pylist() if words else []:
        words[row["topic"]].append(row["word"])
    return pa.table(
        {
            "topic": np.arange(len(words)),
            "name": _names("topic", names.topics, words),
            "colour": pa.array(colours_from(TOPIC_COLOURS, len(words)), pa.string()),
            "share": results.tables["clusters"]["share"].to_numpy() @ mixes,
            "words": pa.array([" ".join(listed) for listed in words], pa.string()),
        }
    )


def topic_mixes(results: Results) -> np.ndarray:
    """(K, T): the mean θ of each cluster. T is 0 for a model without topics."""
    n_clusters = len(results.tables["clusters"])
    if "cluster_topics" not in results.tables:
        return np.zeros((n_clusters, 0))
    return results.tables["cluster_topics"]["share"].to_numpy().reshape(n_clusters, -1)


def colours_from(palette: list[str], count: int) -> list[str]:
    """The palette, and as many more colours as it takes."""
    colours = palette[:count]
    for number in range(len(colours), count):  # steps of the golden ratio keep successive hues far apart
        channels = colorsys.hls_to_rgb(number * 0.618034 % 1, (0.36, 0.66, 0.5)[number % 3], (0.62, 0.42)[number % 2])
        colours.append("#" + "".join(f"{round(255 * channel):02x}" for channel in channels))
    return colours


def _merge(kind: str, old: Mapping[int, str], new: Mapping[int, str], count: int) -> dict[int, str]:
    for number in new:
        if number not in range(count):
            known = f"its {kind}s are numbered 0 to {count - 1}" if count else f"it has no {kind}s"
            raise InputError(f"the run has no {kind} {number!r}: {known}")
    merged = {int(number): " ".join(str(name).split()) for number, name in {**old, **new}.items()}
    return {number: name for number, name in sorted(merged.items()) if name}


def _names(kind: str, given: Mapping[int, str], words: list[list[str]]) -> pa.Array:
    names = [given.get(n) or _name_from(listed) or f"{kind} {n}" for n, listed in enumerate(words)]
    return pa.array(names, pa.string())


def _name_from(words: list[str]) -> str:
    """The first words, passing over a plural beside its singular."""
    kept: list[str] = []
    for word in words:
        if not any(word in (f"{other}s", f"{other}es") or other in (f"{word}s", f"{word}es") for other in kept):
            kept.append(word)
    return ", ".join(kept[:WORDS_IN_NAME])
