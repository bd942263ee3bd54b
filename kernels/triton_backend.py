"""The CUDA back end: allocates outputs and launches the Triton kernels, without ever waiting for the device."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from getm_scale.csr import Csr
from getm_scale.kernels.backend import PROBABILITY_FLOOR, PairSide, sum_dtype
from getm_scale.kernels.triton_all_pairs import softplus_sum_kernel
from getm_scale.kernels.triton_edges import entry_rows_kernel, masked_product_kernel, pair_dot_kernel, pair_sum_kernel
from getm_scale.kernels.triton_intersect import sparse_row_dot_kernel

# 16 numbers for each thread of four warps: four 128-bit loads in flight, and few enough registers to keep many warps.
_TILE_ELEMENTS = 2048
_RUN = 16
_ALL_PAIRS_PROGRAMS = 512  # a few for each multiprocessor of a large GPU


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Run a kernel on the device of its first argument. Outputs are contiguous already, and inputs are made so."""
    if all(grid):
        contiguous = (item.contiguous() if isinstance(item, Tensor) else item for item in arguments)
        with torch.cuda.device_of(arguments[0]):
            kernel[grid](*contiguous, **constants, enable_fp_fusion=True)


def _tile(width: int, sum_width: int = 0) -> dict[str, int]:
    """A kernel that also keeps sums ``sum_width`` wide takes fewer lines."""
    lines = _TILE_ELEMENTS // next_power_of_2(max(width + sum_width, 16))
    return {"WIDTH": width, "BLOCK_WIDTH": next_power_of_2(width), "BLOCK": max(1, lines)}


def _entry_rows(pattern: Csr) -> Tensor:
    rows, block = torch.empty_like(pattern.indices, memory_format=torch.contiguous_format), 512
    sizes = (pattern.n_rows, pattern.n_entries, pattern.n_rows.bit_length())
    launch(entry_rows_kernel, (cdiv(pattern.n_entries, block),), pattern.indptr, rows, *sizes, BLOCK=block)
    return rows


def sddmm(pattern: Csr, left: Tensor, right: Tensor) -> Tensor:
    return pair_dot(_entry_rows(pattern), pattern.indices, left, right)


def pair_dot(rows: Tensor, columns: Tensor, left: Tensor, right: Tensor) -> Tensor:
    out, tile = left.new_empty(len(rows), dtype=sum_dtype(left)), _tile(left.shape[1])
    launch(pair_dot_kernel, (cdiv(len(rows), tile["BLOCK"]),), rows, columns, left, right, out, len(rows), **tile)
    return out


def pair_sum(
    rows: Tensor,
    columns: Tensor,
    weights: Tensor | None,
    dense: Tensor,
    n_rows: int,
    plus: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    out, tile = dense.new_zeros(n_rows, dense.shape[1], dtype=sum_dtype(dense)), _tile(dense.shape[1])
    arguments = (rows, columns, weights, dense, *(plus or (None, None)), out, len(rows))
    launch(pair_sum_kernel, (cdiv(len(rows), tile["BLOCK"] * _RUN),), *arguments, **tile, RUN=_RUN)
    return out


def spmm(matrix: Csr, dense: Tensor) -> Tensor:
    return pair_sum(_entry_rows(matrix), matrix.indices, matrix.values, dense, matrix.n_rows)


def spmm_transposed(matrix: Csr, dense: Tensor, plus: tuple[Tensor, Tensor] | None = None) -> Tensor:
    return pair_sum(matrix.indices, _entry_rows(matrix), matrix.values, dense, matrix.n_columns, plus)


def masked_product(
    matrix: Csr, left: Tensor, right: Tensor, table: Tensor, ratios: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    width = table.shape[1]
    out = table.new_zeros(matrix.n_rows, width, dtype=sum_dtype(table))
    dots, tile = out.new_empty(matrix.n_entries), _tile(left.shape[1], width)
    inputs = (_entry_rows(matrix), matrix.indices, matrix.values, left, right, None if table is right else table)
    constants = {"FLOOR": PROBABILITY_FLOOR, "OUT_WIDTH": width, "BLOCK_OUT_WIDTH": next_power_of_2(width), "RUN": _RUN}
    grid = (cdiv(matrix.n_entries, tile["BLOCK"] * _RUN),)
    launch(masked_product_kernel, grid, *inputs, out, dots, ratios, matrix.n_entries, **tile, **constants)
    return out, dots


def count_ratios(counts: Csr, theta: Tensor, word_topics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    ratios = theta.new_empty(counts.n_entries, dtype=sum_dtype(theta))
    row_sums, probabilities = masked_product(counts, theta, word_topics, word_topics, ratios)
    return probabilities, ratios, row_sums


def sparse_row_dot(pattern: Csr, left: Csr, right: Csr, dtype: torch.dtype) -> Tensor:
    out, block = torch.empty(pattern.n_entries, dtype=dtype, device=pattern.device), 16
    sides = (left.indptr, left.indices, left.values, right.indptr, right.indices, right.values)
    arguments = (_entry_rows(pattern), pattern.indices, *sides, out, pattern.n_entries)
    launch(sparse_row_dot_kernel, (cdiv(pattern.n_entries, block),), *arguments, BLOCK=block, LANES=32)
    return out


def softplus_sum(left: PairSide, right: PairSide, with_gradients: bool) -> tuple[Tensor, list[Tensor]]:
    total, to_left = _sweep(left, right, with_gradients)
    to_right = _sweep(right, left, True)[1] if with_gradients and left is not right else to_left
    return total, [*to_left, *to_right]


def _sweep(left: PairSide, right: PairSide, with_gradients: bool) -> tuple[Tensor, list[Tensor]]:
    """The loss, and its gradients to the left side's rows and biases."""
    (n_left, width), n_right = left.rows.shape, len(right.rows)
    single = left.rows.dtype == torch.float32
    block, block_right, slab = 32, 32, min(max(16, next_power_of_2(width)), 128 if single else 64)
    n_blocks = cdiv(n_left, block)
    n_shares = min(cdiv(n_right, 4 * block_right), cdiv(_ALL_PAIRS_PROGRAMS, max(1, n_blocks)))
    losses = left.rows.new_empty(n_shares, n_left)
    gradients = [losses.new_empty(n_shares, n_left, width), torch.empty_like(losses)] if with_gradients else []
    launch(
        softplus_sum_kernel,
        (n_blocks, n_shares, cdiv(width, slab) if with_gradients else 1),
        *(*left, *right, losses, *(gradients or (None, None)), n_left, n_right),
        WIDTH=width,
        SLAB=slab,
        BLOCK=block,
        BLOCK_RIGHT=block_right,
        PRECISION="tf32x3" if single else "ieee",  # three tensor-core products, with about float32's accuracy
        num_warps=8,  # with four, the accumulators spill
    )
    return losses.sum(), [shares.sum(0) for shares in gradients]
