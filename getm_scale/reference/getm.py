"""GETM with dense N×N and N×V matrices, equation by equation.

Weights are a plain dictionary, under the names of the engine's ``state_dict``.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import linear, normalize, pad, softplus

NO_MASS = 1e-30


def normalise(links: Tensor) -> Tensor:
    """Ã of Eq. 1."""
    looped = links + torch.eye(len(links), dtype=links.dtype, device=links.device)
    scale = looped.sum(1).rsqrt()
    return scale[:, None] * looped * scale


def masked(adjacency: Tensor, hidden: Tensor) -> Tensor:
    """Ã ⊙ HHᵀ."""
    return adjacency * (hidden @ hidden.T)


class DensePaperGetm:
    """The published model. ``links`` is A (N, N) and ``counts`` is W (N, V)."""

    def __init__(self, weights: Mapping[str, Tensor], links: Tensor, counts: Tensor) -> None:
        self.weights = {name: value.detach().clone() for name, value in weights.items() if "mixture." not in name}
        self.pi, self.means, self.variances = (
            weights[f"mixture.{name}"].clone() for name in ("pi", "means", "variances")
        )
        self.pi.clamp_(min=NO_MASS)
        self.links, self.counts, self.adjacency = links, counts, normalise(links)
        self.similarity = masked(self.adjacency, normalize(counts))

    def encode(self) -> tuple[Tensor, Tensor]:
        """The means (N, P) and log variances (N,) of Eq. 16."""
        hidden = (self.similarity @ self.weights["encoder.first"]).relu()
        output = masked(self.adjacency, hidden) @ self.weights["encoder.second"]
        return output[:, :-1], output[:, -1]

    def link_logits(self, z: Tensor) -> Tensor:
        """Eqs. 7 and 9."""
        eta = z @ self.weights["graph_decoder.position.weight"].T
        norms = eta.square().sum(1)
        return self.weights["graph_decoder.tau"] - (norms[:, None] + norms - 2 * eta @ eta.T)

    def text_loss(self, z: Tensor, noise: Tensor) -> Tensor:
        """Eqs. 10 to 12."""
        beta = (self.weights["topic_decoder.alpha"] @ self.weights["topic_decoder.rho"].T).softmax(1)
        return -(self.counts * (self._linear("topic_decoder.proportions", z).softmax(1) @ beta).log()).sum()

    def divergences(self, means: Tensor, log_variances: Tensor) -> Tensor:
        """(N, K) KL(q(z_i) ‖ cluster k)."""
        width, centres, variances = means.shape[1], self.means.to(means.dtype), self.variances.to(means.dtype)
        log_ratio = log_variances[:, None] - variances.log()
        return (width * (log_ratio.exp() - log_ratio - 1) + (means[:, None] - centres).square().sum(2) / variances) / 2

    def gamma(self, means: Tensor, log_variances: Tensor) -> Tensor:
        """Eq. 21."""
        return (self.pi.log() - self.divergences(means.double(), log_variances.double())).softmax(1)

    def negative_elbo(self, gamma: Tensor, noise: tuple[Tensor, Tensor]) -> Tensor:
        """Eq. 20's terms (graph, text, mixture), from standard normal draws for z and δ."""
        means, log_variances = self.encode()
        z = means + (log_variances / 2).exp()[:, None] * noise[0]
        logits = self.link_logits(z)
        pairs = softplus(logits) - self.links * logits
        mixture = (
            gamma * self.divergences(means, log_variances) + torch.xlogy(gamma, gamma) - gamma * self.pi.log()
        ).sum()
        return torch.stack([pairs.sum() - pairs.trace(), self.text_loss(z, noise[1]), mixture.to(z.dtype)])

    def m_step(self, gamma: Tensor, means: Tensor, log_variances: Tensor) -> None:
        """Eqs. 22 to 24."""
        means, width, mass = means.double(), means.shape[1], gamma.sum(0)
        alive = mass > NO_MASS  # the others have nothing to estimate from, and stay as they are
        self.pi = (mass / len(gamma)).clamp(min=NO_MASS)
        self.means = torch.where(alive[:, None], gamma.T @ means / mass[:, None], self.means)
        spread = width * log_variances.double().exp()[:, None] + (means[:, None] - self.means).square().sum(2)
        self.variances = torch.where(alive, (gamma * spread).sum(0) / (width * mass), self.variances)

    def _linear(self, name: str, rows: Tensor) -> Tensor:
        return linear(rows, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])


class DenseDefaultGetm(DensePaperGetm):
    """Our model, where it differs. ``features`` are its fixed inputs (N, channels, width)."""

    def __init__(self, weights: Mapping[str, Tensor], links: Tensor, counts: Tensor, features: Tensor) -> None:
        super().__init__(weights, links, counts)
        self.features = features.to(links.dtype)

    def encode(self) -> tuple[Tensor, Tensor]:
        hidden = normalize(self._linear("encoder.first", self.features.flatten(1)).relu())
        output = self._linear("encoder.second.linear", torch.cat([hidden, masked(self.adjacency, hidden) @ hidden], 1))
        return 3 * normalize(output[:, :-1]), output[:, -1] - 3

    def link_logits(self, z: Tensor) -> Tensor:
        degrees = self.links.sum(1) + 0.5
        offsets = (degrees / degrees.mean()).log()
        return super().link_logits(z) + offsets[:, None] + offsets

    def text_loss(self, z: Tensor, noise: Tensor) -> Tensor:
        weights = self.weights
        prior, posterior = (weights[f"topic_residual.log_{name}_scale"].exp() for name in ("prior", "posterior"))
        shift = self._linear("topic_residual.shift", self.features[:, 0])
        theta = (self._linear("topic_decoder.proportions", z) + shift + posterior * noise).softmax(1)
        alpha = pad(weights["topic_decoder.alpha"], (0, 0, 0, 1))  # the background topic has no embedding
        beta = (alpha @ weights["topic_decoder.rho"].T + weights["topic_decoder.word_bias"]).softmax(1)
        divergence = ((posterior**2 + shift**2) / prior**2 - 1) / 2 + (prior / posterior).log()
        return divergence.sum() - (self.counts * (theta @ beta).log()).sum()
