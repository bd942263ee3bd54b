"""Memory for the outputs of CPU kernels. Faulting in fresh pages can take longer than the kernel that fills them."""

import contextlib
import math
import weakref
from collections import deque

import numpy as np
import torch
from torch import Tensor

CACHE_LINE = 64
# malloc hands large freed blocks back to the system, so the latest are kept for the next step, up to a total size.
_SMALLEST_SPARE = 1 << 19
SPARE_BYTES = 300_000_000
spare_buffers: deque[np.ndarray] = deque(maxlen=8)


def allocate(*shape: int, dtype: torch.dtype, zeroed: bool = False) -> Tensor:
    """An output that starts on a cache line. Large ones come from numpy, which asks Linux for huge pages."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST_SPARE:
        return (torch.zeros if zeroed else torch.empty)(shape, dtype=dtype)
    if size > SPARE_BYTES:
        spare_buffers.clear()
        memory = (np.zeros if zeroed else np.empty)(size + CACHE_LINE, np.uint8)
        return _as_tensor(_aligned(memory, size), shape, dtype)
    granule = 1 << (size.bit_length() - 4)  # batches of nearly the same size share a buffer
    memory = _take_spare((size // granule + 1) * granule + CACHE_LINE)
    used = _aligned(memory, size)
    weakref.finalize(used, _keep_spare, memory)  # `used` lives as long as the tensor's storage
    out = _as_tensor(used, shape, dtype)
    return out.zero_() if zeroed else out


def _take_spare(capacity: int) -> np.ndarray:
    # Single pops and appends are atomic, so neither other threads nor finalizers need a lock.
    with contextlib.suppress(IndexError):
        for _ in range(len(spare_buffers)):
            memory = spare_buffers.pop()
            if len(memory) == capacity:
                return memory
            spare_buffers.appendleft(memory)
    _make_room(capacity)
    return np.empty(capacity, np.uint8)


def _keep_spare(memory: np.ndarray) -> None:
    spare_buffers.append(memory)
    _make_room(0)


def _make_room(size: int) -> None:
    with contextlib.suppress(IndexError):
        while size + sum(map(len, spare_buffers.copy())) > SPARE_BYTES:
            spare_buffers.popleft()


def _aligned(memory: np.ndarray, size: int) -> np.ndarray:
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size]


def _as_tensor(memory: np.ndarray, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    # Autograd forbids changing a custom function's output in place if that output is a view.
    return torch.from_numpy(memory).view(dtype).view(shape).detach()
