"""The starting partition: k-means on many views of the smoothed text, judged by how well each explains the data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from operator import itemgetter

import torch
from torch import Tensor
from torch.nn import functional

from getm_scale import ops, ranks
from getm_scale.csr import Csr
from getm_scale.graph import Graph
from getm_scale.models.word_axes import half_whitening, principal_axes
from getm_scale.ops.tallies import tally_by_cluster
from getm_scale.samplers.pairs import sample_edge_batch
from getm_scale.tallies import cluster_means
from getm_scale.training.evidence import WordEvidence, count_between, link_odds
from getm_scale.training.kmeans import fit_centres, nearest_centres

SAMPLED_NODES, NODES_PER_CLUSTER = 8_000, 100
SAMPLED_LINKS = 10_000
WHOLE_GRAPH_NODES = 25_000  # up to here every node is clustered, and every link counted
RESTARTS, MANY_CLUSTERS = 3, 64  # with more clusters, one run of k-means is much like another
WORDS_HEEDED = 300  # distinct words of a mean text. Many more would drown the links.
VIEW_WIDTH = 64
VOTERS = 24
VOTE_TOLERANCE = 0.05  # a partition whose J is this share below the best has 1/e of its weight


@dataclass(frozen=True, eq=False)
class Sample:
    """The part of a graph on which partitions are made and compared."""

    nodes: Tensor  # global ids, ascending. The other indices count within these.
    fitted: Tensor  # a uniform sample
    counts: Csr  # presence, in the fitted nodes, of the words that they use
    sources: Tensor
    targets: Tensor
    links_per_node: float  # in the whole graph

    @classmethod
    def draw(cls, graph: Graph, active: Tensor, n_clusters: int, generator: torch.Generator) -> Sample:
        size = max(SAMPLED_NODES, NODES_PER_CLUSTER * n_clusters)
        chosen = active[torch.randperm(len(active), generator=generator, device=active.device)[:size].sort().values]
        whole, sources, targets = len(active) <= WHOLE_GRAPH_NODES, active[:0], active[:0]
        if graph.n_links:
            count = min(graph.links.n_entries, 20 * SAMPLED_LINKS if whole else SAMPLED_LINKS)
            entries = sample_edge_batch(graph.links.n_entries, count, generator)[0]
            sources = torch.searchsorted(graph.links.indptr, entries, right=True) - 1
            targets = graph.links.indices[entries].long()
            if whole:
                sources, targets = sources[sources < targets], targets[sources < targets]
        nodes = active if whole else torch.cat([chosen, sources, targets]).unique()
        fitted, sources, targets = (torch.searchsorted(nodes, ids) for ids in (chosen, sources, targets))
        counts = graph.counts.take_rows(chosen)
        used, columns = counts.indices.unique(return_inverse=True)
        counts = Csr(counts.indptr, columns.int(), len(used))
        return cls(nodes, fitted, counts, sources, targets, graph.n_links / len(active))

    def gains(self, clusters: Tensor, n_clusters: int) -> Tensor:
        """Nats a node that a partition saves on the words, saves on the links, and costs to state (negative)."""
        fitted = clusters[self.fitted]
        text = WordEvidence(self.counts, fitted, n_clusters).total()
        text /= max(len(fitted), self.counts.n_entries / WORDS_HEEDED)
        between = count_between(clusters[self.sources], clusters[self.targets], n_clusters)
        links = (between * link_odds(between, left_out=1)).sum() / between.sum().clamp(min=1) * self.links_per_node
        shares = fitted.bincount(minlength=n_clusters) / len(fitted)
        return torch.stack([text, links, torch.xlogy(shares, shares).sum()])

    def score(self, clusters: Tensor, n_clusters: int) -> float:
        """J: the joint log-likelihood a node, above that of a single cluster."""
        return float(self.gains(clusters, n_clusters).sum())

    def assortativity(self, clusters: Tensor, n_clusters: int) -> float:
        """1 if every link stays inside a cluster, and 0 if no more do than by chance."""
        between = count_between(clusters[self.sources], clusters[self.targets], n_clusters)
        between /= between.sum().clamp(min=1)
        chance = between.sum(1).square().sum()
        return float(((between.trace() - chance) / (1 - chance + 1e-9)).clamp(0, 1))


class Channel:
    """One channel on the sample, in the coordinates of its principal axes."""

    def __init__(self, rows: Tensor, sample: Sample) -> None:
        mean = rows[sample.fitted].mean(0)
        variances, axes = principal_axes(rows[sample.fitted] - mean)
        self.centred, self.mean, self.gains = (rows - mean) @ axes, mean @ axes, half_whitening(variances)

    def leading(self, n_clusters: int) -> Tensor:
        """The few strongest directions, which suit small or noisy data."""
        return functional.normalize(self.centred[:, : 2 * n_clusters + 2])

    def views(self, n_clusters: int) -> Iterator[Tensor]:
        yield self.leading(n_clusters)
        kept = slice(max(VIEW_WIDTH, 2 * n_clusters))
        uncentred = self.centred + self.mean
        yield uncentred
        yield functional.normalize((self.centred * self.gains)[:, kept])
        yield functional.normalize((uncentred * self.gains)[:, kept])


def side_by_side(channels: Sequence[Channel], sample: Sample, n_clusters: int) -> Channel:
    """A node's own text beside its distant surroundings, for clusters that need both to be told apart."""
    return Channel(torch.cat([channels[index].leading(max(n_clusters, 10)) for index in (1, -1)], 1), sample)


