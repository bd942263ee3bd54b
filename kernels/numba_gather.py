"""numba kernels in which each thread owns a range of rows and gathers the rows that their entries point to."""

import numpy as np
from numpy import ndarray

from getm_scale.kernels.simd import Table, add_scaled, dot, load, prefetch_distance, prefetch_row, store, zero_row
from getm_scale.kernels.threads import even_share, kernel, row_entries, row_share, subroutine

_ROWS_AHEAD = 2  # the hardware is late with rows that are read in order but in bursts


@subroutine
def fetch_ahead(table: Table, indices: ndarray, position: int) -> None:
    ahead = min(int(np.intp(position)) + prefetch_distance(table), len(indices) - 1)
    prefetch_row(table, indices[np.uintp(ahead)])


@kernel
def sddmm(part: int, n_parts: int, indptr: ndarray, indices: ndarray, left: Table, right: Table, out: ndarray) -> None:
    first, last = row_share(indptr, part, n_parts)
    for row in range(first, last):
        prefetch_row(left, row + _ROWS_AHEAD)
        own = load(left, row)
        for entry in row_entries(indptr, row):
            fetch_ahead(right, indices, entry)
            out[entry] = dot(own, load(right, indices[entry]))


@kernel
def pair_dot(part: int, n_parts: int, rows: ndarray, columns: ndarray, left: Table, right: Table, out: ndarray) -> None:
    first, last = even_share(len(rows), part, n_parts)
    for pair in range(first, last):
        fetch_ahead(left, rows, pair)
        fetch_ahead(right, columns, pair)
        out[pair] = dot(load(left, rows[pair]), load(right, columns[pair]))


@kernel
def spmm(
    part: int, n_parts: int, indptr: ndarray, indices: ndarray, values: ndarray | None, dense: Table, out: Table
) -> None:
    first, last = row_share(indptr, part, n_parts)
    for row in range(first, last):
        prefetch_row(out, row + _ROWS_AHEAD)
        total = zero_row(dense)
        for entry in row_entries(indptr, row):
            fetch_ahead(dense, indices, entry)
            total = add_scaled(total, 1 if values is None else values[entry], load(dense, indices[entry]))
        store(out, row, total)


@kernel
def masked_product(
    part: int,
    n_parts: int,
    indptr: ndarray,
    indices: ndarray,
    values: ndarray | None,
    left: Table,
    right: Table,
    table: Table | None,
    fused: bool | None,
    out: Table,
    dots: ndarray,
) -> None:
    """(A ⊙ left rightᵀ) table, and left_i · right_j for each entry.

    With ``fused``, ``right`` is the table too and each of its rows is used twice while in registers. One of ``table``
    and ``fused`` is None, because numba drops a branch only if its argument is None.
    """
    first, last = row_share(indptr, part, n_parts)
    for row in range(first, last):
        prefetch_row(left, row + _ROWS_AHEAD)
        prefetch_row(out, row + _ROWS_AHEAD)
        own, total = load(left, row), zero_row(out)
        for entry in row_entries(indptr, row):
            fetch_ahead(right, indices, entry)
            neighbour = load(right, indices[entry])
            dots[entry] = similarity = dot(own, neighbour)
            if fused is not None:
                total = add_scaled(total, similarity if values is None else similarity * values[entry], neighbour)
        if table is not None:
            for entry in row_entries(indptr, row):
                fetch_ahead(table, indices, entry)
                weight = dots[entry] if values is None else dots[entry] * values[entry]
                total = add_scaled(total, weight, load(table, indices[entry]))
        store(out, row, total)


@kernel
def count_ratios(
    part: int,
    n_parts: int,
    indptr: ndarray,
    indices: ndarray,
    counts: ndarray,
    theta: Table,
    word_topics: Table,
    floor: float,
    probabilities: ndarray,
    ratios: ndarray,
    out: Table,
) -> None:
    """For each entry p = max(θ_i · β_v, floor) and count / p, and for each row Σ_v (count / p) β_v."""
    first, last = row_share(indptr, part, n_parts)
    for row in range(first, last):
        own, total = load(theta, row), zero_row(out)
        for entry in row_entries(indptr, row):
            fetch_ahead(word_topics, indices, entry)
            word = load(word_topics, indices[entry])
            probability = dot(own, word)
            ratio = counts[entry] / probability
            if probability < floor:
                probability, ratio = floor, floor - floor  # a zero of the right type
            probabilities[entry], ratios[entry] = probability, ratio
            total = add_scaled(total, ratio, word)
        store(out, row, total)
