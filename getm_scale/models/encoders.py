"""The two DS-GCN encoders, which give each node's posterior q(z) = N(mean, σ²I) (Eq. 16)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from getm_scale import ops, ranks
from getm_scale.csr import Csr
from getm_scale.models.features import N_CHANNELS, TextChannels
from getm_scale.models.layers import DSGCNLayer
from getm_scale.samplers.neighbours import Block

RADIUS = 3.0
LOG_VARIANCE_OFFSET = -3.0  # σ² starts small, so that early samples of z are not all noise
START_NOISE = 0.1  # what is kept of the paper encoder's random weights
CHUNK_ROWS = 1 << 13


class Posterior(NamedTuple):
    means: Tensor  # (n, P)
    log_variances: Tensor  # (n,)


@dataclass(frozen=True, eq=False)
class EncoderInputs:
    """What is computed once for a graph."""

    adjacency: Csr  # Ã
    features: Tensor | None = None  # (N, channels, width), for the tied encoder
    similarity: Csr | None = None  # Ã ⊙ W̃W̃ᵀ, for the paper's


class TiedEncoder(nn.Module):
    """The default: a dense layer on smoothed text, a learned masked product, and means on a sphere."""

    n_layers = 1  # that need sampled neighbours

    def __init__(self, n_words: int, svd_width: int, hidden: int, latent: int) -> None:
        super().__init__()
        self.channels = TextChannels(n_words, svd_width)
        self.first = nn.Linear(N_CHANNELS * (svd_width // 2), hidden)
        self.second = DSGCNLayer(hidden, latent + 1)

    def forward(
        self, inputs: EncoderInputs, blocks: Sequence[Block] = (), corrupt: Callable[[Tensor], Tensor] | None = None
    ) -> Posterior:
        """The seeds of the blocks, or all nodes. ``corrupt`` is applied to the features, for dropout."""
        assert inputs.features is not None
        features = inputs.features.index_select(0, blocks[0].nodes) if blocks else inputs.features
        hidden = self._hidden(features, corrupt)
        return self._posterior(self.second.propagate(blocks[0].adjacency if blocks else inputs.adjacency, hidden))

    @torch.no_grad()
    def encode_all(self, inputs: EncoderInputs, out: Posterior, spare: Tensor | None = None) -> Tensor:
        """Every node without sampling, in chunks that stay in the cache. The ranks share out the rows.

        Returns the hidden layer. Passing that back as ``spare`` saves the next pass from faulting in new pages.
        """
        assert inputs.features is not None
        chunks = _chunks(inputs.adjacency)
        hidden = ops.new_table(out.means, len(out.means), self.first.out_features) if spare is None else spare
        for rows in chunks:
            hidden[rows] = self._hidden(inputs.features[rows])
        ranks.complete(hidden)
        for rows in chunks:
            adjacency = inputs.adjacency[rows]
            out.means[rows], out.log_variances[rows] = self._posterior(
                self.second.propagate(adjacency, hidden, rows.start)
            )
        ranks.complete(*out)
        return hidden

    def _hidden(self, features: Tensor, corrupt: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        features = features.to(self.first.weight.dtype)
        return functional.normalize(self.first((corrupt(features) if corrupt else features).flatten(1)).relu_())

    def _posterior(self, output: Tensor) -> Posterior:
        return Posterior(RADIUS * functional.normalize(output[:, :-1]), output[:, -1] + LOG_VARIANCE_OFFSET)


class PaperEncoder(nn.Module):
    """Eq. 18 as published: each layer's weights are a table with a row for every node."""

    n_layers = 2

    def __init__(self, n_nodes: int, hidden: int, latent: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.empty(n_nodes, hidden).normal_(std=hidden**-0.5))
        self.second = nn.Parameter(torch.empty(n_nodes, latent + 1).normal_(std=latent**-0.5))  # means, then log σ²

    @torch.no_grad()
    def start_from(self, inputs: EncoderInputs, clusters: Tensor, centres: Tensor) -> None:
        """Give each node's rows its cluster's code and centre, scaled so that hidden rows have about unit length."""
        assert inputs.similarity is not None
        ones = self.first.new_ones(len(clusters), 1)
        reach = ops.spmm(inputs.similarity, ones).mean().clamp(min=1e-6)
        codes = self.first[torch.arange(len(centres)) % len(self.first)].clone()
        for rows in _chunks(inputs.adjacency):
            self.first[rows].mul_(START_NOISE).add_(codes[clusters[rows]]).mul_(2**0.5 / reach)
            self.second[rows].mul_(START_NOISE)
            self.second[rows, :-1] += centres[clusters[rows]]
        self.second[:, -1] += LOG_VARIANCE_OFFSET

    def forward(self, inputs: EncoderInputs, blocks: Sequence[Block] = (), corrupt: None = None) -> Posterior:
        """The seeds of the blocks, with gradients to the touched rows only; or all nodes."""
        assert inputs.similarity is not None
        similarity, adjacency = inputs.similarity, inputs.adjacency
        first: Tensor = self.first
        second: Tensor = self.second
        if blocks:
            near, far = blocks
            similarity = far.adjacency.with_values(similarity.values_or_ones()[far.entries] * far.scale)
            adjacency = near.adjacency
            first = functional.embedding(far.nodes, self.first, sparse=True)
            second = functional.embedding(near.nodes, self.second, sparse=True)
        hidden = ops.spmm(similarity, first).relu()
        output = ops.masked_product(adjacency, hidden[: adjacency.n_rows] if blocks else hidden, hidden, second)
        return Posterior(output[:, :-1], output[:, -1])

    @torch.no_grad()
    def encode_all(self, inputs: EncoderInputs, out: Posterior, spare: Tensor | None = None) -> None:
        assert inputs.similarity is not None
        hidden = ops.spmm(inputs.similarity, self.first).relu_()
        for rows in _chunks(inputs.adjacency):
            output = ops.masked_product(inputs.adjacency[rows], hidden[rows], hidden, self.second)
            out.means[rows], out.log_variances[rows] = output[:, :-1], output[:, -1]


def _chunks(adjacency: Csr) -> list[slice]:
    size = CHUNK_ROWS if adjacency.device.type == "cpu" else 32 * CHUNK_ROWS
    return ranks.chunks(adjacency.n_rows, size)
