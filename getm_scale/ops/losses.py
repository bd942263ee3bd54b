"""The losses of GETM's two decoders, without the matrices of all pairs and of all words."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from getm_scale.csr import Csr
from getm_scale.kernels.backend import Backend, PairSide
from getm_scale.ops.backends import select_backend
from getm_scale.ops.checks import (
    check_csr,
    check_indices,
    check_shape,
    check_table,
    common_dtype,
    convert,
    needs_gradient,
)
from getm_scale.ops.products import pair_dot


def latent_position_loss(
    left: Tensor,
    right: Tensor,
    left_offset: Tensor,
    right_offset: Tensor,
    *,
    edges: tuple[Tensor, Tensor, Tensor],
    partners: Tensor | None,
    partner_weight: float,
    left_ids: Tensor,
    right_ids: Tensor,
    backend: str | None = None,
) -> Tensor:
    """The Bernoulli loss of links whose logit is x_ij = left_offset_i + right_offset_j − ‖left_i − right_j‖²:

        partner_weight · Σ_i Σ_{j in partners, right_ids_j ≠ left_ids_i} softplus(x_ij) − Σ_e weights_e · x_e

    ``left`` is (B, d) and ``right`` is (C, d), each with an offset and a node id for every row. ``edges`` holds rows of
    left, rows of right and weights. ``partners`` holds rows of right, or is None for all of them; in that case half the
    work is saved on the CPU if both sides are the same tensors. The B × partners logits are never stored.
    """
    device = left.device
    rows, columns, weights = edges
    for name, table, offset, ids in (("left", left, left_offset, left_ids), ("right", right, right_offset, right_ids)):
        check_table(name, table, device, None, left.shape[-1])
        check_shape(f"{name}_offset", offset, device, len(table))
        check_shape(f"{name}_ids", ids, device, len(table))
    check_shape("the edges' weights", weights, device, len(rows))
    dtype = common_dtype(left, right, left_offset, right_offset)

    own = _as_side(left.to(dtype), left_offset, left_ids)
    same_sides = left is right and left_offset is right_offset and left_ids is right_ids
    other = own if same_sides else _as_side(right.to(dtype), right_offset, right_ids)
    dots = pair_dot(rows, columns, own.rows, other.rows, backend=backend)
    edge_logits = dots + own.bias.index_select(0, rows) + other.bias.index_select(0, columns)
    if partners is not None:
        check_indices("partners", partners, right)
        other = PairSide(*(part.index_select(0, partners) for part in other))
    with_gradients = needs_gradient(*own, *other)
    all_pairs = _SoftplusSum.apply(*own[:2], *other[:2], own, other, with_gradients, select_backend(backend, device))
    return partner_weight * all_pairs - (edge_logits * weights).sum()


def text_loss(counts: Csr, theta: Tensor, word_topics: Tensor, *, backend: str | None = None) -> Tensor:
    """−Σ counts_iv · log(θ_i · β_v) over the entries of a B×V matrix of counts.

    ``theta`` is (B, T) and ``word_topics`` is βᵀ, (V, T). A probability under 1e-30 counts as 1e-30.
    """
    check_csr("counts", counts, theta.device)
    check_table("theta", theta, theta.device, counts.n_rows)
    check_table("word_topics", word_topics, theta.device, counts.n_columns, theta.shape[1])
    dtype, kernels = common_dtype(theta, word_topics), select_backend(backend, theta.device)
    values = counts.values_or_ones().to(dtype)
    return _TextLoss.apply(values, convert(theta, dtype), convert(word_topics, dtype), counts, kernels)


def _as_side(positions: Tensor, offset: Tensor, ids: Tensor) -> PairSide:
    """−‖a − b‖² = √2a · √2b − ‖a‖² − ‖b‖², which turns all the distances into one matrix product."""
    return PairSide(positions * 2**0.5, offset - torch.linalg.vecdot(positions, positions), ids.long())


class _SoftplusSum(torch.autograd.Function):
    """The gradients come out of the same sweep as the value. The first four arguments tell autograd of the sides."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        left, right, with_gradients, kernels = arguments[4:]
        total, gradients = kernels.softplus_sum(left, right, with_gradients)
        ctx.save_for_backward(*gradients)
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(ctx.saved_tensors, ctx.needs_input_grad, strict=False)
        return *(gradient * upstream if needed else None for gradient, needed in pairs), None, None, None, None


class _TextLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, theta: Tensor, word_topics: Tensor, counts: Csr, kernels: Backend) -> Tensor:
        probabilities, ratios, row_sums = kernels.count_ratios(counts.with_values(values), theta, word_topics)
        logs = probabilities.log_()
        ctx.save_for_backward(logs if ctx.needs_input_grad[0] else None, ratios, row_sums, theta)
        ctx.counts, ctx.kernels = counts, kernels
        return -(logs * values).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        logs, ratios, row_sums, theta = ctx.saved_tensors
        scale = -upstream
        to_values = logs * scale if ctx.needs_input_grad[0] else None
        to_theta = row_sums * scale if ctx.needs_input_grad[1] else None
        to_words = None
        if ctx.needs_input_grad[2]:
            to_words = ctx.kernels.spmm_transposed(ctx.counts.with_values(ratios), theta * scale.view(1, 1))
        return to_values, to_theta, to_words, None, None
