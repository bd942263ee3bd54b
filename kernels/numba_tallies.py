"""Sums of sparse rows by cluster, on a CPU."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from getm_scale.csr import Csr
from getm_scale.kernels.threads import count_parts, kernel, launch


@kernel
def _tally(
    part: int, n_parts: int, indptr: ndarray, indices: ndarray, values: ndarray | None, clusters: ndarray, out: ndarray
) -> None:
    for row in range(len(clusters)):
        if clusters[row] >= 0 and clusters[row] % n_parts == part:  # each thread owns some of the clusters
            sums = out[clusters[row]]
            for entry in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
                sums[np.uintp(indices[entry])] += np.float32(1) if values is None else values[entry]


def tally(matrix: Csr, clusters: Tensor, n_clusters: int) -> Tensor:
    # A float32 sum of ones stops growing at 2²⁴.
    out = torch.zeros(n_clusters, matrix.n_columns, dtype=torch.float32 if matrix.n_entries < 2**24 else torch.float64)
    launch(_tally, count_parts(matrix.n_entries), matrix.indptr, matrix.indices, matrix.values, clusters.long(), out)
    return out.float()
