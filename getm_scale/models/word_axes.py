"""Finding a few directions in which a corpus, or any table, varies most.

Each rank passes its own documents.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from getm_scale import ops, ranks
from getm_scale.csr import Csr

POWER_ITERATIONS = 4
RELIABLE = 0.5  # an axis that owes less than this share of its variance to co-occurrence is mostly noise, and is shrunk
SPARE_DIRECTIONS = 16
DIAGONAL_REMOVED = 0.9
RARE_WORD_SHRINKAGE = 10  # documents


def cooccurrence_axes(tfidf: Csr, most: int, generator: torch.Generator) -> Tensor:
    """(V, at most ``most``) leading eigenvectors of TF-IDFᵀ TF-IDF, by randomised subspace iteration.

    This is an SVD with most of that matrix's diagonal removed. The diagonal is each word's own noise, through which
    the commonest words would take an axis each. A little stays, so that one-word documents still have axes.
    """
    ones = torch.ones(tfidf.n_rows, 1, device=tfidf.device)
    diagonal = _sum_by_word(tfidf.with_values(tfidf.values_or_ones().square()), ones)

    def multiply(vectors: Tensor) -> Tensor:
        return _sum_by_word(tfidf, ops.spmm(tfidf, vectors)).addcmul_(diagonal, vectors, value=-DIAGONAL_REMOVED)

    subspace = torch.randn(tfidf.n_columns, most + SPARE_DIRECTIONS, generator=generator, device=tfidf.device)
    for _ in range(POWER_ITERATIONS):
        subspace = torch.linalg.qr(multiply(subspace)).Q.contiguous()
    energies, axes = _descending_eigenpairs(subspace.T @ multiply(subspace))
    axes = subspace @ axes[:, :most]
    shared = energies[:most].abs()
    axes, shared = axes[:, shared > 1e-6 * shared[0]], shared[shared > 1e-6 * shared[0]]
    reliability = shared / (shared + DIAGONAL_REMOVED * (diagonal * axes.square()).sum(0))
    return axes * (reliability / RELIABLE).clamp(max=1).square()


def rare_word_axes(tfidf: Csr, idf: Tensor, axes: Tensor) -> Tensor:
    """The same axes with each word placed at the mean of its documents, and with the same spread of documents.

    In an eigenvector a word's weight grows with its frequency, though a rare word tells just as much.
    """
    projected, present = ops.spmm(tfidf, axes), tfidf.with_values(None)
    documents = _sum_by_word(present, projected.new_ones(len(projected), 1))
    means = _sum_by_word(present, functional.normalize(projected)) / (documents + RARE_WORD_SHRINKAGE)
    means /= idf[:, None]
    again = ops.spmm(tfidf, means)
    gram = ranks.total((again.T @ again).double())
    spread = ranks.total(projected.norm(dim=0).double().square()).sqrt().float()
    factor = torch.linalg.cholesky(gram + 1e-5 * gram.diagonal().max() * torch.eye(len(gram), device=gram.device))
    return torch.linalg.solve_triangular(factor.T.float(), means, upper=True, left=False) * spread


def principal_axes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The mean square along each principal axis, largest first, and the axes as columns."""
    squares, axes = _descending_eigenpairs(rows.T @ rows / len(rows))
    return squares.clamp(min=0), axes


def half_whitening(variances: Tensor) -> Tensor:
    """Gains that make weak directions visible, without making noise the equal of signal."""
    return (variances + 1e-6 * variances[0] + 1e-12) ** -0.25


def _sum_by_word(documents: Csr, rows: Tensor) -> Tensor:
    return ranks.total(ops.spmm_transposed(documents, rows))


def _descending_eigenpairs(symmetric: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(symmetric.double())
    return values.flip(0).to(symmetric.dtype), vectors.flip(1).to(symmetric.dtype)
