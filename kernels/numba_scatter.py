"""numba kernels that add into scattered rows, without atomics and without building a transpose.

Every thread reads all the indices but adds only into the output rows that it owns, in the order of the entries, so
the result is the same on any number of threads. It queues its entries first, which takes no branch and tells it
what to prefetch.
"""

import numpy as np
from numpy import ndarray

from getm_scale.kernels.simd import Table, add_scaled, load, prefetch_row, store
from getm_scale.kernels.threads import kernel, subroutine

_QUEUE_LENGTH = 1024
_TARGET, _SOURCE, _ENTRY = range(3)


def new_queues(n_parts: int) -> ndarray:
    return np.empty((n_parts, _QUEUE_LENGTH, 3), np.int64)


@subroutine
def _enqueue(queue: ndarray, length: int, target: int, source: int, entry: int, part: int, n_parts: int) -> int:
    queue[length, _TARGET], queue[length, _SOURCE], queue[length, _ENTRY] = target, source, entry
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
    distance = 4 + 64 // (len(out[1]) + 1)
    for position in range(length):
        if position + distance < length:
            prefetch_row(out, queue[position + distance, _TARGET])
        target, source, entry = queue[position, _TARGET], queue[position, _SOURCE], queue[position, _ENTRY]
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
        for entry in range(indptr[row], indptr[row + 1]):
            length = _enqueue(queue, length, indices[entry], row, entry, part, n_parts)
            if length == _QUEUE_LENGTH:
                _add_queued(queue, length, weights, dense, more_weights, more_dense, out)
                length = 0
    _add_queued(queue, length, weights, dense, more_weights, more_dense, out)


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
