"""Checks and conversions at the public boundary. None of them waits for a GPU."""

import torch
from torch import Tensor

from getm_scale.csr import Csr
from getm_scale.errors import InputError

_TABLE_DTYPES = (torch.float32, torch.float64, torch.bfloat16)


def check_shape(name: str, tensor: Tensor, device: torch.device, *shape: int | None) -> None:
    """None stands for any size."""
    fits = tensor.dim() == len(shape)
    for size, actual in zip(shape, tensor.shape, strict=False):
        fits = fits and (size is None or size == actual)
    if not fits:
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise InputError(f"{name} must have shape ({wanted}), not {tuple(tensor.shape)}")
    if tensor.device != device:
        raise InputError(f"{name} is on {tensor.device}, but the other arguments are on {device}")


def check_table(name: str, table: Tensor, device: torch.device, n_rows: int | None, width: int | None = None) -> None:
    check_shape(name, table, device, n_rows, width)
    if table.dtype not in _TABLE_DTYPES:
        raise InputError(f"{name} must be float32, float64 or bfloat16, not {table.dtype}")
    if table.shape[1] == 0:
        raise InputError(f"{name} must have at least one column")


def check_csr(name: str, matrix: Csr, device: torch.device) -> None:
    """The offsets and columns themselves are trusted: reading them would cost as much as a narrow product."""
    if matrix.indptr.dtype != torch.int64 or matrix.indices.dtype != torch.int32:
        raise InputError(f"{name} must have int64 offsets and int32 columns")
    if matrix.indptr.device != device or matrix.device != device:
        raise InputError(f"{name} must lie wholly on {device}")
    if matrix.values is not None:
        check_shape(f"{name}.values", matrix.values, device, matrix.n_entries)


def check_indices(name: str, indices: Tensor, table: Tensor, length: int | None = None) -> None:
    """Row numbers of ``table``. Their range is checked on the CPU only."""
    check_shape(name, indices, table.device, length)
    if indices.dtype not in (torch.int32, torch.int64):
        raise InputError(f"{name} must be int32 or int64, not {indices.dtype}")
    if indices.is_cpu and indices.numel():
        lowest, highest = torch.aminmax(indices)
        if int(lowest) < 0 or int(highest) >= len(table):
            raise InputError(f"{name} must lie between 0 and {len(table) - 1}")


def common_dtype(*tensors: Tensor | None) -> torch.dtype:
    """The type of sums and results: float64 if any argument is, and otherwise float32."""
    return torch.float64 if any(t is not None and t.dtype == torch.float64 for t in tensors) else torch.float32


def convert(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """A table for sums of type ``dtype``. Kernels read bfloat16 as it is."""
    return tensor if tensor.dtype == dtype or dtype == torch.float32 else tensor.to(dtype)


def convert_values(matrix: Csr, dtype: torch.dtype) -> Tensor | None:
    values = matrix.values
    return values if values is None or values.dtype == dtype else values.to(dtype)


def needs_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)
