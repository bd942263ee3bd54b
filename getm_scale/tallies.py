"""Adding up the rows of a sparse matrix cluster by cluster."""

from __future__ import annotations

import torch
from torch import Tensor

from getm_scale.csr import Csr

CHUNK_ROWS = 1 << 15


def tally_by_cluster(matrix: Csr, clusters: Tensor, n_clusters: int) -> Tensor:
    """(K, columns) float32 sums of each cluster's rows. Rows of cluster −1 are left out."""
    cells = (n_clusters + 1) * matrix.n_columns
    total = torch.zeros(cells, device=matrix.device)
    for start in range(0, matrix.n_rows, CHUNK_ROWS):
        rows = matrix.row_range(start, start + CHUNK_ROWS)
        first_cell = (clusters[start : start + CHUNK_ROWS] + 1) * matrix.n_columns
        total.index_add_(0, first_cell.repeat_interleave(rows.row_lengths()) + rows.indices, rows.values_or_ones())
    return total.view(n_clusters + 1, matrix.n_columns)[1:]
