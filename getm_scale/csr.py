"""The sparse matrix that graphs, samplers and kernels pass to each other."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Csr:
    """Compressed sparse rows, as tensors on one device.

    Row i owns entries ``indptr[i]:indptr[i + 1]``. Offsets are 64-bit, so there may be more than 2³¹ entries.
    """

    indptr: Tensor  # (rows + 1,) int64, starting at 0
    indices: Tensor  # (entries,) int32 column of each entry
    n_columns: int
    values: Tensor | None = None  # (entries,) floating; None means that every entry is 1

    @classmethod
    def from_scipy(cls, matrix: scipy.sparse.sparray | scipy.sparse.spmatrix) -> Csr:
        """Convert to float32 values, with repeated entries summed and each row's columns in order."""
        rows = scipy.sparse.csr_array(matrix, dtype=np.float32, copy=True)
        rows.sum_duplicates()
        return cls.sharing(rows)

    @classmethod
    def sharing(cls, matrix: scipy.sparse.csr_array) -> Csr:
        """A matrix that is in order already, without the copy that ``from_scipy`` makes."""
        indptr, indices = torch.from_numpy(matrix.indptr).long(), torch.from_numpy(matrix.indices).int()
        return cls(indptr, indices, matrix.shape[1], torch.from_numpy(matrix.data))

    def to_scipy(self) -> scipy.sparse.csr_array:
        # scipy widens the columns to the type of the offsets, which would copy them.
        indptr = self.indptr.int() if self.n_entries < 2**31 else self.indptr
        parts = (self.values_or_ones(), self.indices, indptr)
        return scipy.sparse.csr_array(tuple(part.numpy(force=True) for part in parts), shape=self.shape)

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_entries(self) -> int:
        return len(self.indices)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_columns

    @property
    def device(self) -> torch.device:
        return self.indices.device

    def row_lengths(self) -> Tensor:
        return self.indptr.diff()

    def entry_rows(self) -> Tensor:
        """The row of each entry, as int32."""
        return torch.repeat_interleave(self.row_lengths().int(), output_size=self.n_entries)

    def values_or_ones(self) -> Tensor:
        return torch.ones(self.n_entries, device=self.device) if self.values is None else self.values

    def with_values(self, values: Tensor | None) -> Csr:
        return replace(self, values=values)

    def to(self, device: torch.device | str) -> Csr:
        values = None if self.values is None else self.values.to(device)
        return Csr(self.indptr.to(device), self.indices.to(device), self.n_columns, values)

    def __getitem__(self, rows: slice) -> Csr:
        """Rows ``start:stop``, sharing this matrix's entries."""
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        values = None if self.values is None else self.values[entries]
        return Csr(indptr - indptr[0], self.indices[entries], self.n_columns, values)

    def rows_holding(self, n_entries: int) -> int:
        """How many rows of the mean length hold that many entries."""
        return max(1, n_entries * self.n_rows // max(self.n_entries, 1))

    def among(self, nodes: Tensor | np.ndarray) -> Csr:
        """The pattern of a square matrix's given rows and columns, in the given order."""
        rows = torch.as_tensor(nodes).numpy(force=True)
        part = self.with_values(torch.ones(self.n_entries, dtype=torch.bool)).to_scipy()[rows][:, rows]
        part.sort_indices()
        return Csr.sharing(part).with_values(None).to(self.device)

    def take_rows(self, rows: Tensor) -> Csr:
        """A copy of the given rows, in the given order."""
        starts = self.indptr[rows]
        lengths = self.indptr[rows + 1] - starts
        indptr = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
        entries = torch.repeat_interleave(starts - indptr[:-1], lengths)
        entries += torch.arange(len(entries), device=self.device)
        values = None if self.values is None else self.values.index_select(0, entries)
        return Csr(indptr, self.indices.index_select(0, entries), self.n_columns, values)
