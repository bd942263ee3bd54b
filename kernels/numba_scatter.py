"""numba kernels that add into scattered rows, without atomics and without building a transpose.

Where the output is small beside the entries, each thread sums its share of them into a copy of its own. Otherwise every
thread reads all the indices, but adds only into the output rows that it owns. It queues those entries first, which
takes no branch and tells it what to prefetch. Either way the order of the sums is fixed.
"""

import numpy as np
from numpy import ndarray

from getm_scale.kernels.numba_gather import fetch_ahead
from getm_scale.kernels.simd import Table, add_scaled, load, prefetch_distance, prefetch_row, store, zero_row
from getm_scale.kernels.threads import even_share, kernel, row_entries, row_share, subroutine

_QUEUE_LENGTH = 1024
_TARGET, _SOURCE, _ENTRY = range(3)


def new_queues(n_parts: int) -> ndarray:
    return np.empty((n_parts, _QUEUE_LENGTH, 3), np.int64)


@subroutine
def _enqueue(queue: ndarray, length: int, target: int, source: int, entry: int, part: int, n_parts: int) -> int:
    slot = queue[np.uintp(length)]
    slot[_TARGET], slot[_SOURCE], slot[_ENTRY] = target, source, entry
    # Fibonacci hashing spreads busy rows evenly; groups of 16 keep threads off each other's cache lines.
    owner = (((target >> 4) * 0x9E3779B9 & 0xFFFFFFFF) * n_parts) >> 32
    return length + (owner == part)


@subroutine
def _add_queued(
    queue: ndarray,
    length: int,
    weights: ndarray | None,
    dense: Table,
    more_weights: ndarray | None,
    more_dense: Table | None,
    out: Table,
) -> None:
    distance = prefetch_distance(out)
    for position in range(length):
        prefetch_row(out, queue[np.uintp(min(position + distance, length - 1)), _TARGET])
        target, source, entry = queue[position, _TARGET], queue[position, _SOURCE], np.uintp(queue[position, _ENTRY])
        total = add_scaled(load(out, target), 1 if weights is None else weights[entry], load(dense, source))
        if more_weights is not None:
            total = add_scaled(total, more_weights[entry], load(more_dense, source))
        store(out, target, total)


@kernel
def spmm_transposed(
    part: int,
    n_parts: int,
    queues: ndarray,
    indptr: ndarray,
    indices: ndarray,
    weights: ndarray | None,
    dense: Table,
    more_weights: ndarray | None,
    more_dense: Table | None,
    out: Table,
) -> None:
    """out += Wᵀ dense, and optionally a second such product on the same pattern."""
    queue, length = queues[part], 0
    for row in range(len(indptr) - 1):
        for entry in row_entries(indptr, row):
            length = _enqueue(queue, length, indices[entry], row, entry, part, n_parts)
            if length == _QUEUE_LENGTH:
                _add_queued(queue, length, weights, dense, more_weights, more_dense, out)
                length = 0
    _add_queued(queue, length, weights, dense, more_weights, more_dense, out)


@kernel
def spmm_transposed_into_copies(
    part: int,
    n_parts: int,
    indptr: ndarray,
    indices: ndarray,
    weights: ndarray | None,
    dense: Table,
    more_weights: ndarray | None,
    more_dense: Table | None,
    copies: ndarray,  # (parts, columns, width or more), not yet zeroed
) -> None:
    out = (copies[part], dense[1])
    for target in range(copies.shape[1]):
        store(out, target, zero_row(out))
    first, last = row_share(indptr, part, n_parts)
    for row in range(first, last):
        own = load(dense, row)
        if more_weights is not None:
            more = load(more_dense, row)
        for entry in row_entries(indptr, row):
            fetch_ahead(out, indices, entry)
            target = indices[entry]
            total = add_scaled(load(out, target), 1 if weights is None else weights[entry], own)
            if more_weights is not None:
                total = add_scaled(total, more_weights[entry], more)
            store(out, target, total)


@kernel
def add_copies(part: int, n_parts: int, copies: ndarray, out: Table) -> None:
    first, last = even_share(copies.shape[1], part, n_parts)
    for row in range(first, last):
        total = zero_row(out)
        for copy in range(len(copies)):
            total = add_scaled(total, 1, load((copies[copy], out[1]), row))
        store(out, row, total)


@kernel
def pair_sum(
    part: int,
    n_parts: int,
    queues: ndarray,
    rows: ndarray,
    columns: ndarray,
    weights: ndarray,
    dense: Table,
    out: Table,
) -> None:
    queue, length = queues[part], 0
    for pair in range(len(rows)):
        length = _enqueue(queue, length, rows[pair], columns[pair], pair, part, n_parts)
        if length == _QUEUE_LENGTH or pair == len(rows) - 1:
            _add_queued(queue, length, weights, dense, None, None, out)
            length = 0
