# Triton reads annotations as the types of its own language, and mypy cannot follow them.
# ruff: noqa: ANN001, ANN201, ANN202
# mypy: ignore-errors
"""Triton kernels over pair lists. Every program takes the same number of pairs, so a hub stalls none of them.

Widths are compile-time constants, which lets the compiler load 128 bits at a time. Sums into rows work in runs: each
line of a tile walks RUN consecutive pairs, keeps its sum in registers, and adds it atomically when the row changes.
"""

import triton
import triton.language as tl


@triton.jit
def _row_pointers(table, rows, live, WIDTH: tl.constexpr, BLOCK_WIDTH: tl.constexpr):
    columns = tl.arange(0, BLOCK_WIDTH)[None, :]
    return table + rows.to(tl.int64)[:, None] * WIDTH + columns, live[:, None] & (columns < WIDTH)


@triton.jit
def _load_rows(table, rows, live, dtype: tl.constexpr, WIDTH: tl.constexpr, BLOCK_WIDTH: tl.constexpr):
    pointers, mask = _row_pointers(table, rows, live, WIDTH, BLOCK_WIDTH)
    return tl.load(pointers, mask, other=0.0).to(dtype)


@triton.jit
def _flush(out, rows, finished, totals, WIDTH: tl.constexpr, BLOCK_WIDTH: tl.constexpr):
    pointers, mask = _row_pointers(out, rows, finished, WIDTH, BLOCK_WIDTH)
    tl.atomic_add(pointers, totals, mask, sem="relaxed")
    return tl.where(finished[:, None], 0.0, totals)


@triton.jit
def _load_pairs(rows, columns, pairs, live):
    """A pair that is not live has row −1."""
    return tl.load(rows + pairs, live, other=-1), tl.load(columns + pairs, live, other=0)


@triton.jit
def block_positions(BLOCK: tl.constexpr):
    return tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def entry_rows_kernel(indptr, out, n_rows, n_entries, n_halvings, BLOCK: tl.constexpr):
    """The last row that starts at or before each entry."""
    entries = block_positions(BLOCK)
    rows = tl.zeros([BLOCK], tl.int64)
    step = tl.full([], 1, tl.int64) << n_halvings
    while step > 0:
        candidates = tl.minimum(rows + step, n_rows)
        rows = tl.where(tl.load(indptr + candidates) <= entries, candidates, rows)
        step >>= 1
    tl.store(out + entries, rows.to(tl.int32), entries < n_entries)


@triton.jit
def pair_dot_kernel(
    rows, columns, left, right, out, n_pairs, WIDTH: tl.constexpr, BLOCK_WIDTH: tl.constexpr, BLOCK: tl.constexpr
):
    dtype: tl.constexpr = out.dtype.element_ty
    pairs = block_positions(BLOCK)
    live = pairs < n_pairs
    row, column = _load_pairs(rows, columns, pairs, live)
    own = _load_rows(left, row, live, dtype, WIDTH, BLOCK_WIDTH)
    neighbour = _load_rows(right, column, live, dtype, WIDTH, BLOCK_WIDTH)
    tl.store(out + pairs, tl.sum(own * neighbour, axis=1), live)


@triton.jit
def pair_sum_kernel(
    rows,
    columns,
    weights,  # None for ones
    dense,
    more_weights,  # with more_dense, a second term or None
    more_dense,
    out,
    n_pairs,
    WIDTH: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    RUN: tl.constexpr,
):
    dtype: tl.constexpr = out.dtype.element_ty
    pairs = block_positions(BLOCK) * RUN
    row, column = _load_pairs(rows, columns, pairs, pairs < n_pairs)
    totals = tl.zeros([BLOCK, BLOCK_WIDTH], dtype)
    for step in range(RUN):
        live = row >= 0
        next_row, next_column = _load_pairs(rows, columns, pairs + 1, (pairs + 1 < n_pairs) & (step + 1 < RUN))
        term = _load_rows(dense, column, live, dtype, WIDTH, BLOCK_WIDTH)
        if weights is not None:
            term *= tl.load(weights + pairs, live, other=0.0)[:, None]
        if more_weights is not None:
            more = _load_rows(more_dense, column, live, dtype, WIDTH, BLOCK_WIDTH)
            term += tl.load(more_weights + pairs, live, other=0.0)[:, None] * more
        totals = _flush(out, row, live & (next_row != row), totals + term, WIDTH, BLOCK_WIDTH)
        row, column, pairs = next_row, next_column, pairs + 1


@triton.jit
def masked_product_kernel(
    rows,
    columns,
    values,  # None for ones
    left,
    right,
    table,  # None where right serves as both
    out,
    dots,
    ratios,  # None, or where to keep value / dot, which is then the weight in place of value · dot
    n_pairs,
    FLOOR: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
    OUT_WIDTH: tl.constexpr,
    BLOCK_OUT_WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    RUN: tl.constexpr,
):
    dtype: tl.constexpr = out.dtype.element_ty
    pairs = block_positions(BLOCK) * RUN
    row, column = _load_pairs(rows, columns, pairs, pairs < n_pairs)
    totals = tl.zeros([BLOCK, BLOCK_OUT_WIDTH], dtype)
    for step in range(RUN):
        live = row >= 0
        next_row, next_column = _load_pairs(rows, columns, pairs + 1, (pairs + 1 < n_pairs) & (step + 1 < RUN))
        neighbour = _load_rows(right, column, live, dtype, WIDTH, BLOCK_WIDTH)
        dot = tl.sum(_load_rows(left, row, live, dtype, WIDTH, BLOCK_WIDTH) * neighbour, axis=1)
        if ratios is not None:
            floor = tl.full([], FLOOR, dtype)
            too_small = dot < floor
            dot = tl.where(too_small, floor, dot)
            weight = tl.where(too_small, 0.0, tl.load(values + pairs, live, other=0.0) / dot)
            tl.store(ratios + pairs, weight, live)
        elif values is not None:
            weight = dot * tl.load(values + pairs, live, other=0.0)
        else:
            weight = dot
        tl.store(dots + pairs, dot, live)
        term = neighbour if table is None else _load_rows(table, column, live, dtype, OUT_WIDTH, BLOCK_OUT_WIDTH)
        totals += weight[:, None] * term
        totals = _flush(out, row, live & (next_row != row), totals, OUT_WIDTH, BLOCK_OUT_WIDTH)
        row, column, pairs = next_row, next_column, pairs + 1
