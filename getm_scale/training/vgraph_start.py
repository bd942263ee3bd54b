"""The partition from which vGraph starts, found from the links alone.

Gradient descent settles on communities near wherever it begins, so the start decides their large-scale shape.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from getm_scale import ops, ranks
from getm_scale.csr import Csr
from getm_scale.ops.communities import best_moves
from getm_scale.progress import stage
from getm_scale.training.kmeans import kmeans

HOPS_PER_VIEW = 8
VIEWS = (3, 12)  # fewest and most
VIEW_WIDTH = (32, 128)
WORK = 2e10  # multiply-adds of the walk and of assigning nodes to groups, beyond which views get narrower, then fewer
CLIMBING_ROUNDS = 30
SETTLED_SHARE = 1e-3  # climbing stops once no more than this share of the nodes would move
LEAST_GAIN = 0.0025  # in modularity, for which a group of nodes leaves the community that the views agreed on


def starting_paths(links: Csr, branching: Sequence[int], generator: torch.Generator, work: float = WORK) -> Tensor:
    """(N, levels): each node's community at every level, splitting each community within its own subgraph."""
    top = find_partition(links, branching[0], generator, work)
    ranks.follow_first([top])
    paths = top[:, None].repeat(1, len(branching))
    if len(branching) > 1:
        sizes = torch.tensor(branching[1:], device=top.device).cumprod(0)
        for parent in top.unique().tolist():
            members = (top == parent).nonzero().squeeze(1)
            inside = links.among(members)
            share = inside.n_entries / max(links.n_entries, 1)  # so that no level costs more than the first
            paths[members, 1:] = parent * sizes + starting_paths(inside, branching[1:], generator, share * work)
    return paths


def find_partition(links: Csr, n_groups: int, generator: torch.Generator, work: float) -> Tensor:
    """The consensus of partitions seen at several scales, improved by modularity. Some groups may end empty."""
    n_groups = min(n_groups, links.n_rows)
    if n_groups == 1 or not links.n_entries:
        return links.indptr.new_zeros(links.n_rows)
    affordable = int(work / (HOPS_PER_VIEW * links.n_entries + links.n_rows * n_groups))  # views × width
    width = _clamp(max(affordable // VIEWS[1], 2 * n_groups) // 16 * 16, VIEW_WIDTH)
    n_views = _clamp(affordable // width, VIEWS)

    def cluster(points: Tensor, restarts: int) -> Tensor:
        return climb_modularity(links, kmeans(points, n_groups, generator, restarts), n_groups, generator)

    # Each partition adds a random code for each of its groups, so distance in votes tells how often two nodes part.
    votes = torch.zeros(links.n_rows, width, device=links.device)
    cores = links.indptr.new_zeros(links.n_rows)  # groups of nodes that no partition parts
    with stage("starting", total=n_views + 1) as bar:
        for view in smoothed_views(links, width, n_views, generator):
            groups = cluster(view, restarts=n_views // 8 + 1)
            votes += torch.randn(n_groups, width, generator=generator, device=links.device)[groups]
            cores = _intersect(cores, groups, n_groups)
            bar.update()
        groups = cluster(votes, restarts=n_views * 2 // 3)
        groups = move_cores(links, groups, _intersect(cores, groups, n_groups), n_groups)
        return climb_modularity(links, groups, n_groups, generator)


def smoothed_views(links: Csr, width: int, n_views: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Random vectors after ever more steps of a lazy random walk, as unit rows. Each view is coarser than the last."""
    degrees = links.row_lengths().float()
    share = degrees / degrees.sum()
    # Staying put a third of the time damps the oscillation on bipartite parts.
    step = links.with_values((2 / 3 / degrees)[links.entry_rows()])
    vectors = ranks.own_columns(torch.randn(links.n_rows, width, generator=generator, device=links.device))
    vectors *= degrees.clamp(min=1).rsqrt()[:, None]
    for _ in range(n_views):
        for _ in range(HOPS_PER_VIEW):
            vectors = ops.spmm(step, vectors).add_(vectors, alpha=1 / 3)
        vectors -= share @ vectors  # the walk's constant part, which would drown the rest
        vectors *= (degrees > 0)[:, None] / max(ranks.gather(vectors.amax().clamp(min=1e-30).cpu()))
        view = ops.new_table(vectors, links.n_rows, width)
        normalize(ranks.columns_to_rows(vectors, width), out=view[ranks.share(links.n_rows)])
        ranks.complete(view)
        yield view


def climb_modularity(links: Csr, groups: Tensor, n_groups: int, generator: torch.Generator) -> Tensor:
    """Move nodes to the group that is best for modularity. Half move at a time, so that neighbours do not swap."""
    groups, degrees = groups.int(), links.row_lengths().double()
    for _ in range(CLIMBING_ROUNDS):
        shares = (groups.bincount(degrees, n_groups) / links.n_entries).float()
        targets, gains = best_moves(links, groups, shares)
        would_move = gains > 1e-4
        if would_move.sum() <= SETTLED_SHARE * len(groups):
            break
        chosen = torch.rand(len(groups), generator=generator, device=groups.device) < 0.5
        groups = torch.where(would_move & chosen, targets, groups)
    return groups.long()


def move_cores(links: Csr, groups: Tensor, cores: Tensor, n_groups: int) -> Tensor:
    """Move whole cores between groups, best first, which single nodes cannot do without cutting their own links."""
    degrees = links.row_lengths().double() / links.n_entries
    # A move gains at most twice the core's share of the degrees. Cores too small are lumped by group, and stay.
    is_large = cores.bincount(degrees) > LEAST_GAIN / 2
    units = torch.where(is_large[cores], n_groups - 1 + is_large.cumsum(0)[cores], groups).int()
    n_units = n_groups + int(is_large.sum())
    if n_units == n_groups:
        return groups
    cells = (units * n_units)[links.entry_rows()] + units[links.indices]
    between = cells.bincount(minlength=n_units**2).view(n_units, n_units).double() / links.n_entries
    shares = between.sum(1)
    affinity = (between - shares.outer(shares)).fill_diagonal_(0)[n_groups:]  # rows of the modularity matrix
    placed = torch.zeros_like(shares, dtype=torch.int64).index_put_((units,), groups)
    while True:
        worth = affinity.new_zeros(len(affinity), n_groups).index_add_(1, placed, affinity)
        gains = 2 * (worth - worth.gather(1, placed[n_groups:, None]))
        if gains.max() < LEAST_GAIN:
            return placed[units]
        core, target = divmod(int(gains.argmax()), n_groups)
        placed[n_groups + core] = target


def _intersect(first: Tensor, second: Tensor, n_second: int) -> Tensor:
    return (first * n_second + second).unique(return_inverse=True)[1]


def _clamp(value: int, limits: tuple[int, int]) -> int:
    return max(limits[0], min(value, limits[1]))
