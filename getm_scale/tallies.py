"""Adding up the rows of a table cluster by cluster."""

from __future__ import annotations

import torch
from torch import Tensor

from getm_scale import ops, ranks
from getm_scale.csr import Csr
from getm_scale.kernels import numba_tallies


def tally_by_cluster(matrix: Csr, clusters: Tensor, n_clusters: int) -> Tensor:
    """(K, columns) float32 sums of each cluster's sparse rows. Rows of cluster −1 are left out."""
    if clusters.is_cpu:
        return numba_tallies.tally(matrix, clusters, n_clusters)
    cells = (clusters + 1).repeat_interleave(matrix.row_lengths(), output_size=matrix.n_entries) * matrix.n_columns
    total = torch.zeros(n_clusters + 1, matrix.n_columns, device=matrix.device)
    total.view(-1).index_add_(0, cells.add_(matrix.indices), matrix.values_or_ones())
    return total[1:]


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
