"""The document-similarity graph convolution, for use in any network."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from getm_scale import ops
from getm_scale.csr import Csr


class DSGCNLayer(nn.Module):
    """Eq. 18 with its weights tied to the features and a path for the node itself: (Ã ⊙ HHᵀ) H U + H U₀.

    H is the input at unit length, so that HHᵀ holds cosines. No activation is applied.
    """

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * in_features, out_features)  # U₀ beside U

    def forward(self, adjacency: Csr, features: Tensor) -> Tensor:
        """``features`` has a row for each column of Ã. The rows of a sampled block are its first columns."""
        return self.propagate(adjacency, functional.normalize(features))

    def propagate(self, adjacency: Csr, unit_features: Tensor, first_row: int = 0) -> Tensor:
        """The layer, for features that have unit length already and rows of Ã that begin at ``first_row``."""
        own = unit_features[first_row : first_row + adjacency.n_rows]
        return self.linear(torch.cat([own, ops.masked_product(adjacency, own, unit_features, unit_features)], 1))
