"""Dot products of sparse rows along the entries of a pattern."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from getm_scale.csr import Csr
from getm_scale.errors import InputError
from getm_scale.kernels.backend import Backend
from getm_scale.ops.backends import select_backend
from getm_scale.ops.checks import check_csr, common_dtype, convert_values


def sparse_row_dot(pattern: Csr, left: Csr, right: Csr, *, backend: str | None = None) -> Tensor:
    """``left[i] · right[j]`` for each entry (i, j) of an R×C pattern, whose values are ignored.

    ``left`` is R×V and ``right`` is C×V, with each row's columns distinct and in order. Without values the result
    counts common columns. An entry costs at most the shorter row's length times the logarithm of the longer one's.
    """
    for name, matrix in (("pattern", pattern), ("left", left), ("right", right)):
        check_csr(name, matrix, pattern.device)
    if (left.n_rows, right.n_rows) != pattern.shape or left.n_columns != right.n_columns:
        raise InputError(f"a {pattern.shape} pattern cannot pair rows of shapes {left.shape} and {right.shape}")
    dtype, kernels = common_dtype(left.values, right.values), select_backend(backend, pattern.device)
    values = (convert_values(left, dtype), convert_values(right, dtype))
    return _SparseRowDot.apply(*values, pattern, left, right, dtype, kernels)


def _from_pairs(rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Csr:
    """A matrix with its columns in order and repeated entries summed."""
    pairs = torch.sparse_coo_tensor(torch.stack([rows, columns]), values, shape, check_invariants=False).coalesce()
    rows, columns = pairs.indices()
    indptr = torch.searchsorted(rows, torch.arange(shape[0] + 1, device=rows.device))
    return Csr(indptr, columns.int(), shape[1], pairs.values())


class _SparseRowDot(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        left_values: Tensor | None,
        right_values: Tensor | None,
        pattern: Csr,
        left: Csr,
        right: Csr,
        dtype: torch.dtype,
        kernels: Backend,
    ) -> Tensor:
        ctx.save_for_backward(left_values, right_values)
        ctx.patterns, ctx.kernels = (pattern, left, right), kernels
        return kernels.sparse_row_dot(pattern, left.with_values(left_values), right.with_values(right_values), dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        pattern, left, right = ctx.patterns
        left, right = left.with_values(ctx.saved_tensors[0]), right.with_values(ctx.saved_tensors[1])

        def gradient(own: Csr, own_rows: Tensor, other: Csr, other_rows: Tensor) -> Tensor:
            # Σ_j upstream_ij · other_jv at each entry (i, v) of own is again a dot product of sparse rows.
            weights = _from_pairs(own_rows, other_rows, upstream, (own.n_rows, other.n_rows))
            values = other.values_or_ones().to(upstream.dtype)
            transposed = _from_pairs(other.indices, other.entry_rows(), values, (other.n_columns, other.n_rows))
            return ctx.kernels.sparse_row_dot(own, weights, transposed, upstream.dtype)

        rows, columns = pattern.entry_rows(), pattern.indices
        to_left = gradient(left, rows, right, columns) if ctx.needs_input_grad[0] else None
        to_right = gradient(right, columns, left, rows) if ctx.needs_input_grad[1] else None
        return to_left, to_right, None, None, None, None, None
