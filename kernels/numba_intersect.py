"""The numba kernel for dot products of sparse rows."""

from numpy import ndarray

from getm_scale.kernels.threads import kernel, prefetch, row_share, subroutine

# Past this ratio of lengths, searching the long row for each column of the short one beats reading all of it.
_SEARCH_RATIO = 16
_PREFETCH_ENTRIES = 8


@subroutine
def _first_at_least(indices: ndarray, low: int, high: int, column: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if indices[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low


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
        for entry in range(indptr[row], indptr[row + 1]):
            if entry + 2 * _PREFETCH_ENTRIES < len(indices):
                prefetch(right_indptr, indices[entry + 2 * _PREFETCH_ENTRIES])
                upcoming = right_indptr[indices[entry + _PREFETCH_ENTRIES]]
                for offset in range(0, 64, 16):
                    prefetch(right_indices, upcoming + offset)
                    if right_values is not None:
                        prefetch(right_values, upcoming + offset)
            start, stop = right_indptr[indices[entry]], right_indptr[indices[entry] + 1]
            total = out.dtype.type(0)
            if stop - start <= _SEARCH_RATIO * (left_stop - left_start):
                for other in range(start, stop):
                    found = spread[right_indices[other]]
                    total += found if right_values is None else found * right_values[other]
            else:
                for own in range(left_start, left_stop):
                    column = left_indices[own]
                    start = _first_at_least(right_indices, start, stop, column)
                    if start < stop and right_indices[start] == column:
                        total += spread[column] if right_values is None else spread[column] * right_values[start]
            out[entry] = total
        for own in range(left_start, left_stop):
            spread[left_indices[own]] = 0
