"""The decoders, which explain the links (Eqs. 7 to 9) and the words (Eqs. 10 to 12) from the joint embedding z."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from getm_scale import ops
from getm_scale.csr import Csr


@dataclass(frozen=True, eq=False)
class Pairs:
    """The terms of the graph loss that belong to some seeds. Rows count within ``nodes``."""

    nodes: Tensor  # global id of each encoded node
    degrees: Tensor  # of each encoded node, over the graph's mean degree
    seeds: Tensor | slice  # rows
    edges: tuple[Tensor, Tensor, Tensor]  # position among the seeds, row of the neighbour, weight
    partners: Tensor | None  # rows that stand for all nodes; None where they are all there
    partner_weight: float


class LatentPositionDecoder(nn.Module):
    """P(link) = sigmoid(τ − ‖ηᵢ − ηⱼ‖²), with log dᵢ + log dⱼ added to the logit if ``degree_corrected``."""

    def __init__(self, latent: int, width: int, degree_corrected: bool) -> None:
        super().__init__()
        self.position = nn.Linear(latent, width, bias=False)  # a bias would cancel in every distance
        self.tau = nn.Parameter(torch.zeros(()))
        self.degree_corrected = degree_corrected

    def offsets(self, degrees: Tensor) -> Tensor:
        """Each node's share of the logit."""
        return self.tau / 2 + (degrees.log() if self.degree_corrected else torch.zeros_like(degrees))

    def forward(self, z: Tensor, pairs: Pairs) -> Tensor:
        """Minus the log-likelihood of the seeds' rows of the adjacency matrix."""
        eta, offsets = self.position(z), self.offsets(pairs.degrees)
        everyone = isinstance(pairs.seeds, slice)  # passing the same tensors halves the work
        return ops.latent_position_loss(
            eta if everyone else eta[pairs.seeds],
            eta,
            offsets if everyone else offsets[pairs.seeds],
            offsets,
            edges=pairs.edges,
            partners=pairs.partners,
            partner_weight=pairs.partner_weight,
            left_ids=pairs.nodes if everyone else pairs.nodes[pairs.seeds],
            right_ids=pairs.nodes,
        )


class TopicDecoder(nn.Module):
    """P(word) = θᵀβ, with θ = softmax(δ), δ linear in z, and β = softmax(αᵀρ).

    With ``background``, every topic's logits get a bias for each word, and one more topic, the last, has that bias
    alone. It takes the words that all documents share, which would otherwise head every topic.
    """

    def __init__(self, latent: int, n_topics: int, n_words: int, embedding_width: int, background: bool) -> None:
        super().__init__()
        self.proportions = nn.Linear(latent, n_topics + background)
        self.rho = nn.Parameter(torch.empty(n_words, embedding_width).normal_(std=embedding_width**-0.5))
        self.alpha = nn.Parameter(torch.empty(n_topics, embedding_width).normal_(std=0.1))
        self.word_bias = nn.Parameter(torch.zeros(n_words)) if background else None

    def beta(self) -> Tensor:
        """(topics, V) word probabilities."""
        if self.word_bias is None:
            return (self.alpha @ self.rho.T).softmax(1)
        return torch.addmm(self.word_bias, functional.pad(self.alpha, (0, 0, 0, 1)), self.rho.T).softmax(1)

    def forward(self, delta: Tensor, counts: Csr, held_beta: Tensor | None = None) -> Tensor:
        """Minus the log-likelihood of the documents. With a ``held_beta``, nothing costs time for every word."""
        if not counts.n_columns:
            return 0 * delta.sum()
        return ops.text_loss(counts, delta.softmax(1), (self.beta() if held_beta is None else held_beta).T)


class TopicResidual(nn.Module):
    """Lets a document's topics depart from what its z predicts, at a price in the ELBO.

    The prior is δ ~ N(h(z), s²I) instead of δ = h(z), and the posterior N(h(z) + r(text), t²I).
    """

    def __init__(self, n_features: int, width: int) -> None:
        super().__init__()
        self.shift = nn.Linear(n_features, width)
        self.log_prior_scale = nn.Parameter(torch.tensor(0.5))
        self.log_posterior_scale = nn.Parameter(torch.tensor(-0.5))

    def forward(self, text_features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A draw of δ − h(z), and the KL divergence of posterior from prior."""
        shift, log_ratio = self.shift(text_features), self.log_posterior_scale - self.log_prior_scale
        divergence = shift.square().sum() / (2 * (2 * self.log_prior_scale).exp())
        divergence = divergence + shift.numel() * (((2 * log_ratio).exp() - 1) / 2 - log_ratio)
        return shift + self.log_posterior_scale.exp() * noise, divergence
