"""The default encoder's fixed inputs: each node's text, seen at several distances in the graph."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from getm_scale import ops
from getm_scale.csr import Csr
from getm_scale.graph import Graph
from getm_scale.models.adjacency import unit_rows
from getm_scale.models.word_axes import cooccurrence_axes, half_whitening, principal_axes, rare_word_axes
from getm_scale.progress import stage

# The channels are X; X + (Ã ⊙ XXᵀ)X; Σ_h ÃʰX up to each of these hops; and the hops beyond the second of them alone.
HOP_MARKS = (2, 5, 16)
N_CHANNELS = len(HOP_MARKS) + 3
SVD_DOCUMENTS = 200_000
CHUNK_ROWS = 1 << 13


def svd_width(n_nodes: int) -> int:
    """Narrower on a large graph, where smoothing is most of the cost."""
    return 128 if n_nodes <= 250_000 else 64


class TextChannels(nn.Module):
    """Maps a graph to (N, channels, width / 2) features. Nothing here is learned by gradient, or grows with N.

    A channel that has nothing to say about a node, for want of words or of links, is zero.
    """

    idf: Tensor
    basis: Tensor
    centres: Tensor
    projections: Tensor

    def __init__(self, n_words: int, width: int) -> None:
        super().__init__()
        self.register_buffer("idf", torch.zeros(n_words))
        self.register_buffer("basis", torch.zeros(n_words, width))  # 0 past the text's rank
        self.register_buffer("centres", torch.zeros(N_CHANNELS, width))
        self.register_buffer("projections", torch.zeros(N_CHANNELS, width, width // 2))

    def fit_basis(self, counts: Csr, generator: torch.Generator) -> None:
        if not counts.n_entries:
            return
        documents = counts.indices.bincount(minlength=counts.n_columns)
        self.idf.copy_(((1 + counts.n_rows) / (1 + documents)).log() + 1)
        rows = torch.randperm(counts.n_rows, generator=generator, device=counts.device)[:SVD_DOCUMENTS]
        tfidf = self.tfidf(counts.take_rows(rows.sort().values))
        directions = cooccurrence_axes(tfidf, self.basis.shape[1], generator)
        self.basis[:, : directions.shape[1]] = (directions + rare_word_axes(tfidf, self.idf, directions)) / 2

    def forward(self, graph: Graph, adjacency: Csr, fitted_rows: Tensor | None = None) -> tuple[Tensor, list[Tensor]]:
        """The features. Given ``fitted_rows``, first fits each channel's axes on them, and returns them unprojected."""
        # Half precision is safe once a channel is centred and scaled, and this is the largest array of a fit.
        shape = (graph.n_nodes, N_CHANNELS, self.projections.shape[2])
        features = torch.empty(shape, dtype=torch.float16, device=adjacency.device)
        has_words, has_links = graph.counts.row_lengths() > 0, graph.links.row_lengths() > 0
        unprojected = []
        for index, channel in enumerate(self._smoothed(graph, adjacency)):
            if fitted_rows is not None:
                unprojected.append(functional.normalize(channel[fitted_rows]))
                self._fit_projection(index, unprojected[-1])
            scale = (has_links if index else has_words)[:, None] * shape[2] ** 0.5
            for start in range(0, graph.n_nodes, CHUNK_ROWS):
                rows = slice(start, start + CHUNK_ROWS)
                centred = functional.normalize(channel[rows]).sub_(self.centres[index])
                features[rows, index] = functional.normalize(centred @ self.projections[index]).mul_(scale[rows])
        return features, unprojected

    def tfidf(self, counts: Csr) -> Csr:
        weights = counts.values_or_ones().log1p() * self.idf.index_select(0, counts.indices)
        return unit_rows(counts.with_values(weights))

    def _smoothed(self, graph: Graph, adjacency: Csr) -> Iterator[Tensor]:
        """Each channel in turn, valid until the next is asked for."""
        with stage("smoothing", total=HOP_MARKS[-1]) as bar:
            hop = self._project(graph)
            yield hop
            yield ops.masked_product(adjacency, hop, hop, hop).add_(hop)
            self._add_node_noise(hop, graph)
            near = hop.clone()
            for step in range(1, HOP_MARKS[1] + 1):
                near += (hop := ops.spmm(adjacency, hop))
                bar.update()
                if step in HOP_MARKS:
                    yield near
            far = torch.zeros_like(near)
            for _ in range(HOP_MARKS[1], HOP_MARKS[2]):
                far += (hop := ops.spmm(adjacency, hop))
                bar.update()
            yield near.add_(far)
            yield far

    def _project(self, graph: Graph) -> Tensor:
        """X: each document's TF-IDF in the basis, at unit length."""
        projected = self.basis.new_empty(graph.n_nodes, self.basis.shape[1])
        weighted_basis = self.idf[:, None] * self.basis
        for start in range(0, graph.n_nodes, CHUNK_ROWS):
            counts = graph.counts.row_range(start, start + CHUNK_ROWS)
            rows = ops.spmm(counts.with_values(counts.values_or_ones().log1p()), weighted_basis)
            functional.normalize(rows, out=projected[start : start + CHUNK_ROWS])
        return projected

    def _add_node_noise(self, projected: Tensor, graph: Graph) -> None:
        """Fill the columns that a poor text leaves empty with signs hashed from the ids.

        Smoothing draws the graph's communities out of any vectors that differ between nodes.
        """
        (empty,) = (~self.basis.any(0)).nonzero(as_tuple=True)
        if 8 * (projected.shape[1] - len(empty)) <= projected.shape[1]:
            hashes = pd.util.hash_array(graph.ids.to_numpy(zero_copy_only=False), categorize=False).view("int64")
            hashes = torch.from_numpy(hashes).to(projected.device)
            for bit, column in enumerate(empty[-64:]):
                projected[:, column] = ((hashes >> bit & 1) - 0.5) / 8

    def _fit_projection(self, index: int, rows: Tensor) -> None:
        self.centres[index] = rows.mean(0)
        variances, axes = principal_axes(rows - self.centres[index])
        self.projections[index] = (axes * half_whitening(variances))[:, : self.projections.shape[2]]
