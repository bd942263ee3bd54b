"""The Gaussian mixture over joint embeddings, and its closed-form updates (Proposition 1)."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from getm_scale import ranks

CHUNK_ELEMENTS = 1 << 18
SMALLEST_VARIANCE = 1e-12
SMALLEST_MASS = 1e-30  # below this a cluster has no mean or variance to estimate, and keeps those it has


class GaussianMixture(nn.Module):
    """K spherical Gaussians in P dimensions, in float64. They are buffers: no gradient ever moves them.

    Nodes are given by their posteriors N(mean, σ²I), as ``means`` (n, P) and ``log_variances`` (n,).
    """

    pi: Tensor
    means: Tensor
    variances: Tensor

    def __init__(self, n_clusters: int, width: int) -> None:
        super().__init__()
        self.register_buffer("pi", torch.full((n_clusters,), 1 / n_clusters, dtype=torch.float64))
        self.register_buffer("means", torch.zeros(n_clusters, width, dtype=torch.float64))
        self.register_buffer("variances", torch.ones(n_clusters, dtype=torch.float64))

    def logits(self, means: Tensor, log_variances: Tensor) -> Tensor:
        """(n, K) log π_k − KL(node ‖ cluster k). The KL has the factor P on σᵢ²/σₖ² that Eq. 21 lacks."""
        width, precision = means.shape[1], 1 / self.variances
        per_cluster = self.pi.clamp(min=SMALLEST_MASS).log()
        per_cluster -= (width * (self.variances.log() - 1) + self.means.square().sum(1) * precision) / 2
        # Everything that depends on both node and cluster is one matrix product.
        nodes = torch.column_stack([means, _second_moments(means, log_variances), log_variances])
        clusters = torch.column_stack([self.means * precision[:, None], -precision / 2, 0 * precision + width / 2])
        return torch.addmm(per_cluster.to(means.dtype), nodes, clusters.T.to(means.dtype))

    def posterior(self, means: Tensor, log_variances: Tensor) -> Tensor:
        """γ of Eq. 21, in float64 and through logarithms, since exp(−KL) underflows."""
        return self.logits(means.double(), log_variances.double()).softmax(1)

    def divergence(self, means: Tensor, log_variances: Tensor, gamma: Tensor) -> Tensor:
        """Minus the last two terms of Eq. 20, summed over the nodes."""
        return (torch.xlogy(gamma, gamma) - gamma * self.logits(means, log_variances)).sum()

    def m_step(self, means: Tensor, log_variances: Tensor, held: Tensor | None = None) -> None:
        """Eqs. 21 to 24, from all the nodes given. With ``held`` clusters, γ is their indicator instead of Eq. 21."""
        n_clusters, width = self.means.shape
        sums = self.means.new_zeros(n_clusters, width + 2)
        for rows in ranks.chunks(len(means), self.chunk_rows):
            mean, log_variance = means[rows].double(), log_variances[rows].double()
            gamma = self.posterior(mean, log_variance) if held is None else functional.one_hot(held[rows], n_clusters)
            moments = torch.column_stack([mean, _second_moments(mean, log_variance), torch.ones_like(log_variance)])
            sums.addmm_(gamma.double().T, moments)
        mass = ranks.total(sums)[:, -1]
        alive = mass > SMALLEST_MASS
        self.pi.copy_(mass / len(means))
        self.means.copy_(torch.where(alive[:, None], sums[:, :width] / mass[:, None], self.means))
        spread = (sums[:, width] / mass - self.means.square().sum(1)) / width
        self.variances.copy_(torch.where(alive, spread.clamp(min=SMALLEST_VARIANCE), self.variances))

    def assign(self, means: Tensor, log_variances: Tensor, sharpness: float = 1) -> tuple[Tensor, Tensor]:
        """Each node's likeliest cluster, and its probability once γ is raised to ``sharpness`` and renormalised."""
        clusters, confidence = torch.empty_like(log_variances, dtype=torch.int64), torch.empty_like(log_variances)
        for rows in ranks.chunks(len(means), self.chunk_rows):
            logits = self.logits(means[rows].double(), log_variances[rows].double())
            best, clusters[rows] = logits.max(1)
            confidence[rows] = 1 / logits.sub_(best[:, None]).mul_(sharpness).float().clamp_(min=-80).exp_().sum(1)
        ranks.complete(clusters, confidence)
        return clusters, confidence

    def split(self, full: int, empty: int, members: Tensor) -> None:
        """Reseed cluster ``empty`` by cutting cluster ``full`` in two across the main axis of its members' means."""
        centre = members.double().mean(0)
        centred = members.double() - centre
        squares, axes = torch.linalg.eigh(centred.T @ centred / len(members))
        step = axes[:, -1] * (squares[-1].clamp(min=0) * 2 / math.pi).sqrt()  # the mean of half a Gaussian
        self.means[full], self.means[empty] = centre + step, centre - step
        self.variances[empty] = self.variances[full]
        self.pi[[full, empty]] = (self.pi[full] + self.pi[empty]) / 2

    @property
    def chunk_rows(self) -> int:
        """How many nodes to take at a time, so that their (n, K) tables stay in the cache."""
        return max(256, CHUNK_ELEMENTS // max(self.means.shape))


def _second_moments(means: Tensor, log_variances: Tensor) -> Tensor:
    """E‖z‖² under each node's posterior."""
    return means.square().sum(1) + means.shape[1] * log_variances.exp()
