"""A network whose nodes carry text."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from getm_scale.csr import Csr


@dataclass(frozen=True, eq=False, repr=False)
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
    # The columns that were read, by keyword of ``read_graph``, so that a saved model can look for them again.
    columns: dict[str, Any] = field(default_factory=dict)
    # What ``sorted_by_id`` returns, where a prepared graph has that on disk. ``replace`` rightly leaves it behind.
    stored_sorted: tuple[Graph, Tensor] | None = field(default=None, init=False)

    def __repr__(self) -> str:
        return f"Graph({self.n_nodes:,} nodes, {self.n_links:,} links, {self.n_words:,} words)"

    @property
    def n_nodes(self) -> int:
        return self.links.n_rows

    @property
    def n_links(self) -> int:
        return self.links.n_entries // 2

    @property
    def n_words(self) -> int:
        return self.counts.n_columns

    @property
    def n_bytes(self) -> int:
        """Of the links and counts."""
        parts = [
            part for matrix in (self.links, self.counts) for part in (matrix.indptr, matrix.indices, matrix.values)
        ]
        return sum(part.nbytes for part in parts if part is not None)

    def to(self, device: torch.device | str) -> Graph:
        """The same graph with its links and counts on a device. Ids, words and annotations stay on the host."""
        return replace(self, links=self.links.to(device), counts=self.counts.to(device))

    def take(self, order: Tensor | np.ndarray) -> Graph:
        """The graph whose node i is this graph's node ``order[i]``. A subset keeps the links within it."""
        rows = torch.as_tensor(order).numpy(force=True)
        counts = self.counts.to_scipy()[rows]
        taken = replace(
            self,
            ids=self.ids.take(rows),
            links=self.links.among(rows),
            counts=Csr.sharing(counts),
            annotations={name: values.take(rows) for name, values in self.annotations.items()},
        )
        return taken.to(self.links.device)

    def id_order(self) -> Tensor | None:
        """The permutation that sorts the nodes by id, or None if they are sorted already."""
        order = sort_ids(self.ids)
        return None if (np.diff(order) > 0).all() else torch.from_numpy(order)

    def sorted_by_id(self) -> tuple[Graph, Tensor | slice]:
        """Models see nodes in id order, so that the order of rows cannot matter. Also returns the way back."""
        if self.stored_sorted:
            return self.stored_sorted
        order = self.id_order()
        return (self, slice(None)) if order is None else (self.take(order), order.argsort())


def sort_ids(ids: pa.Array) -> np.ndarray:
    """The positions of ids by length and then by bytes, which puts whole numbers in numerical order."""
    lengths = pc.binary_length(ids)
    growth = np.diff(lengths.to_numpy())
    if ((growth > 0) | ((growth == 0) & pc.less(ids[:-1], ids[1:]).to_numpy(zero_copy_only=False))).all():
        return np.arange(len(ids))
    keys = pa.record_batch({"length": lengths, "id": ids})
    return pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]).to_numpy().astype(np.int64)
