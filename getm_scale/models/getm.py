"""GETM: an encoder, two decoders and a mixture, and the terms of its ELBO (Eq. 20)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from getm_scale import ops, ranks
from getm_scale.csr import Csr
from getm_scale.models.decoders import LatentPositionDecoder, Pairs, TopicDecoder, TopicResidual
from getm_scale.models.encoders import EncoderInputs, PaperEncoder, Posterior, TiedEncoder
from getm_scale.models.mixture import GaussianMixture


@dataclass(frozen=True)
class Shape:
    """The sizes of a model."""

    paper: bool
    n_nodes: int  # rows of the paper encoder's tables
    n_words: int
    n_clusters: int
    n_topics: int
    svd_width: int
    hidden: int
    latent: int  # P, and also F, the width of η
    embedding_width: int  # L


class Terms(NamedTuple):
    """The parts of the negative ELBO, summed over the seeds."""

    graph: Tensor
    text: Tensor  # with the KL divergence of the topic residual, where there is one
    mixture: Tensor


class GetmModule(nn.Module):
    sharpness: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, ours = shape, not shape.paper
        self.encoder = (
            TiedEncoder(shape.n_words, shape.svd_width, shape.hidden, shape.latent)
            if ours
            else PaperEncoder(shape.n_nodes, shape.hidden, shape.latent)
        )
        self.graph_decoder = LatentPositionDecoder(shape.latent, shape.latent, degree_corrected=ours)
        self.topic_decoder = TopicDecoder(
            shape.latent, shape.n_topics, shape.n_words, shape.embedding_width, background=ours
        )
        self.topic_residual = TopicResidual(shape.svd_width // 2, shape.n_topics + 1) if ours else None
        self.mixture = GaussianMixture(shape.n_clusters, shape.latent)
        self.register_buffer("sharpness", torch.ones(()))  # the power of γ that gives a node's confidence

    def draw_noise(self, n_nodes: int, n_seeds: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Standard normal draws for z of the encoded nodes, and for δ of the seeds."""
        like = self.graph_decoder.tau
        sizes = (n_nodes, self.shape.latent), (n_seeds, self.topic_decoder.proportions.out_features)
        for_z, for_delta = (
            torch.randn(size, generator=generator, dtype=like.dtype, device=generator.device).to(like.device)
            for size in sizes
        )
        return for_z, for_delta

    def forward(
        self,
        inputs: EncoderInputs,
        posterior: Posterior,
        pairs: Pairs,
        counts: Csr,
        gamma: Tensor,
        noise: tuple[Tensor, Tensor],
        held_beta: Tensor | None = None,
    ) -> Terms:
        """One-draw estimates of the seeds' terms. ``posterior`` is of ``pairs.nodes``; counts and γ are the seeds'."""
        means, log_variances = posterior
        z = torch.addcmul(means, (log_variances / 2).exp()[:, None], noise[0])
        delta, text = self.topic_decoder.proportions(z[pairs.seeds]), z.new_zeros(())
        if self.topic_residual:
            residual, text = self.topic_residual(self._own_text(inputs, pairs.nodes[pairs.seeds]), noise[1])
            delta = delta + residual
        return Terms(
            self.graph_decoder(z, pairs),
            text + self.topic_decoder(delta, counts, held_beta),
            self.mixture.divergence(means[pairs.seeds], log_variances[pairs.seeds], gamma.to(z.dtype)),
        )

    def encode_all(self, inputs: EncoderInputs) -> Posterior:
        n_nodes, like = inputs.adjacency.n_rows, self.graph_decoder.tau
        posterior = Posterior(ops.new_table(like, n_nodes, self.shape.latent), like.new_empty(n_nodes))
        self.encoder.encode_all(inputs, posterior)
        return posterior

    @torch.no_grad()
    def delta(self, inputs: EncoderInputs, means: Tensor) -> Tensor:
        """The posterior mean of every node's topic logits, the background's last."""
        delta = self.topic_decoder.proportions(means)
        if self.topic_residual:
            for rows in ranks.chunks(len(means), self.mixture.chunk_rows):
                delta[rows] += self.topic_residual.shift(self._own_text(inputs, rows))
            ranks.complete(delta)
        return delta

    def _own_text(self, inputs: EncoderInputs, nodes: Tensor | slice) -> Tensor:
        assert inputs.features is not None
        return inputs.features[:, 0][nodes].to(self.graph_decoder.tau.dtype)
