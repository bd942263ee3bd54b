"""The nodes, links and neighbourhoods that one step of GETM works on."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from getm_scale.csr import Csr
from getm_scale.models.decoders import Pairs
from getm_scale.models.encoders import EncoderInputs, Posterior
from getm_scale.samplers.neighbours import Block
from getm_scale.samplers.pairs import sample_edges, sample_partners


@dataclass(frozen=True, eq=False)
class Batch:
    """All that a step reads, other than the module."""

    inputs: EncoderInputs
    blocks: list[Block]
    pairs: Pairs
    # The rest has a row for each seed.
    counts: Csr
    start: Tensor  # cluster in the starting partition
    previous: Posterior  # at the last M-step
    evidence: Tensor | None  # logits of the clusters, from the seed's words and links


def relative_degrees(links: Csr, dtype: torch.dtype = torch.float32) -> Tensor:
    """Degrees over their mean, kept above zero so that they have a logarithm."""
    degrees = links.row_lengths().to(dtype) + 0.5
    return degrees / degrees.mean()


def all_pairs(links: Csr, degrees: Tensor) -> Pairs:
    """The whole graph loss, exactly."""
    edges = links.entry_rows(), links.indices, degrees.new_ones(links.n_entries)
    return Pairs(torch.arange(links.n_rows, device=links.device), degrees, slice(None), edges, None, 1.0)


def sampled_pairs(
    links: Csr, degrees: Tensor, seeds: Tensor, links_per_seed: int, n_partners: int, generator: torch.Generator
) -> Pairs:
    """An unbiased estimate of the seeds' share of the graph loss."""
    rows, neighbours, weights = sample_edges(links, seeds, links_per_seed, generator)
    partners, partner_weight = sample_partners(links.n_rows, n_partners, generator)
    nodes, places = torch.cat([seeds, neighbours, partners]).unique(return_inverse=True)
    seeds, neighbours, partners = places.split([len(seeds), len(neighbours), n_partners])
    return Pairs(nodes, degrees[nodes], seeds, (rows, neighbours, weights.to(degrees.dtype)), partners, partner_weight)


class FeatureDropout:
    """Drops, at one rate, single features and whole channels of (n, channels, width) features.

    Drawing a number for every feature would cost more than the layer, so masks are windows on one long sequence.
    """

    def __init__(self, rate: float, generator: torch.Generator) -> None:
        self.rate, self.generator = rate, generator
        kept = torch.rand(1 << 16, generator=generator, device=generator.device) >= rate
        self.sequence = kept / (1 - rate) ** 2

    def __call__(self, features: Tensor) -> Tensor:
        n_rows, n_channels, width = features.shape
        # Window 0 is all zeros, and stands for a dropped channel.
        windows = torch.cat([self.sequence.new_zeros(width), self.sequence]).to(features.device).unfold(0, width, 1)
        draws = torch.rand(n_rows * n_channels, generator=self.generator, device=self.generator.device)
        starts = ((draws - self.rate) / (1 - self.rate) * (len(windows) - width - 1)).long() + width
        masks = windows.index_select(0, (starts * (draws >= self.rate)).to(features.device))
        return masks.view_as(features).to(features.dtype).mul_(features)
