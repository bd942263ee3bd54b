"""Adding up sparse rows cluster by cluster. There is no gradient."""

import torch
from torch import Tensor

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
