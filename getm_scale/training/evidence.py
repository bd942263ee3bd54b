"""What the words and the links say about a partition, under the simplest models that have clusters.

Words follow one multinomial for each cluster, over their presence in a document. Links follow a degree-corrected block
model. Every count leaves the node or link in question out, so that a cluster gets no credit for memorising.
"""

from __future__ import annotations

import torch
from torch import Tensor

from getm_scale import ops, ranks
from getm_scale.csr import Csr
from getm_scale.ops.tallies import tally_by_cluster
from getm_scale.tallies import shared_tally

WORD_PRIOR = 0.5  # added to the uses of a word in a cluster, both seen and expected, so that rare words say little
LINK_PRIOR = 1.0  # pseudo-counts a cluster, spread by the clusters' degrees
TEXT_WEIGHT, LINK_WEIGHT = 2.0, 1.5


class WordEvidence:
    """Log-odds of a word in each cluster, against the corpus as a whole."""

    def __init__(self, counts: Csr, clusters: Tensor, n_clusters: int, shared: bool = False) -> None:
        tally = shared_tally if shared else tally_by_cluster
        self.uses = tally(counts.with_values(None), clusters, n_clusters)  # (K, V)
        overall, totals = self.uses.sum(0), self.uses.sum(1, keepdim=True)
        total = totals.sum().clamp(min=1)
        # Makes each cluster's word probabilities sum to 1.
        scale = ((self.uses + WORD_PRIOR) / (totals * overall / total + WORD_PRIOR)) @ (overall / total)
        self.scale, self.totals = torch.where(scale > 0, scale, 1)[:, None], totals
        self.share = (overall - 1).clamp(min=0) / total  # of a node's word, in everyone else's documents
        others = (totals - counts.n_entries / counts.n_rows).clamp(min=0)
        self.inside = self._odds((self.uses - 1).clamp_(min=0), others)  # for a node of the cluster itself

    def outside(self) -> Tensor:
        return self._odds(self.uses, self.totals)

    def total(self) -> Tensor:
        return (self.uses * self.inside).sum()

    def _odds(self, uses: Tensor, totals: Tensor) -> Tensor:
        return (uses + WORD_PRIOR).div_((totals * self.share).add_(WORD_PRIOR).mul_(self.scale)).log_()


def link_odds(between: Tensor, left_out: float = 0) -> Tensor:
    """Log-odds of a link between two clusters, against their degrees alone, from (K, K) counts of directed links."""
    degrees = between.sum(1) + 1e-3
    shares = degrees / degrees.sum()
    return (
        ((between - left_out).clamp(min=0) + LINK_PRIOR * shares) / ((degrees[:, None] + LINK_PRIOR) * shares)
    ).log()


def count_between(sources: Tensor, targets: Tensor, n_clusters: int) -> Tensor:
    """Symmetric (K, K) counts of links, from the clusters at their two ends."""
    between = (sources * n_clusters + targets).bincount(minlength=n_clusters**2).view(n_clusters, n_clusters)
    return (between + between.T).float()


class NodeEvidence:
    """The posterior over a node's cluster, given its own words and everyone else's clusters."""

    def __init__(self, links: Csr, counts: Csr, clusters: Tensor, n_clusters: int) -> None:
        self.links, self.clusters = links, clusters
        words = WordEvidence(counts, clusters, n_clusters, shared=True)
        outside = words.outside()
        self.word_odds, self.own_correction = outside.T.contiguous(), words.inside - outside
        own = ranks.share(links.n_rows)
        rows = links[own]
        ends = torch.index_select(clusters.int(), 0, rows.indices, out=ops.new_table(rows.indices, rows.n_entries))
        between = ranks.total(tally_by_cluster(Csr(rows.indptr, ends, n_clusters), clusters[own], n_clusters))
        self.link_odds = link_odds(between).T.contiguous()
        self.log_sizes = (clusters.bincount(minlength=n_clusters) + 1.0).log()

    def logits(self, nodes: Tensor, counts: Csr) -> Tensor:
        """(nodes, K). ``counts`` has these nodes' rows."""
        own, rows = self.clusters[nodes], counts.entry_rows().long()
        text = ops.spmm(counts.with_values(None), self.word_odds)
        correction = text.new_zeros(len(nodes)).index_add_(0, rows, self.own_correction[own[rows], counts.indices])
        text.scatter_add_(1, own[:, None], correction[:, None])
        links = self.links.take_rows(nodes)
        ends = Csr(links.indptr, self.clusters.index_select(0, links.indices).int(), len(self.link_odds))
        graph = ops.spmm(ends, self.link_odds)
        return _discount(counts, TEXT_WEIGHT) * text + _discount(links, LINK_WEIGHT) * graph + self.log_sizes


def _discount(rows: Csr, weight: float) -> Tensor:
    """A node's words are far from independent, and so are its links: n of them count as about √n."""
    return weight * (rows.row_lengths()[:, None] + 1.0).rsqrt()
