"""Products of a sparse pattern with dense tables."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from getm_scale.csr import Csr
from getm_scale.kernels.backend import Backend
from getm_scale.ops.backends import select_backend
from getm_scale.ops.checks import (
    check_csr,
    check_indices,
    check_table,
    common_dtype,
    convert,
    convert_values,
    needs_gradient,
)

Gradients = tuple[Tensor | None, ...]

# Kernels hold whole rows in registers, so wider tables go through them in slabs of this many columns.
MAX_WIDTH = 1024


def sddmm(pattern: Csr, left: Tensor, right: Tensor, *, backend: str | None = None) -> Tensor:
    """``left[i] · right[j]`` for each entry (i, j) of an R×C pattern, whose values are ignored.

    ``left`` is (R, d) and ``right`` is (C, d). Returns (entries,).
    """
    _check_factors("pattern", pattern, left, right)
    if left.shape[1] > MAX_WIDTH:
        return _sum_over_slabs(partial(sddmm, pattern, backend=backend), left, right)
    dtype, kernels = common_dtype(left, right), select_backend(backend, left.device)
    left, right = convert(left, dtype), convert(right, dtype)
    if not needs_gradient(left, right):  # on a small graph, autograd's bookkeeping is a good part of the time
        return kernels.sddmm(pattern, left, right)
    return _Sddmm.apply(left, right, pattern, kernels)


def pair_dot(rows: Tensor, columns: Tensor, left: Tensor, right: Tensor, *, backend: str | None = None) -> Tensor:
    """``left[rows[e]] · right[columns[e]]`` for each pair e. Returns (pairs,)."""
    check_table("left", left, left.device, None)
    check_table("right", right, left.device, None, left.shape[1])
    check_indices("rows", rows, left)
    check_indices("columns", columns, right, len(rows))
    if left.shape[1] > MAX_WIDTH:
        return _sum_over_slabs(partial(pair_dot, rows, columns, backend=backend), left, right)
    dtype, kernels = common_dtype(left, right), select_backend(backend, left.device)
    return _PairDot.apply(convert(left, dtype), convert(right, dtype), rows, columns, kernels)


def spmm(matrix: Csr, dense: Tensor, *, backend: str | None = None) -> Tensor:
    """``matrix @ dense`` for an R×C matrix and a (C, d) table. Returns (R, d)."""
    return _multiply(matrix, dense, False, backend)


def spmm_transposed(matrix: Csr, dense: Tensor, *, backend: str | None = None) -> Tensor:
    """``matrix.T @ dense`` for an R×C matrix and an (R, d) table, without building the transpose. Returns (C, d)."""
    return _multiply(matrix, dense, True, backend)


def masked_product(adjacency: Csr, left: Tensor, right: Tensor, table: Tensor, *, backend: str | None = None) -> Tensor:
    """``(adjacency ⊙ left rightᵀ) @ table`` in one pass, which gathers only once if ``table is right``.

    The adjacency is R×C, ``left`` (R, k), ``right`` (C, k) and ``table`` (C, d). Returns (R, d).
    """
    _check_factors("adjacency", adjacency, left, right)
    check_table("table", table, left.device, adjacency.n_columns)
    if max(left.shape[1], table.shape[1]) > MAX_WIDTH:
        weights = adjacency.values_or_ones() * sddmm(adjacency, left, right, backend=backend)
        return spmm(adjacency.with_values(weights), table, backend=backend)
    dtype, kernels = common_dtype(adjacency.values, left, right, table), select_backend(backend, left.device)
    tables = (convert(left, dtype), convert(right, dtype), None if table is right else convert(table, dtype))
    return _MaskedProduct.apply(convert_values(adjacency, dtype), *tables, adjacency, kernels)


def _check_factors(name: str, pattern: Csr, left: Tensor, right: Tensor) -> None:
    check_csr(name, pattern, left.device)
    check_table("left", left, left.device, pattern.n_rows)
    check_table("right", right, left.device, pattern.n_columns, left.shape[1])


def _sum_over_slabs(dots: Callable[[Tensor, Tensor], Tensor], left: Tensor, right: Tensor) -> Tensor:
    return reduce(torch.add, map(dots, left.split(MAX_WIDTH, 1), right.split(MAX_WIDTH, 1)))


def _multiply(matrix: Csr, dense: Tensor, transposed: bool, backend: str | None) -> Tensor:
    check_csr("matrix", matrix, dense.device)
    check_table("dense", dense, dense.device, matrix.n_rows if transposed else matrix.n_columns)
    if dense.shape[1] > MAX_WIDTH:
        return torch.cat([_multiply(matrix, slab, transposed, backend) for slab in dense.split(MAX_WIDTH, 1)], 1)
    dtype, kernels = common_dtype(matrix.values, dense), select_backend(backend, dense.device)
    values, dense = convert_values(matrix, dtype), convert(dense, dtype)
    if values is matrix.values and not needs_gradient(values, dense):
        return (kernels.spmm_transposed if transposed else kernels.spmm)(matrix, dense)
    return _Spmm.apply(values, dense, matrix, transposed, kernels)


class _Sddmm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, pattern: Csr, kernels: Backend) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.pattern, ctx.kernels = pattern, kernels
        return kernels.sddmm(pattern, left, right)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        left, right = ctx.saved_tensors
        matrix = ctx.pattern.with_values(upstream.contiguous())
        to_left = ctx.kernels.spmm(matrix, right) if ctx.needs_input_grad[0] else None
        to_right = ctx.kernels.spmm_transposed(matrix, left) if ctx.needs_input_grad[1] else None
        return to_left, to_right, None, None


class _PairDot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, rows: Tensor, columns: Tensor, kernels: Backend) -> Tensor:
        ctx.save_for_backward(left, right, rows, columns)
        ctx.kernels = kernels
        return kernels.pair_dot(rows, columns, left, right)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        left, right, rows, columns = ctx.saved_tensors
        to_left = ctx.kernels.pair_sum(rows, columns, upstream, right, len(left)) if ctx.needs_input_grad[0] else None
        to_right = ctx.kernels.pair_sum(columns, rows, upstream, left, len(right)) if ctx.needs_input_grad[1] else None
        return to_left, to_right, None, None, None


class _Spmm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor | None, dense: Tensor, pattern: Csr, transposed: bool, kernels: Backend
    ) -> Tensor:
        ctx.save_for_backward(values, dense if ctx.needs_input_grad[0] else None)
        ctx.pattern, ctx.transposed, ctx.kernels = pattern, transposed, kernels
        return (kernels.spmm_transposed if transposed else kernels.spmm)(pattern.with_values(values), dense)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        values, dense = ctx.saved_tensors
        matrix, kernels, upstream = ctx.pattern.with_values(values), ctx.kernels, upstream.contiguous()
        to_values = to_dense = None
        if ctx.needs_input_grad[0]:
            to_values = kernels.sddmm(matrix, *((dense, upstream) if ctx.transposed else (upstream, dense)))
        if ctx.needs_input_grad[1]:
            to_dense = (kernels.spmm if ctx.transposed else kernels.spmm_transposed)(matrix, upstream)
        return to_values, to_dense, None, None, None


class _MaskedProduct(torch.autograd.Function):
    """``table`` is None where ``right`` serves as both."""

    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor | None,
        left: Tensor,
        right: Tensor,
        table: Tensor | None,
        pattern: Csr,
        kernels: Backend,
    ) -> Tensor:
        out, dots = kernels.masked_product(pattern.with_values(values), left, right, right if table is None else table)
        ctx.save_for_backward(values, left, right, table, dots)
        ctx.pattern, ctx.kernels = pattern, kernels
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        values, left, right, table, dots = ctx.saved_tensors
        needs_values, needs_left, needs_right, needs_table = ctx.needs_input_grad[:4]
        matrix, kernels, upstream = ctx.pattern.with_values(values), ctx.kernels, upstream.contiguous()
        gathered = right if table is None else table
        to_values = to_left = to_right = to_table = None

        def weighted(per_entry: Tensor) -> Tensor:
            return per_entry if values is None else per_entry * values

        # The gradient to left is itself a masked product, (A ⊙ upstream tableᵀ) right.
        if needs_left:
            to_left, upstream_dots = kernels.masked_product(matrix, upstream, gathered, right)
        elif needs_values or needs_right:
            upstream_dots = kernels.sddmm(matrix, upstream, gathered)
        if needs_values:
            to_values = dots * upstream_dots
        if needs_right:
            as_table = (weighted(dots), upstream) if table is None else None
            to_right = kernels.spmm_transposed(matrix.with_values(weighted(upstream_dots)), left, as_table)
        if needs_table:
            to_table = kernels.spmm_transposed(matrix.with_values(weighted(dots)), upstream)
        return to_values, to_left, to_right, to_table, None, None
