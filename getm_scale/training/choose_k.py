"""Choosing the number of clusters, from quick partitions of the sample."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from numbers import Integral

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from getm_scale.errors import InputError
from getm_scale.progress import stage
from getm_scale.tallies import tally_by_cluster
from getm_scale.training.evidence import count_between
from getm_scale.training.loop import seeded_generator
from getm_scale.training.start import Channel, Sample, propose, side_by_side

MOST_CLUSTERS = 2_000
USUAL_RANGE = (2, 64)
NODES_PER_CLUSTER = 10
MERGING_WORDS = 2_000


def candidate_counts(wanted: int | Sequence[int] | None, n_nodes: int) -> list[int]:
    """The numbers of clusters that an ``n_clusters`` option allows, ascending."""
    if wanted is None:
        most = min(USUAL_RANGE[1], max(n_nodes // NODES_PER_CLUSTER, min(n_nodes, USUAL_RANGE[0])))
        return list(range(min(USUAL_RANGE[0], most), most + 1))
    counts = wanted if isinstance(wanted, Sequence) else [wanted]
    if not len(counts) or not all(isinstance(count, Integral) and 1 <= int(count) <= MOST_CLUSTERS for count in counts):
        raise InputError(
            f"the number of clusters must be from 1 to {MOST_CLUSTERS:,}, or a rising range of such numbers"
        )
    if min(counts) > n_nodes:
        raise InputError(f"{min(counts):,} clusters are more than the graph's {n_nodes:,} nodes")
    return sorted({int(count) for count in counts if count <= n_nodes})


def choose_k(channels: Sequence[Channel], sample: Sample, candidates: Sequence[int], seed: int) -> tuple[int, pa.Table]:
    """The chosen number, and the curve behind it."""
    curve = j_curve(channels, sample, max(candidates), seeded_generator(sample.nodes.device, seed, 0, 0, 1))
    return pick(curve, candidates)


def j_curve(channels: Sequence[Channel], sample: Sample, most: int, generator: torch.Generator) -> np.ndarray:
    """The best J found for 0, 1, 2, ... clusters, to some way past ``most``.

    k-means rarely finds exactly K clusters of unequal size, so each rung of a ladder of K is also merged downwards.
    """
    top = min(most + max(4, most // 4), len(sample.fitted))
    rungs = sorted({-(-top // 2**halvings) for halvings in range(top.bit_length() - 1)}) or [top]
    curve = np.full(top + 1, -np.inf)
    with stage("choosing K", total=len(rungs)) as bar:
        for rung in rungs:
            few = min(rung, 16)  # directions: a high rung is there to be merged into fewer clusters
            views = chain(
                *(islice(channel.views(few), 2) for channel in channels), side_by_side(channels, sample, few).views(few)
            )
            _, clusters = max(propose(views, sample, rung, generator, restarts=1), key=lambda proposal: proposal[0])
            for count, merged in zip(range(rung, rung // 4, -1), _merges(clusters, rung, sample), strict=False):
                curve[count] = max(curve[count], sample.score(merged, count))
            bar.update()
    curve[:2] = 0
    return curve


def _merges(clusters: Tensor, n_clusters: int, sample: Sample) -> Iterator[Tensor]:
    """The partition, and then one cluster fewer each time, by the merger that loses least likelihood."""
    fitted = clusters[sample.fitted]
    words = tally_by_cluster(sample.counts.with_values(None), fitted, n_clusters)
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
