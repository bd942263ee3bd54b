"""Memory for tables with a row for each node."""

import torch
from torch import Tensor

from getm_scale.kernels.buffers import allocate


def new_table(like: Tensor, *shape: int, dtype: torch.dtype | None = None, zeroed: bool = False) -> Tensor:
    """On a CPU in huge pages, without which page faults take longer than filling the table."""
    dtype = dtype or like.dtype
    if like.is_cpu:
        return allocate(*shape, dtype=dtype, zeroed=zeroed)
    return (like.new_zeros if zeroed else like.new_empty)(shape, dtype=dtype)
