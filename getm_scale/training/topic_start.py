"""Starting the topic decoder from a non-negative factorisation of TF-IDF."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from getm_scale import ops
from getm_scale.csr import Csr
from getm_scale.models.decoders import TopicDecoder, TopicResidual
from getm_scale.training.kmeans import kmeans

SAMPLED_DOCUMENTS, SAMPLED_ENTRIES = 20_000, 4_000_000  # whichever is reached first
FACTORISATION_SWEEPS = 20
TOP_WORDS = 10
SHARED_WORDS_OF_DUPLICATES, COSINE_OF_DUPLICATES = 5, 0.8
EM_ROUNDS = 5
WORD_FLOOR, TOPIC_FLOOR = 0.02, 0.01  # no word of a topic, and no topic of a document, starts at zero
ALPHA_LENGTH = 5.0  # balances α against ρ, so that Adam's equal steps move β about equally through each


def factorise(tfidf: Csr, text_features: Tensor, n_topics: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """TF-IDF ≈ documents (n, T) times words (V, T)ᵀ, by alternating least squares from a k-means partition."""
    groups = kmeans(functional.normalize(text_features[:, : 2 * n_topics + 2]), n_topics, generator, restarts=2)
    # Held as (T, n) and (T, V), since the updates go topic by topic.
    documents = functional.one_hot(groups, n_topics).T.float().contiguous()
    words = documents.new_zeros(n_topics, tfidf.n_columns)
    for _ in range(FACTORISATION_SWEEPS):
        _improve(words, documents, ops.spmm_transposed(tfidf, documents.T))
        _improve(documents, words, ops.spmm(tfidf, words.T))
    return documents.T, words.T


def _improve(factor: Tensor, other: Tensor, products: Tensor) -> None:
    gram = other @ other.T
    scale = gram.diagonal().clamp(min=1e-12)[:, None]
    for row, weights, target in zip(factor, gram / scale, (products.T / scale).contiguous(), strict=True):
        row.add_(torch.addmv(target, factor.T, weights, alpha=-1)).clamp_(min=0)


def count_distinct(tfidf: Csr, documents: Tensor, words: Tensor) -> int:
    """How many topics differ from every heavier one, both in their top words and in what their documents are like."""
    mass = documents.sum(0) * words.sum(0)
    top = words.topk(min(TOP_WORDS, len(words)), dim=0)
    heads = torch.zeros_like(words).scatter_(0, top.indices, (top.values > 0).float())
    # How each topic's documents differ from the mean document.
    profiles = ops.spmm_transposed(tfidf, functional.normalize(documents, p=1, dim=0) - 1 / len(documents))
    profiles = functional.normalize(profiles, dim=0)
    alike = (heads.T @ heads >= SHARED_WORDS_OF_DUPLICATES) | (profiles.T @ profiles > COSINE_OF_DUPLICATES)
    kept: list[int] = []
    for topic in mass.argsort(descending=True, stable=True).tolist():
        if not kept or (mass[topic] > 0 and not alike[topic, kept].any()):
            kept.append(topic)
    return len(kept)


def topic_probabilities(counts: Csr, documents: Tensor, words: Tensor, background: bool) -> tuple[Tensor, Tensor]:
    """θ and βᵀ from the factors. The background topic, and θ, are fitted by a few rounds of EM."""
    overall = ops.spmm_transposed(counts, documents.new_ones(counts.n_rows, 1)) + 0.1
    overall /= overall.sum()
    theta = functional.normalize(documents * words.sum(0) + 1e-6, p=1)
    beta = functional.normalize(functional.normalize(words, p=1, dim=0) + WORD_FLOOR * overall, p=1, dim=0)
    if background:
        theta = torch.cat([theta + TOPIC_FLOOR, torch.ones_like(theta[:, :1])], 1)
        beta = torch.cat([beta, overall], 1)
    for _ in range(EM_ROUNDS):
        ratios = counts.with_values(counts.values_or_ones() / ops.sddmm(counts, theta, beta))
        if background:
            expected = beta[:, -1] * ops.spmm_transposed(ratios, theta[:, -1:])[:, 0] + 0.1
        theta = functional.normalize(theta * ops.spmm(ratios, beta) + 0.1, p=1)
        if background:
            beta[:, -1] = expected / expected.sum()
    return theta, beta


@torch.no_grad()
def start_topics(decoder: TopicDecoder, beta: Tensor, word_vectors: Tensor | None) -> None:
    """Set α and ρ so that softmax(αᵀρ) is the given βᵀ (V, topics), or as near to it as the word vectors allow."""
    n_topics, logits = len(decoder.alpha), beta.log()
    if decoder.word_bias is not None:
        decoder.word_bias.copy_(logits[:, -1])
        logits = logits[:, :-1] - logits[:, -1:]
    if word_vectors is None:
        decoder.rho[:, :n_topics] = logits / ALPHA_LENGTH
        decoder.alpha.copy_(ALPHA_LENGTH * torch.eye(*decoder.alpha.shape))
        return
    decoder.rho.copy_(word_vectors / word_vectors.norm(dim=1).mean())
    decoder.alpha.zero_()
    optimizer = torch.optim.LBFGS([decoder.alpha], max_iter=40, line_search_fn="strong_wolfe")

    def cross_entropy() -> Tensor:
        loss = -torch.xlogy(beta.T, decoder.beta().clamp(min=1e-30)).sum()
        (decoder.alpha.grad,) = torch.autograd.grad(loss, decoder.alpha)
        return loss

    optimizer.step(cross_entropy)
    decoder.alpha.grad = None


@torch.no_grad()
def start_proportions(decoder: TopicDecoder, residual: TopicResidual, theta: Tensor, text_features: Tensor) -> None:
    """Ridge regression of log θ on the documents' features."""
    targets = theta.log()
    targets -= targets.mean(1, keepdim=True)
    decoder.proportions.weight.zero_()
    decoder.proportions.bias.copy_(targets.mean(0))
    gram = text_features.T @ text_features + 10 * torch.eye(text_features.shape[1], device=theta.device)
    residual.shift.weight.copy_(torch.linalg.solve(gram, text_features.T @ (targets - targets.mean(0))).T)
    residual.shift.bias.zero_()
