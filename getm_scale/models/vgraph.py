"""vGraph (Sun et al., 2019): a node w draws a community z from p(z|w), and then a neighbour c from p(c|z)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from getm_scale import ops, ranks
from getm_scale.ops.communities import edge_communities, edge_elbo, level_sizes, tree_log_softmax

START_LOG_ODDS = 4.0  # of a node's own community against all its siblings together


class VGraphModel(nn.Module):
    """Communities form a tree with ``branching[level]`` children to a parent. The flat model has one level."""

    def __init__(self, n_nodes: int, branching: Sequence[int], width: int) -> None:
        super().__init__()
        self.branching = tuple(branching)
        self.nodes = nn.Parameter(torch.empty(n_nodes, width))  # φ, in p(z|w) and q(z|w,c)
        self.contexts = nn.Parameter(torch.empty(n_nodes, width))  # ϕ, in p(c|z)
        self.context_bias = nn.Parameter(torch.empty(n_nodes))
        self.communities = nn.Parameter(torch.empty(sum(level_sizes(branching)), width))  # ψ, level after level

    @torch.no_grad()
    def start_from(self, paths: Tensor, degrees: Tensor, generator: torch.Generator) -> None:
        """Set weights under which node n favours community ``paths[n, level]`` at each level.

        Every ψ sums to 0 and φ = 1 + x for a small x. Then the logits of q, (φ_w ⊙ φ_c)·ψ ≈ x_w·ψ + x_c·ψ, are the sum
        of the logits of p(z|w) and p(z|c), which is the form that the true posterior has.
        """
        n_communities, width = self.communities.shape
        codes = torch.randn(width, n_communities, generator=generator, device=generator.device)
        codes -= codes.mean(0)
        if n_communities < width:
            codes = torch.linalg.qr(codes).Q
        self.communities.copy_(nn.functional.normalize(codes.T) * math.sqrt(width))
        self.contexts.zero_()
        for level, embeddings in enumerate(self.communities.split(level_sizes(self.branching))):
            logit = START_LOG_ODDS + math.log(self.branching[level])
            self.contexts.add_(embeddings[paths[:, level]], alpha=logit / width)
        torch.add(self.contexts, 1, out=self.nodes)
        self.context_bias.copy_(degrees.clamp(min=1e-6).log())

    def leaf_embeddings(self) -> Tensor:
        """(leaves, d): the sum of ψ along each path, so that siblings share what their parent has learned."""
        leaves, *deeper = self.communities.split(level_sizes(self.branching))
        for level, children in zip(deeper, self.branching[1:], strict=True):
            leaves = leaves.repeat_interleave(children, 0) + level
        return leaves

    def log_prior(self) -> Tensor:
        """log p(z|w), as (leaves, N)."""
        return tree_log_softmax(self.communities @ self.nodes.T, self.branching)

    def log_neighbours(self) -> Tensor:
        """log p(c|z), as (leaves, N). One table serves every edge, which is why z need not be sampled."""
        return torch.addmm(self.context_bias, self.leaf_embeddings(), self.contexts.T).log_softmax(1)

    def forward(self, ends: Tensor, smoothing: Tensor | None = None) -> Tensor:
        """The mean loss over both directions of the edges ``ends`` (E, 2): −ELBO + smoothing · ‖p(z|w) − p(z|c)‖².

        ``smoothing`` holds λ α for each edge.
        """
        log_prior = self.log_prior()
        table = (log_prior + self.log_neighbours()).T
        loss = -edge_elbo(ends, self.nodes, self.communities, table, self.branching) / 2
        if smoothing is not None:
            prior = log_prior.exp()
            squares, rows = prior.square().sum(0), prior.T.contiguous()
            first, second = ends.T.contiguous()
            products = ops.pair_dot(first, second, rows, rows)
            loss = loss + smoothing @ (squares.index_select(0, first) + squares.index_select(0, second) - 2 * products)
        return loss / len(ends)

    @torch.no_grad()
    def assign(self, ends: Tensor) -> tuple[Tensor, Tensor, float]:
        """Each edge's likeliest leaf, each node's q summed over its edges (N, leaves), and the ELBO of a mean edge."""
        own, leaves = ranks.share(len(ends)), ends.new_empty(len(ends))
        leaves[own], mass, entropy = edge_communities(ends[own], self.nodes, self.communities, self.branching)
        ranks.complete(leaves)
        mass, entropy = ranks.total(mass), ranks.total(entropy)
        expected = (self.log_prior() + self.log_neighbours()).mul_(mass.T).sum()
        return leaves, mass, float(expected / 2 + entropy) / max(len(ends), 1)
