"""Choosing the number of clusters, from quick partitions of the sample."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import chain, islice
from numbers import Integral
from operator import itemgetter

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from getm_scale import ranks
from getm_scale.errors import InputError
from getm_scale.ops.tallies import tally_by_cluster
from getm_scale.progress import stage
from getm_scale.tallies import cluster_means
from getm_scale.training.evidence import count_between
from getm_scale.training.kmeans import nearest_centres
from getm_scale.training.loop import seeded_generator
from getm_scale.training.start import Channel, Sample, propose, side_by_side

MOST_CLUSTERS = 2_000
USUAL_RANGE = (2, 64)
NODES_PER_CLUSTER = 10
RETURN_DEMANDED = 0.35
PEAK_TOLERANCE = 0.002
PEAK_RISE = 1.08  # a true peak stands this far above J at half as many clusters
MERGING_WORDS = 2_000


def candidate_counts(wanted: int | Sequence[int] | None, n_nodes: int) -> list[int]:
    """The numbers of clusters that an ``n_clusters`` option allows, ascending."""
    if wanted is None:
        most = min(USUAL_RANGE[1], max(n_nodes // NODES_PER_CLUSTER, min(n_nodes, USUAL_RANGE[0])))
        return list(range(min(USUAL_RANGE[0], most), most + 1))
    counts = wanted if isinstance(wanted, Sequence | np.ndarray) else [wanted]
    if not len(counts) or not all(isinstance(count, Integral) and 1 <= int(count) <= MOST_CLUSTERS for count in counts):
        raise InputError(
            f"the number of clusters must be from 1 to {MOST_CLUSTERS:,}, or a rising range of such numbers"
        )
    if min(counts) > n_nodes:
        raise InputError(f"{min(counts):,} clusters are more than the graph's {n_nodes:,} nodes")
    return sorted({int(count) for count in counts if count <= n_nodes})


def choose_k(channels: Sequence[Channel], sample: Sample, candidates: Sequence[int], seed: int) -> tuple[int, pa.Table]:
    """The chosen number, and the curve behind it.

    k-means rarely finds exactly K clusters of unequal size, so J for each K comes from merging finer partitions: first
    those of a ladder that doubles, then more careful ones just above the first choice.
    """
    generator = ranks.own_stream(seeded_generator(sample.nodes.device, seed, 0, 0, 1))
    top = min(max(candidates) + max(4, max(candidates) // 4), len(sample.fitted))
    ladder = {-(-top // 2**halvings) for halvings in range(max(1, top.bit_length() - 1))}
    j = np.full(top + 1, -np.inf)  # the best found for each number of clusters
    j[1] = 0

    def descend(rung: int, lowest: int, careful: bool) -> None:
        few = min(rung, 16)  # directions: a high rung is there to be merged into fewer clusters
        plain = (view for channel in channels for view in islice(channel.views(few), 2))
        proposals = (
            (*proposal, view)
            for view in ranks.turns(chain(plain, side_by_side(channels, sample, few).views(few)))
            for proposal in propose([view], sample, rung, generator, restarts=2 if careful else 1)
        )
        for _, clusters, view in nlargest(-(-3 // ranks.count()) if careful else 1, proposals, key=itemgetter(0)):
            for count, merged in zip(range(rung, max(lowest, 1), -1), _merges(clusters, rung, sample), strict=False):
                j[count] = max(j[count], sample.score(_polish(merged, count, view) if careful else merged, count))
        j[:] = np.max(ranks.gather(j), 0)

    with stage("choosing K", total=len(ladder) + 1) as bar:
        for rung in sorted(ladder):
            descend(rung, rung // 3, careful=False)
            bar.update()
        first = read_curve(j, candidates)
        descend(min(top, first + max(2, first // 3)), 2 * first // 3, careful=True)
    counts = np.array(candidates)
    return read_curve(j, candidates), pa.table({"clusters": counts, "j": j[counts], "criterion": criterion(j)[counts]})


def criterion(j: np.ndarray) -> np.ndarray:
    """On real data J never stops rising, so ask that it keep pace with a power of K."""
    return j / np.arange(len(j)).clip(min=1) ** RETURN_DEMANDED


def read_curve(j: np.ndarray, candidates: Sequence[int]) -> int:
    """The K at which J rises to a true peak, if there is one. Otherwise the peak of the criterion."""
    peak = int((j >= (1 - PEAK_TOLERANCE) * j.max()).argmax())  # the first K that is as good as any
    if peak in candidates and j[peak] >= PEAK_RISE * j[: (peak + 1) // 2 + 1].max():
        return peak
    return max(candidates, key=criterion(j).__getitem__)


def _polish(clusters: Tensor, n_clusters: int, view: Tensor) -> Tensor:
    """A few steps of k-means, to mend the borders that merging leaves."""
    for _ in range(3):
        clusters = nearest_centres(view, cluster_means(view, clusters, n_clusters)[None])[0][:, 0]
    return clusters


def _merges(clusters: Tensor, n_clusters: int, sample: Sample) -> Iterator[Tensor]:
    """The partition, and then one cluster fewer each time, by the merger that loses least likelihood."""
    fitted = clusters[sample.fitted]
    words = tally_by_cluster(sample.counts, fitted, n_clusters)
    words = words[:, words.sum(0).topk(min(MERGING_WORDS, words.shape[1])).indices]
    # A link's far end counts as one more kind of word.
    ends = count_between(clusters[sample.sources], clusters[sample.targets], n_clusters)
    ends *= sample.links_per_node * len(fitted) / ends.sum().clamp(min=1)
    table = torch.column_stack([words, ends, fitted.bincount(minlength=n_clusters)]).double()

    def likelihood(rows: Tensor) -> Tensor:
        totals = torch.stack([part.sum(-1) for part in rows[..., :-1].split([words.shape[1], n_clusters], -1)], -1)
        return torch.xlogy(rows, rows).sum(-1) - torch.xlogy(totals, totals).sum(-1)

    own = likelihood(table)
    losses = torch.stack([own[row] + own - likelihood(table[row] + table) for row in range(n_clusters)])
    while True:
        yield clusters
        first, second = sorted(divmod(int(losses.fill_diagonal_(torch.inf).argmin()), len(losses)))
        table[first] += table[second]
        kept = torch.arange(len(table), device=table.device) != second
        table, own, losses = table[kept], own[kept], losses[kept][:, kept]
        own[first] = likelihood(table[first])
        losses[first] = losses[:, first] = own[first] + own - likelihood(table[first] + table)
        clusters = torch.where(clusters == second, first, clusters - (clusters > second).long())
