# Triton reads annotations as the types of its own language, and mypy cannot follow them.
# ruff: noqa: ANN001, ANN201, ANN202
# mypy: ignore-errors
"""The Triton kernel for Σ softplus(logit) over all pairs, whose logits never leave the registers.

One launch gives the loss and the left side's gradients. The right side's come from a second launch with the sides
swapped: computing the logits again is the price of needing no atomics.
"""

import triton
import triton.language as tl

from getm_scale.kernels.triton_edges import block_positions


@triton.jit
def _load_slab(table, rows, live, first_column, WIDTH: tl.constexpr, SLAB: tl.constexpr):
    columns = first_column + tl.arange(0, SLAB)[None, :]
    return tl.load(table + rows[:, None] * WIDTH + columns, live[:, None] & (columns < WIDTH), other=0.0)


@triton.jit
def softplus_sum_kernel(
    left,
    left_bias,
    left_ids,
    right,
    right_bias,
    right_ids,
    losses,  # (shares, n_left)
    to_left,  # (shares, n_left, WIDTH), or None
    to_left_bias,  # (shares, n_left), or None
    n_left,
    n_right,
    WIDTH: tl.constexpr,
    SLAB: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCK_RIGHT: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """The grid is (blocks of left rows, shares of the right rows, slabs of the gradient's columns)."""
    dtype: tl.constexpr = left.dtype.element_ty
    rows, share, first_column = block_positions(BLOCK), tl.program_id(1).to(tl.int64), tl.program_id(2) * SLAB
    live = rows < n_left
    bias, ids = tl.load(left_bias + rows, live, other=0.0), tl.load(left_ids + rows, live, other=0)
    loss, slope_sum, gradient = tl.zeros([BLOCK], dtype), tl.zeros([BLOCK], dtype), tl.zeros([BLOCK, SLAB], dtype)

    start = share * BLOCK_RIGHT
    while start < n_right:
        others = start + tl.arange(0, BLOCK_RIGHT)
        others_live = others < n_right
        logits = bias[:, None] + tl.load(right_bias + others, others_live, other=0.0)[None, :]
        for column in range(0, WIDTH, 16):
            own = _load_slab(left, rows, live, column, WIDTH, 16)
            other = _load_slab(right, others, others_live, column, WIDTH, 16)
            logits = tl.dot(own, tl.trans(other), logits, input_precision=PRECISION, out_dtype=dtype)
        counted = others_live[None, :] & (ids[:, None] != tl.load(right_ids + others, others_live, other=0)[None, :])

        decay = tl.exp(-tl.abs(logits))
        # log(1 + e), corrected for the rounding of 1 + e: most pairs have a tiny e.
        rounded = 1 + decay
        softplus = tl.maximum(logits, 0.0) + tl.log(rounded) + (decay - (rounded - 1)) / rounded
        loss += tl.sum(tl.where(counted, softplus, 0.0), axis=1)
        if to_left is not None:
            slopes = tl.where(counted, tl.where(logits > 0, 1.0, decay) / rounded, 0.0)
            slope_sum += tl.sum(slopes, axis=1)
            slab = _load_slab(right, others, others_live, first_column, WIDTH, SLAB)
            gradient = tl.dot(slopes, slab, gradient, input_precision=PRECISION, out_dtype=dtype)
        start += tl.num_programs(1) * BLOCK_RIGHT

    places = share * n_left + rows
    if first_column == 0:
        tl.store(losses + places, loss, live)
        if to_left is not None:
            tl.store(to_left_bias + places, slope_sum, live)
    if to_left is not None:
        columns = first_column + tl.arange(0, SLAB)[None, :]
        tl.store(to_left + places[:, None] * WIDTH + columns, gradient, live[:, None] & (columns < WIDTH))
