"""The operations of vGraph. Dense work on edges goes a chunk at a time, so no array has edges × width entries."""

import math
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from getm_scale.csr import Csr
from getm_scale.kernels import numba_communities, torch_communities
from getm_scale.ops.backends import select_backend
from getm_scale.ops.products import spmm
from getm_scale.ops.sparse_rows import sparse_row_dot
from getm_scale.ops.tables import new_table

# A chunk's arrays fit a CPU's cache, or are large enough to keep a GPU busy.
CHUNK_ELEMENTS = {"cpu": 1 << 19, "accelerator": 1 << 25}
LOG_FLOOR = -60.0  # smaller probabilities would lead to subnormal numbers, on which a CPU is slow


def level_sizes(branching: Sequence[int]) -> list[int]:
    """The number of communities at each level of a tree."""
    return [math.prod(branching[: level + 1]) for level in range(len(branching))]


def tree_log_softmax(logits: Tensor, branching: Sequence[int]) -> Tensor:
    """Log probabilities (leaves, n) of the paths down a tree that takes a softmax among siblings at every step.

    ``logits`` is (tree nodes, n), level after level with siblings side by side. One level is a plain log-softmax.
    """
    first, *deeper = logits.split(level_sizes(branching)) if len(branching) > 1 else [logits]
    paths = first.log_softmax(0)
    for level, children in zip(deeper, branching[1:], strict=True):
        paths = (paths[:, None] + level.unflatten(0, (-1, children)).log_softmax(1)).flatten(0, 1)
    return paths


def edge_elbo(ends: Tensor, nodes: Tensor, communities: Tensor, table: Tensor, branching: Sequence[int]) -> Tensor:
    """Σ_(w,c) Σ_z q(z|w,c) (table[w,z] + table[c,z] − 2 log q(z|w,c)) over the rows (w, c) of ``ends``.

    q has the logits (nodes[w] ⊙ nodes[c]) communitiesᵀ. With table[n,z] = log p(z|n) + log p(n|z), this is vGraph's
    ELBO for both directions of each edge, which share one q. ``ends`` is (E, 2) int32 and is trusted to name nodes.
    """
    return _EdgeElbo.apply(nodes, communities, table, ends, branching, torch.is_grad_enabled())


@torch.no_grad()
def edge_communities(
    ends: Tensor, nodes: Tensor, communities: Tensor, branching: Sequence[int]
) -> tuple[Tensor, Tensor, Tensor]:
    """The likeliest leaf of each edge (E,), q summed over the edges of each node (N, leaves), and q's total entropy."""
    mass, entropy = _zeros(nodes, len(nodes), math.prod(branching)), nodes.new_zeros(())
    likeliest = []
    for chunk, rows in _gather_ends(ends, nodes, len(communities)):
        log_q = tree_log_softmax(communities @ (rows[0] * rows[1]).T, branching)
        q = log_q.clamp_(min=LOG_FLOOR).exp()
        entropy -= log_q.mul_(q).sum()
        q = q.T.contiguous()
        likeliest.append(q.argmax(1).int())
        for end in chunk:
            _kernels(nodes.device).add_rows(mass, end, q)
    return torch.cat(likeliest), mass, entropy


def jaccard_overlap(links: Csr) -> Tensor:
    """|N(w) ∩ N(c)| / |N(w) ∪ N(c)| for each entry (w, c). A link to a hub costs a search, not a scan of its row."""
    links = links.with_values(None)
    common, degrees = sparse_row_dot(links, links, links), links.row_lengths().float()
    return common / (degrees[links.entry_rows()] + degrees[links.indices] - common)


def best_moves(links: Csr, groups: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """For each node, the move to another group that is best for modularity: that group, and the gain.

    ``groups`` is int32, and ``shares`` holds each group's part of the sum of degrees. A gain is in
    links: were the node to move alone, modularity would rise by the gain over the number of links.
    """
    return _kernels(links.device).best_moves(links, groups, shares)


def _kernels(device: torch.device) -> ModuleType:
    on_numba = device.type == "cpu" and select_backend(None, device) is select_backend("numba", device)
    return numba_communities if on_numba else torch_communities


def _zeros(like: Tensor, *shape: int) -> Tensor:
    return new_table(like, *shape, zeroed=True)


def _gather_ends(ends: Tensor, nodes: Tensor, n_communities: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Chunks of edges as (2, n), each with the rows of its ends as (2, n, d)."""
    elements = CHUNK_ELEMENTS["cpu" if nodes.is_cpu else "accelerator"]
    for pairs in ends.split(max(1, elements // (n_communities + nodes.shape[1]))):
        chunk = pairs.T.contiguous()
        yield chunk, nodes.index_select(0, chunk.flatten()).unflatten(0, chunk.shape)


class _EdgeElbo(torch.autograd.Function):
    """The gradients come out of the same sweep as the value, so no chunk is kept or computed twice."""

    @staticmethod
    def forward(
        ctx: Any,
        nodes: Tensor,
        communities: Tensor,
        table: Tensor,
        ends: Tensor,
        branching: Sequence[int],
        with_gradients: bool,
    ) -> Tensor:
        add_rows, table, total = _kernels(nodes.device).add_rows, table.contiguous(), nodes.new_zeros(())
        gradients = [_zeros(tensor, *tensor.shape) for tensor in (nodes, communities, table) if with_gradients]
        for chunk, rows in _gather_ends(ends, nodes, len(communities)):
            products = rows[0] * rows[1]
            # Communities run down and edges across, so that a softmax over a few communities still fills SIMD lanes.
            logits = (communities @ products.T).requires_grad_(with_gradients)
            with torch.enable_grad():
                log_q = tree_log_softmax(logits, branching)
            q = log_q.clamp(min=LOG_FLOOR).exp_()
            two_a_row = torch.arange(0, chunk.numel() + 1, 2, device=chunk.device)
            both_ends = spmm(Csr(two_a_row, chunk.T.flatten(), len(table)), table)
            terms = log_q.mul(-2).add_(both_ends.T).mul_(q)
            total += terms.sum()
            if with_gradients:
                # The gradient to log q is terms − 2q, and the second part vanishes because q sums to 1.
                (to_logits,) = torch.autograd.grad(log_q, logits, terms)
                to_nodes, to_communities, to_table = gradients
                to_communities.addmm_(to_logits, products)
                add_rows(to_nodes, chunk.flip(0).flatten(), rows.mul_(to_logits.T @ communities).flatten(0, 1))
                q = q.T.contiguous()
                for end in chunk:
                    add_rows(to_table, end, q)
        ctx.save_for_backward(*gradients)
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        scaled = (torch.mul(saved, upstream, out=_zeros(saved, *saved.shape)) for saved in ctx.saved_tensors)
        return *scaled, None, None, None
