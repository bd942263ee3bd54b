"""Differentiable sparse operations, on the numba, Triton or plain torch back end. See docs/kernels.md."""

from getm_scale.ops.backends import BACKENDS, use_backend
from getm_scale.ops.losses import latent_position_loss, text_loss
from getm_scale.ops.products import masked_product, pair_dot, sddmm, spmm, spmm_transposed
from getm_scale.ops.sparse_rows import sparse_row_dot
from getm_scale.ops.tables import new_table

__all__ = [
    "BACKENDS",
    "latent_position_loss",
    "masked_product",
    "new_table",
    "pair_dot",
    "sddmm",
    "sparse_row_dot",
    "spmm",
    "spmm_transposed",
    "text_loss",
    "use_backend",
]
