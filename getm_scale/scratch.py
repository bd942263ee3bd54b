"""Keeping large arrays in memory-mapped files, whose pages the system can drop when memory is short.

The files never have a name, so they vanish with their last array, however the process ends.
Outside ``using``, every function here works in ordinary memory.
"""

from __future__ import annotations

import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import torch
from torch import Tensor

SHARED_FILE_BYTES = 1 << 28  # small arrays share a file, since a process may hold only so many open
ALIGNMENT = 64
_HELD_IN_MEMORY = ("tmpfs", "ramfs", "devtmpfs")


class _File:
    def __init__(self, folder: Path, size: int) -> None:
        self.folder, self.used = folder, 0
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self.file.close)  # the mapping outlives the descriptor
        self.file.truncate(size)
        self.bytes = np.frombuffer(mmap.mmap(self.file.fileno(), size), np.uint8)

    def take(self, size: int, content: np.ndarray | None) -> np.ndarray:
        start, self.used = self.used, self.used + size + -size % ALIGNMENT
        try:  # through the mapping, a full disk would be a crash and not an error
            if content is not None:
                self.file.seek(start)
                self.file.write(content.data)
                self.file.flush()
            elif hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self.file.fileno(), start, size)
        except OSError as error:
            raise OSError(f"cannot write scratch files in {self.folder}: {error.strerror}") from error
        return self.bytes[start : start + size]


class _Space:
    def __init__(self, folder: Path) -> None:
        self.folder, self.lock = folder, threading.Lock()
        self.shared: _File | None = None

    def take(self, size: int, content: np.ndarray | None = None) -> np.ndarray:
        if size > SHARED_FILE_BYTES // 8:
            return _File(self.folder, size).take(size, content)
        with self.lock:
            if self.shared is None or self.shared.used + size > SHARED_FILE_BYTES:
                self.shared = _File(self.folder, SHARED_FILE_BYTES)
            return self.shared.take(size, content)


_space: ContextVar[_Space | None] = ContextVar("scratch_space", default=None)


def disk_folder(path: Path) -> Path | None:
    """The path or its nearest existing parent, unless files there would themselves take memory."""
    path = path.expanduser().resolve()
    folder = next(folder for folder in (path, *path.parents) if folder.is_dir())
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return None if innermost and innermost.fstype in _HELD_IN_MEMORY else folder


@contextmanager
def using(folder: Path | None) -> Iterator[None]:
    """Inside the block, put arrays into files in ``folder``; with None, leave them in memory."""
    token = _space.set(_Space(folder) if folder else None)
    try:
        yield
    finally:
        _space.reset(token)


def in_use() -> bool:
    return _space.get() is not None


def empty(length: int, dtype: type[np.generic]) -> np.ndarray:
    space = _space.get()
    return space.take(length * np.dtype(dtype).itemsize).view(dtype) if space and length else np.empty(length, dtype)


def park(array: np.ndarray) -> np.ndarray:
    """The array, moved to a file. Its memory is freed once the caller lets go of the original."""
    space = _space.get()
    if not space or not array.size:
        return array
    return space.take(array.nbytes, array.reshape(-1).view(np.uint8)).view(array.dtype).reshape(array.shape)


def park_tensor(tensor: Tensor) -> Tensor:
    return torch.from_numpy(park(tensor.numpy())) if in_use() and tensor.is_cpu else tensor


def park_text(text: pa.Array) -> pa.Array:
    if not in_use():
        return text
    buffers = [buffer and pa.py_buffer(park(np.frombuffer(buffer, np.uint8))) for buffer in text.buffers()]
    return pa.Array.from_buffers(text.type, len(text), buffers, text.null_count, text.offset)
