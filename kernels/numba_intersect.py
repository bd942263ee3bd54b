"""The numba kernel for dot products of sparse rows."""

import numpy as np
from numpy import ndarray

from getm_scale.kernels.threads import kernel, prefetch, row_entries, row_share, subroutine

# Past this ratio of lengths, searching the long row for each column of the short one beats reading all of it.
_SEARCH_RATIO = 32
_PREFETCH_ENTRIES = 8


@subroutine
def _last_at_most(indices: ndarray, start: int, length: int, column: int) -> int:
    """Bisection whose steps do not depend on the data, so that the processor overlaps one search with the next."""
    while length > 1:
        half = length >> 1
        start += half & ((indices[np.uintp(start + half)] - column - 1) >> 63)
        length -= half
    return start


@subroutine
def _fetch_ahead(columns: ndarray, entry: int, indptr: ndarray, indices: ndarray, values: ndarray | None) -> None:
    """Prefetch the start of a coming row, and the offset of a later one."""
    if entry + 2 * _PREFETCH_ENTRIES < len(columns):
        prefetch(indptr, columns[entry + 2 * _PREFETCH_ENTRIES])
        start = indptr[columns[entry + _PREFETCH_ENTRIES]]
        for line in range(4):
            prefetch(indices, start + 16 * line)
            if values is not None:
                prefetch(values, start + 16 * line)


@kernel
def sparse_row_dot(
    part: int,
    n_parts: int,
    indptr: ndarray,
    indices: ndarray,
    left_indptr: ndarray,
    left_indices: ndarray,
    left_values: ndarray | None,
    right_indptr: ndarray,
    right_indices: ndarray,
    right_values: ndarray | None,
    scratch: ndarray,
    out: ndarray,
) -> None:
    """Each left row is spread over a row of ``scratch`` (zeros, one row a part), where right rows look it up."""
    spread = scratch[part]
    first, last = row_share(indptr, part, n_parts)
    for row in range(first, last):
        left_start, left_stop = left_indptr[row], left_indptr[row + 1]
        for own in range(left_start, left_stop):
            spread[left_indices[own]] = 1 if left_values is None else left_values[own]
        for entry in row_entries(indptr, row):
            _fetch_ahead(indices, np.intp(entry), right_indptr, right_indices, right_values)
            start, stop = right_indptr[indices[entry]], right_indptr[indices[entry] + 1]
            total = out.dtype.type(0)
            if stop - start <= _SEARCH_RATIO * (left_stop - left_start):
                for other in row_entries(right_indptr, indices[entry]):
                    found = spread[np.uint32(right_indices[other])]
                    total += found if right_values is None else found * right_values[other]
            else:
                for own in range(left_start, left_stop):
                    column = left_indices[own]
                    place = _last_at_most(right_indices, start, stop - start, column)
                    if right_indices[place] == column:
                        total += spread[column] if right_values is None else spread[column] * right_values[place]
            out[entry] = total
        for own in range(left_start, left_stop):
            spread[left_indices[own]] = 0
