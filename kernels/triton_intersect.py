# Triton reads annotations as the types of its own language, and mypy cannot follow them.
# ruff: noqa: ANN001, ANN201, ANN202
# mypy: ignore-errors
"""The Triton kernel for dot products of sparse rows: each column of the shorter row is looked up in the longer."""

import triton
import triton.language as tl

from getm_scale.kernels.triton_edges import block_positions


@triton.jit
def _add_matches(totals, short, long, chosen, short_indices, short_values, long_indices, long_values):
    """``short`` and ``long`` are (start, length) for each pair of rows, and ``totals`` is (pairs, lanes)."""
    LANES: tl.constexpr = totals.shape[1]
    lengths = tl.where(chosen, short[1], 0)
    places = tl.arange(0, LANES)[None, :]
    remaining = tl.max(lengths)
    while remaining > 0:
        live = places < lengths[:, None]
        wanted = tl.load(short_indices + short[0][:, None] + places, live, other=0)
        # Bisection for the last place whose column is at most the wanted one.
        found = tl.zeros_like(wanted)
        spans = tl.where(lengths > 0, long[1], 0)
        longest_span = tl.max(spans)
        while longest_span > 1:
            halves = spans >> 1
            probes = found + halves[:, None]
            found = tl.where(tl.load(long_indices + long[0][:, None] + probes, live, other=0) <= wanted, probes, found)
            spans -= halves
            longest_span -= longest_span >> 1
        matched = tl.load(long_indices + long[0][:, None] + found, live, other=-1) == wanted
        products = matched.to(totals.dtype)
        if short_values is not None:
            products *= tl.load(short_values + short[0][:, None] + places, matched, other=0.0)
        if long_values is not None:
            products *= tl.load(long_values + long[0][:, None] + found, matched, other=0.0)
        totals += products
        places += LANES
        remaining -= LANES
    return totals


@triton.jit
def _extent(indptr, rows, live):
    start = tl.load(indptr + rows, live, other=0)
    return start, (tl.load(indptr + rows + 1, live, other=0) - start).to(tl.int32)


@triton.jit
def sparse_row_dot_kernel(
    rows,
    columns,
    left_indptr,
    left_indices,
    left_values,
    right_indptr,
    right_indices,
    right_values,
    out,
    n_pairs,
    BLOCK: tl.constexpr,
    LANES: tl.constexpr,
):
    pairs = block_positions(BLOCK)
    live = pairs < n_pairs
    left = _extent(left_indptr, tl.load(rows + pairs, live, other=0), live)
    right = _extent(right_indptr, tl.load(columns + pairs, live, other=0), live)
    left_is_shorter = left[1] <= right[1]
    totals = tl.zeros([BLOCK, LANES], out.dtype.element_ty)
    totals = _add_matches(totals, left, right, left_is_shorter, left_indices, left_values, right_indices, right_values)
    totals = _add_matches(totals, right, left, ~left_is_shorter, right_indices, right_values, left_indices, left_values)
    tl.store(out + pairs, tl.sum(totals, axis=1), live)
