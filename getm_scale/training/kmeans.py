"""k-means on the tensors' own device, with all its restarts sharing each matrix product."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from getm_scale import ops
from getm_scale.csr import Csr

SAMPLE_ROWS = 20_000  # centres are fitted on this many rows, or on ROWS_PER_CLUSTER a cluster if that is more
ROWS_PER_CLUSTER = 100
SEEDING_ROWS, SEEDING_ROWS_PER_CLUSTER = 5_000, 25  # likewise, for choosing the first centres
MAX_ITERATIONS = 50
SETTLED_SHARE = 0.002  # stop once fewer rows than this change cluster
CHUNK_ELEMENTS = 1 << 21


def sample_rows(n_rows: int, n_clusters: int, generator: torch.Generator) -> Tensor:
    """The rows on which to fit centres: all of a small table."""
    wanted = max(SAMPLE_ROWS, ROWS_PER_CLUSTER * n_clusters)
    return torch.randperm(n_rows, generator=generator, device=generator.device)[:wanted].sort().values


def kmeans(points: Tensor, n_clusters: int, generator: torch.Generator, restarts: int = 4) -> Tensor:
    """The cluster of each row, from the restart with the least squared distance."""
    centres, cost = fit_centres(
        points[sample_rows(len(points), n_clusters, generator)], n_clusters, generator, restarts
    )
    return nearest_centres(points, centres[cost.argmin(), None])[0][:, 0]


def fit_centres(points: Tensor, n_clusters: int, generator: torch.Generator, restarts: int) -> tuple[Tensor, Tensor]:
    """Lloyd's algorithm. Returns centres (restarts, K, d) and each restart's cost, up to a shared constant."""
    stride = max(1, len(points) // max(SEEDING_ROWS, SEEDING_ROWS_PER_CLUSTER * n_clusters))
    centres = _spread_centres(points[::stride].contiguous(), n_clusters, generator, restarts)
    indptr = torch.arange(len(points) + 1, device=points.device) * restarts
    first_column = torch.arange(restarts, device=points.device) * n_clusters
    clusters, closeness = nearest_centres(points, centres)
    for _ in range(MAX_ITERATIONS):
        columns = (clusters + first_column).flatten()
        sums = ops.spmm_transposed(Csr(indptr, columns.int(), restarts * n_clusters), points).view_as(centres)
        sizes = columns.bincount(minlength=restarts * n_clusters).view(restarts, n_clusters, 1)
        centres = torch.where(sizes > 0, sums / sizes, centres)
        previous, (clusters, closeness) = clusters, nearest_centres(points, centres)
        if (previous != clusters).sum() <= SETTLED_SHARE * clusters.numel():
            break
    return centres, -closeness.sum(0)


def nearest_centres(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """For centres (restarts, K, d): each row's nearest, and x·c − ‖c‖²/2 for it, both (rows, restarts)."""
    flat = centres.flatten(0, 1)
    offset = -0.5 * flat.square().sum(1)
    best = [
        torch.addmm(offset, chunk, flat.T).view(len(chunk), *centres.shape[:2]).max(2)
        for chunk in points.split(max(1, CHUNK_ELEMENTS // len(flat)))
    ]
    return torch.cat([part.indices for part in best]), torch.cat([part.values for part in best])


def _spread_centres(points: Tensor, n_clusters: int, generator: torch.Generator, restarts: int) -> Tensor:
    """Greedy k-means++: of a few rows drawn by squared distance, keep the one that lowers the cost most."""
    norms = points.square().sum(1)
    trials = 2 + int(math.log(n_clusters))
    each = torch.arange(restarts, device=points.device)
    distance = points.new_full((restarts, len(points)), float(4 * norms.max()))  # to the nearest centre so far
    chosen = []
    for index in range(n_clusters):
        cumulative = (distance + 1e-12).cumsum(1)
        draws = torch.rand(restarts, trials if index else 1, generator=generator, device=points.device)
        rows = torch.searchsorted(cumulative, draws * cumulative[:, -1:]).clamp_(max=len(points) - 1)
        to_row = (points[rows] @ points.T).mul_(-2).add_(norms).add_(norms[rows][..., None]).clamp_(min=0)
        after = torch.minimum(to_row, distance[:, None], out=to_row)
        best = after.sum(2).argmin(1)
        distance = after[each, best]
        chosen.append(rows[each, best])
    return points[torch.stack(chosen, 1)]
