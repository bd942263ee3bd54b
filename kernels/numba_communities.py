"""The kernels of community detection, on a CPU."""

import numpy as np
import torch
from numpy import ndarray, uint32, uint64
from torch import Tensor

from getm_scale.csr import Csr
from getm_scale.kernels.buffers import allocate
from getm_scale.kernels.numba_gather import fetch_ahead
from getm_scale.kernels.simd import Table, add_scaled, as_table, load, store
from getm_scale.kernels.threads import count_parts, even_share, kernel, launch, prefetch, row_share

_AHEAD = 32  # entries between a prefetch and its use
_WORK_PER_ENTRY = 32  # in the multiply-adds that count_parts expects


def add_rows(total: Tensor, rows: Tensor, values: Tensor) -> None:
    """``total[rows[e]] += values[e]``, in place in a contiguous table."""
    launch(_add_rows, count_parts(4 * values.numel()), rows, as_table(values), as_table(total))


def best_moves(links: Csr, groups: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Each node's best other group among its neighbours' and the smallest, and its gain in links from moving there."""
    targets, gains = allocate(links.n_rows, dtype=torch.int32), allocate(links.n_rows, dtype=torch.float32)
    n_parts = count_parts(links.n_entries * _WORK_PER_ENTRY)
    linked = np.zeros((n_parts, len(shares) + 16), np.float32)  # padded, so that no cache line is shared
    launch(
        _best_moves, n_parts, links.indptr, links.indices, groups, shares, int(shares.argmin()), linked, targets, gains
    )
    return targets, gains


@kernel
def _add_rows(part: int, n_parts: int, rows: ndarray, values: Table, total: Table) -> None:
    first, last = even_share(len(total[0]), part, n_parts)
    for entry, row in enumerate(rows):
        fetch_ahead(total, rows, entry)
        if first <= row < last:
            store(total, row, add_scaled(load(total, row), 1, load(values, entry)))


@kernel
def _best_moves(
    part: int,
    n_parts: int,
    indptr: ndarray,
    indices: ndarray,
    groups: ndarray,
    shares: ndarray,
    smallest: int,
    linked: ndarray,
    targets: ndarray,
    gains: ndarray,
) -> None:
    first, last = row_share(indptr, part, n_parts)
    for row in range(first, last):
        start, stop, own = indptr[row], indptr[row + 1], groups[row]
        degree = stop - start
        for entry in range(start, stop):
            prefetch(groups, indices[min(entry + _AHEAD, len(indices) - 1)])
            linked[part, uint32(groups[uint32(indices[uint64(entry)])])] += 1
        staying = linked[part, own] - degree * (shares[own] - degree / len(indices))
        target, best = smallest, linked[part, smallest] - degree * shares[smallest]
        if smallest == own:
            best = -np.inf
        # Walk whichever is shorter, the groups or the neighbours.
        by_group = len(shares) < degree
        for step in range(min(len(shares), degree)):
            group = step if by_group else groups[uint32(indices[start + step])]
            worth = linked[part, group] - degree * shares[group]
            if linked[part, group] > 0 and group != own and (worth > best or (worth == best and group < target)):
                target, best = group, worth
            linked[part, group] = 0
        targets[row], gains[row] = target, best - staying
