"""A network whose nodes carry text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from getm_scale.csr import Csr


@dataclass(frozen=True, eq=False)
class Graph:
    """N nodes in the order of the input, their undirected links and their word counts."""

    ids: pa.Array  # (N,) text, exactly as given
    links: Csr  # N×N without values: symmetric, columns in order, no repeats and no self links
    counts: Csr  # N×V float32, columns in order; V is 0 where there is no text
    vocabulary: pa.Array  # (V,) text
    # Labels, titles and times by those names ("label", "title", "time"). They never reach a model.
    annotations: dict[str, pa.Array] = field(default_factory=dict)
    # How the texts were split into words, as JSON values, so that a saved model can split new texts alike.
    text_options: dict[str, Any] = field(default_factory=dict)
    # What reading merged or skipped, such as {"repeated_links": 3}.
    summary: dict[str, int] = field(default_factory=dict)

    @property
    def n_nodes(self) -> int:
        return self.links.n_rows

    @property
    def n_links(self) -> int:
        return self.links.n_entries // 2

    @property
    def n_words(self) -> int:
        return self.counts.n_columns