def propose(
    views: Iterable[Tensor], sample: Sample, n_clusters: int, generator: torch.Generator, restarts: int
) -> Iterator[tuple[float, Tensor]]:
    """Partitions of the sample, each with its J."""
    for view in views:
        centres, _ = fit_centres(view[sample.fitted], n_clusters, generator, restarts)
        for clusters in nearest_centres(view, centres)[0].T.contiguous():
            yield sample.score(clusters, n_clusters), clusters


def consensus(proposals: Sequence[tuple[float, Tensor]], n_clusters: int) -> Tensor:
    """k-means on the indicators of the best partitions, each weighted by how near its J is to the highest."""
    scores, partitions = zip(*sorted(proposals, key=lambda proposal: -proposal[0])[:VOTERS], strict=True)
    device, n_nodes = partitions[0].device, len(partitions[0])
    weights = ((torch.tensor(scores, device=device) - scores[0]) / (VOTE_TOLERANCE * abs(scores[0]) + 1e-9)).exp()
    columns = torch.stack(partitions, 1) + n_clusters * torch.arange(len(scores), device=device)
    indptr = torch.arange(n_nodes + 1, device=device) * len(scores)
    votes = Csr(indptr, columns.flatten().int(), len(scores) * n_clusters, weights.sqrt().repeat(n_nodes))

    def settle(clusters: Tensor) -> tuple[float, Tensor]:
        for _ in range(4):
            sizes = clusters.bincount(minlength=n_clusters).clamp(min=1)
            centres = tally_by_cluster(votes, clusters, n_clusters) / sizes[:, None]
            closeness, clusters = (ops.spmm(votes, centres.T) - centres.square().sum(1) / 2).max(1)
        return float(closeness.sum()), clusters

    return max(map(settle, partitions[:3]), key=lambda settled: settled[0])[1]


def starting_partition(
    channels: Sequence[Channel], sample: Sample, n_clusters: int, generator: torch.Generator
) -> Tensor:
    """The consensus of the partitions with the highest J, on the sample."""
    views = (
        view
        for channel in [*channels, side_by_side(channels, sample, n_clusters)]
        for view in channel.views(n_clusters)
    )
    restarts = 1 if n_clusters > MANY_CLUSTERS else RESTARTS
    own = propose(ranks.turns(views), sample, n_clusters, ranks.own_stream(generator), restarts)
    best = [(score, clusters.cpu()) for score, clusters in nlargest(VOTERS, own, key=itemgetter(0))]
    proposals = [(score, clusters.to(generator.device)) for some in ranks.gather(best) for score, clusters in some]
    return ranks.from_first(lambda: consensus(proposals, n_clusters).cpu()).to(generator.device)


def extend_partition(clusters: Tensor, n_clusters: int, sample: Sample, features: Tensor) -> Tensor:
    """Place the nodes outside the sample by linear discriminant analysis of their features."""
    flat = features.flatten(1)
    known = flat[sample.nodes].float()
    sizes = clusters.bincount(minlength=n_clusters)
    centres = cluster_means(known, clusters, n_clusters)
    known -= centres[clusters]
    scatter = known.T @ known / len(known) + 0.05 * torch.eye(flat.shape[1], device=flat.device)
    weights = torch.linalg.solve(scatter, centres.T)
    bias = sizes.log() - (centres.T * weights).sum(0) / 2
    placed = clusters.new_empty(len(flat))
    for rows in ranks.chunks(len(flat), 1 << 13):
        placed[rows] = torch.addmm(bias, flat[rows].float(), weights).max(1).indices
    ranks.complete(placed)
    return placed.index_copy_(0, sample.nodes, clusters)
