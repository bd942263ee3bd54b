"""Hiding some links and words from a fit, and scoring how well the fit predicts them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from torch import Tensor

from getm_scale import ops
from getm_scale.csr import Csr
from getm_scale.graph import Graph

LINK_SHARE, WORD_SHARE = 0.1, 0.2


@dataclass(frozen=True, eq=False)
class Split:
    training: Graph
    links: np.ndarray  # (m, 2) hidden pairs, gone from the training graph in both directions
    non_links: np.ndarray  # (about m, 2) random pairs that the whole graph does not link
    words: Csr  # hidden counts

    @classmethod
    def draw(cls, graph: Graph, seed: int) -> Split:
        """A word is hidden from a document with all its repeats, which would otherwise give it away."""
        rng, everything = np.random.default_rng(seed), graph.links.to_scipy()
        upper = scipy.sparse.triu(everything, format="coo")
        hidden = rng.random(upper.nnz) < LINK_SHARE
        kept = scipy.sparse.coo_array((upper.data[~hidden], (upper.row[~hidden], upper.col[~hidden])), upper.shape)
        pairs = rng.integers(graph.n_nodes, size=(2 * hidden.sum() + 1, 2))
        non_links = pairs[(pairs[:, 0] != pairs[:, 1]) & (everything[pairs[:, 0], pairs[:, 1]] == 0)][: hidden.sum()]

        counts = graph.counts.to_scipy()
        hidden_words = counts.copy()
        hidden_words.data *= rng.random(counts.nnz) < WORD_SHARE
        hidden_words.eliminate_zeros()
        training = replace(
            graph, links=Csr.from_scipy(kept + kept.T).with_values(None), counts=Csr.from_scipy(counts - hidden_words)
        )
        return cls(training, np.column_stack(upper.coords)[hidden], non_links, Csr.from_scipy(hidden_words))

    def link_auc(self, positions: np.ndarray, offsets: np.ndarray) -> float | None:
        """The chance that a hidden link outscores a non-link, by offsetᵢ + offsetⱼ − ‖positionᵢ − positionⱼ‖²."""
        if not len(self.links) or not len(self.non_links):
            return None
        linked, unlinked = (
            offsets[pairs].sum(1) - np.square(positions[pairs[:, 0]] - positions[pairs[:, 1]]).sum(1)
            for pairs in (self.links, self.non_links)
        )
        unlinked.sort()
        beaten = (unlinked.searchsorted(linked, "left") + unlinked.searchsorted(linked, "right")) / 2  # ties count half
        return float(beaten.mean() / len(unlinked))

    def perplexity(self, theta: Tensor, beta: Tensor) -> float | None:
        """Of the hidden words, under topic shares (N, T) and topics (T, V)."""
        if not self.words.n_entries:
            return None
        return float((ops.text_loss(self.words, theta, beta.T) / self.words.values_or_ones().sum()).exp())
