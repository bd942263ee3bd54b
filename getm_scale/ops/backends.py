"""Choosing the back end that runs an operation."""

import functools
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import cast

import torch

from getm_scale.errors import InputError, import_extra
from getm_scale.kernels.backend import Backend

BACKENDS = ("numba", "triton", "torch")
_BY_DEVICE = {"cpu": "numba", "cuda": "triton"}
_default: ContextVar[str | None] = ContextVar("backend", default=None)


@contextmanager
def use_backend(name: str | None) -> Iterator[None]:
    """Make ``name`` the default back end inside the block. None chooses by the tensors' device."""
    if name is not None:
        _check_name(name)
    token = _default.set(name)
    try:
        yield
    finally:
        _default.reset(token)


def select_backend(name: str | None, device: torch.device) -> Backend:
    """The back end asked for, or else the default. One that cannot run on the device raises."""
    name = name or _default.get() or _BY_DEVICE.get(device.type, "torch")
    if name == "numba" and device.type != "cpu":
        raise InputError(f"the numba back end needs CPU tensors, not {device.type} ones")
    if name == "triton" and device.type != "cuda" and not import_extra("triton", "triton").knobs.runtime.interpret:
        raise InputError("the triton back end needs CUDA tensors, or CPU tensors and TRITON_INTERPRET=1")
    return _load(name)


def _check_name(name: str) -> None:
    if name not in BACKENDS:
        raise InputError(f"unknown back end {name!r}: choose from {', '.join(BACKENDS)}")


@functools.cache
def _load(name: str) -> Backend:
    _check_name(name)
    if name == "triton":
        import_extra("triton", "triton")
    return cast(Backend, importlib.import_module(f"getm_scale.kernels.{name}_backend"))
