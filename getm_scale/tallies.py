"""Adding up the rows of a table cluster by cluster."""

from __future__ import annotations

import torch
from torch import Tensor

from getm_scale import ops, ranks
from getm_scale.csr import Csr
from getm_scale.ops.tallies import tally_by_cluster


def shared_tally(matrix: Csr, clusters: Tensor, n_clusters: int) -> Tensor:
    """``tally_by_cluster`` of a matrix that every rank holds, with each adding up its share of the rows."""
    own = ranks.share(matrix.n_rows)
    return ranks.total(tally_by_cluster(matrix[own], clusters[own], n_clusters))


def cluster_means(rows: Tensor, clusters: Tensor, n_clusters: int, shared: bool = False) -> Tensor:
    """(K, width) means of each cluster's dense rows; zero for an empty cluster. If ``shared``, of all ranks' rows."""
    members = Csr(torch.arange(len(rows) + 1, device=rows.device), clusters.int(), n_clusters)
    sums, sizes = ops.spmm_transposed(members, rows), clusters.bincount(minlength=n_clusters)
    if shared:
        sums, sizes = ranks.total(sums), ranks.total(sizes)
    return sums / sizes.clamp(min=1)[:, None]
