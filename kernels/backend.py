"""What a back end provides: tensors in, tensors out, no autograd and no checks.

Dense tables are float32, float64 or bfloat16. Values, weights and all results have the tables' `sum_dtype`.
"""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from getm_scale.csr import Csr

# Smaller word probabilities count as this one, and have no gradient.
PROBABILITY_FLOOR = 1e-30


def sum_dtype(table: Tensor) -> torch.dtype:
    return torch.float64 if table.dtype == torch.float64 else torch.float32


class PairSide(NamedTuple):
    """One side of all the pairs (i, j), whose logit is left.bias_i + right.bias_j + left.rows_i · right.rows_j."""

    rows: Tensor  # (n, width)
    bias: Tensor  # (n,)
    ids: Tensor  # (n,) int64; a pair of equal ids is left out


class Backend(Protocol):
    def sddmm(self, pattern: Csr, left: Tensor, right: Tensor) -> Tensor: ...

    def pair_dot(self, rows: Tensor, columns: Tensor, left: Tensor, right: Tensor) -> Tensor: ...

    def pair_sum(self, rows: Tensor, columns: Tensor, weights: Tensor, dense: Tensor, n_rows: int) -> Tensor:
        """SpMM on a pair list: out[rows_e] += weights_e · dense[columns_e]."""

    def spmm(self, matrix: Csr, dense: Tensor) -> Tensor: ...

    def spmm_transposed(self, matrix: Csr, dense: Tensor, plus: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """matrixᵀ dense. ``plus`` holds the values and the table of a second such product to add to it."""

    def masked_product(self, matrix: Csr, left: Tensor, right: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        """(matrix ⊙ left rightᵀ) table, and left_i · right_j for each entry."""

    def count_ratios(self, counts: Csr, theta: Tensor, word_topics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each entry p = θ_i · β_v and count / p, and for each row Σ_v (count / p) β_v."""

    def sparse_row_dot(self, pattern: Csr, left: Csr, right: Csr, dtype: torch.dtype) -> Tensor: ...

    def softplus_sum(self, left: PairSide, right: PairSide, with_gradients: bool) -> tuple[Tensor, list[Tensor]]:
        """Σ softplus(logit), with its gradients to left.rows, left.bias, right.rows and right.bias if asked.

        If ``left is right``, only the sum of the two sides' gradients need be right.
        """
