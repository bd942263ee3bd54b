"""Launching numba kernels on torch's threads.

A kernel is a serial function ``f(part, n_parts, *arguments)`` that writes only its own share of the output.
One ``prange`` loop, compiled once, runs the parts. Compiling each kernel with ``parallel=True`` would take several
times as long, and a pool of Python threads would compete with the OpenMP threads that torch leaves spinning.
"""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from torch import Tensor

from getm_scale.kernels.buffers import allocate as allocate

# A thread is worth waking for about this many multiply-adds on gathered rows.
WORK_PER_PART = 1 << 20

# Without numba's runtime a kernel cannot allocate, and pays for no atomic reference counts.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
kernel = numba.njit(cache=True, nogil=True, **_OPTIONS)
subroutine: Any = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)  # type: ignore[call-overload]
intrinsic: Any = extending.intrinsic  # its stub takes the typing context for an argument that callers pass

_Task = ctypes.CFUNCTYPE(None, ctypes.c_int64)
_pool_lock = threading.Lock()  # numba's fallback threading layer aborts when entered twice


def count_parts(work: int) -> int:
    """How many threads to use for about ``work`` multiply-adds."""
    return max(1, min(torch.get_num_threads(), work // WORK_PER_PART))


def launch(function: Callable[..., None], n_parts: int, *arguments: Any) -> None:
    """Run ``function(part, n_parts, *arguments)`` for every part. Tensors arrive as contiguous arrays."""
    arrays = [as_array(argument) if isinstance(argument, Tensor) else argument for argument in arguments]
    if n_parts == 1:
        function(0, 1, *arrays)
        return
    errors = []

    def run_part(part: int) -> None:
        try:
            function(part, n_parts, *arrays)
        except BaseException as error:  # ctypes would print it and carry on
            errors.append(error)

    task = _Task(run_part)
    with _pool_lock:
        torch_threads = torch.get_num_threads()
        numba.set_num_threads(min(torch_threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if torch.get_num_threads() != torch_threads:  # starting numba's pool resets the OpenMP setting they share
            torch.set_num_threads(torch_threads)
        _run_parts(ctypes.c_ssize_t.from_buffer(task).value, n_parts)
    if errors:
        raise errors[0]


def as_array(tensor: Tensor) -> np.ndarray:
    """A contiguous view if there is one, or else a copy. numpy has no bfloat16, which travels as uint16."""
    tensor = tensor.contiguous()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


@subroutine
def even_share(count: int, part: int, n_parts: int) -> tuple[int, int]:
    """This part's range out of ``count`` items."""
    return count * part // n_parts, count * (part + 1) // n_parts


@subroutine
def row_share(indptr: np.ndarray, part: int, n_parts: int) -> tuple[int, int]:
    """This part's range of CSR rows, such that every part has about as many rows plus entries."""
    n_rows = len(indptr) - 1
    start, stop = even_share(n_rows + indptr[n_rows], part, n_parts)
    return _row_reaching(indptr, start), _row_reaching(indptr, stop)


@subroutine
def row_entries(indptr: np.ndarray, row: int) -> range:
    """A row's entries. Their type is unsigned, which spares every use the check for a negative index."""
    return range(np.uintp(indptr[np.uintp(row)]), np.uintp(indptr[np.uintp(row + 1)]))


@subroutine
def _row_reaching(indptr: np.ndarray, cost: int) -> int:
    low, high = 0, len(indptr) - 1
    while low < high:
        middle = (low + high) >> 1
        if middle + indptr[middle] < cost:
            low = middle + 1
        else:
            high = middle
    return low


def emit_prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    for_reading, into_all_caches, as_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
    arguments = [builder.bitcast(pointer, cgutils.voidptr_t), for_reading, into_all_caches, as_data]
    # "convergent" stops LLVM from unrolling the loop around it: on short rows the remainder's branches cost more.
    builder.call(function, arguments, attrs=("convergent",))


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """``prefetch(array, index)`` starts loading ``array.flat[index]``. An index out of range is harmless."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        emit_prefetch(builder, builder.gep(data, [arguments[1]]))

    return types.void(array, types.intp), generate


@intrinsic
def _call_task(typing_context: Any, address: Any, part: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        task_type = ir.FunctionType(ir.VoidType(), [ir.IntType(64)])
        builder.call(builder.inttoptr(arguments[0], task_type.as_pointer()), [arguments[1]])

    return types.void(types.intp, types.int64), generate


@numba.njit(cache=True, nogil=True, parallel=True)
def _run_parts(task_address: int, n_parts: int) -> None:
    for part in numba.prange(n_parts):
        _call_task(task_address, part)
