"""The default encoder's fixed inputs: each node's text, seen at several distances in the graph."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from getm_scale import ops, ranks, scratch
from getm_scale.csr import Csr
from getm_scale.graph import Graph
from getm_scale.models.adjacency import unit_rows
from getm_scale.models.word_axes import cooccurrence_axes, half_whitening, principal_axes, rare_word_axes
from getm_scale.progress import stage

# The channels are X; X + (Ã ⊙ XXᵀ)X; Σ_h ÃʰX up to each of these hops; and the hops beyond the second of them alone.
HOP_MARKS = (2, 5, 16)
N_CHANNELS = len(HOP_MARKS) + 3
SVD_DOCUMENTS, SVD_ENTRIES = 200_000, 10_000_000  # whichever is reached first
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
        documents = ranks.total(counts[ranks.share(counts.n_rows)].indices.bincount(minlength=counts.n_columns))
        self.idf.copy_(((1 + counts.n_rows) / (1 + documents)).log() + 1)
        size = min(SVD_DOCUMENTS, counts.rows_holding(SVD_ENTRIES))
        rows = torch.randperm(counts.n_rows, generator=generator, device=counts.device)[:size]
        tfidf = self.tfidf(counts.take_rows(rows.sort().values[ranks.share(len(rows))]))
        directions = cooccurrence_axes(tfidf, self.basis.shape[1], generator)
        self.basis[:, : directions.shape[1]] = (directions + rare_word_axes(tfidf, self.idf, directions)) / 2

    def forward(
        self,
        graph: Graph,
        adjacency: Csr,
        fitted_rows: Tensor | None = None,
        settle: Callable[[str, Tensor], object] = lambda name, axes: None,
    ) -> tuple[Tensor, list[Tensor]]:
        """The features. Given ``fitted_rows``, first fits each channel's axes on them, and returns them unprojected.

        ``settle`` may overwrite what was just fitted.
        """
        own, unprojected = ranks.share(graph.n_nodes), []
        has_words, has_links = graph.counts.row_lengths()[own] > 0, graph.links.row_lengths()[own] > 0

        def narrow(channel: Tensor, index: int) -> Tensor:
            if fitted_rows is not None:
                unprojected.append(functional.normalize(ranks.fetch_rows(channel, fitted_rows, graph.n_nodes)))
                self._fit_projection(index, unprojected[-1])
                settle(f"centre {index}", self.centres[index])
                settle(f"projection {index}", self.projections[index])
            return scratch.park_tensor(self._narrow(channel, index, has_links if index else has_words))

        # Unlike a loop, map lets go of each channel before the next is made.
        parts = list(map(narrow, self._smoothed(graph, adjacency), itertools.count()))
        with stage("text features"):
            features = ops.new_table(parts[0], graph.n_nodes, N_CHANNELS, parts[0].shape[1])
            torch.stack(parts, 1, out=features[own])
            ranks.complete(features)
        return features, unprojected

    def tfidf(self, counts: Csr) -> Csr:
        weights = counts.values_or_ones().log1p() * self.idf.index_select(0, counts.indices)
        return unit_rows(counts.with_values(weights))

    def _narrow(self, channel: Tensor, index: int, informed: Tensor) -> Tensor:
        # Half precision is safe once a channel is centred and scaled, and the features are the largest array of a fit.
        narrowed = ops.new_table(channel, len(channel), self.projections.shape[2], dtype=torch.float16)
        scale = informed[:, None] * narrowed.shape[1] ** 0.5
        for start in range(0, len(channel), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            centred = functional.normalize(channel[rows]).sub_(self.centres[index])
            narrowed[rows] = functional.normalize(centred @ self.projections[index]).mul_(scale[rows])
        return narrowed

    def _smoothed(self, graph: Graph, adjacency: Csr) -> Iterator[Tensor]:
        """This rank's rows of each channel in turn, valid until the next is asked for."""
        own, width = ranks.share(graph.n_nodes), self.basis.shape[1]
        with stage("smoothing", total=HOP_MARKS[-1]) as bar:
            hop = self._project(graph)
            yield hop[own]
            yield ops.masked_product(adjacency[own], hop[own], hop, hop).add_(hop[own])
            self._add_node_noise(hop, graph)
            hop = ranks.own_columns(hop)
            near = ops.new_table(hop, *hop.shape).copy_(hop)
            for step in range(1, HOP_MARKS[1] + 1):
                near += (hop := ops.spmm(adjacency, hop))
                bar.update()
                if step == HOP_MARKS[0]:
                    yield ranks.columns_to_rows(near, width)
            yield (near := ranks.columns_to_rows(near, width))
            near = scratch.park_tensor(near)
            far = ops.new_table(hop, *hop.shape, zeroed=True)
            for _ in range(HOP_MARKS[1], HOP_MARKS[2]):
                far += (hop := ops.spmm(adjacency, hop))
                bar.update()
            del hop
            far = ranks.columns_to_rows(far, width)
            yield torch.add(near, far, out=ops.new_table(far, *far.shape))
            yield far

    def _project(self, graph: Graph) -> Tensor:
        """X: each document's TF-IDF in the basis, at unit length."""
        projected = ops.new_table(self.basis, graph.n_nodes, self.basis.shape[1])
        weighted_basis = self.idf[:, None] * self.basis
        for rows in ranks.chunks(graph.n_nodes, CHUNK_ROWS):
            counts = graph.counts[rows]
            sums = ops.spmm(counts.with_values(counts.values_or_ones().log1p()), weighted_basis)
            functional.normalize(sums, out=projected[rows])
        ranks.complete(projected)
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
