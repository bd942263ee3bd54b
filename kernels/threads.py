"""Launching numba kernels on torch's threads.

A kernel is a serial function ``f(part, n_parts, *arguments)`` that writes only its own share of the output.
One ``prange`` loop, compiled once, runs the parts of every kernel through a function pointer. Compiling each kernel
with ``parallel=True`` would take several times as long. Python threads would sleep on the interpreter's lock, and then
wait for a core behind the OpenMP threads that torch leaves spinning.
"""

import functools
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from torch import Tensor

# A thread is worth waking for about this many multiply-adds on gathered rows.
WORK_PER_PART = 1 << 18

# Without numba's runtime a kernel cannot allocate, and pays for no atomic reference counts.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INTERNAL: dict[str, Any] = {"no_cpython_wrapper": True, **_OPTIONS}
subroutine: Any = numba.njit(forceinline=True, **_INTERNAL)
intrinsic: Any = extending.intrinsic  # its stub takes the typing context for an argument that callers pass

_WORD = ir.IntType(64)
_TASK = ir.FunctionType(ir.VoidType(), [_WORD, _WORD])  # (address of the arguments, part)
_LOOP = ir.FunctionType(ir.VoidType(), [_WORD, _WORD, _WORD])  # (address of the task, of the arguments, n_parts)
_pool_lock = threading.Lock()  # numba's fallback threading layer aborts when entered twice


def kernel(function: Callable[..., None]) -> Any:
    """Compile ``function(part, n_parts, *arguments)`` for `launch`, and cache it as numba would."""
    # A closure would miss numba's cache in every new process, so the entry point finds the function in its globals.
    # It also takes the function's name and place, by which the cache files it and notices that it has changed.
    source = function.__code__
    place = {name: getattr(source, name) for name in ("co_filename", "co_firstlineno", "co_name", "co_qualname")}
    namespace = {"__name__": function.__module__, "_run_all": _spread(numba.njit(**_INTERNAL)(function))}
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(FunctionType(_entry.__code__.replace(**place), namespace))


def count_parts(work: int) -> int:
    """How many threads to use for about ``work`` multiply-adds."""
    return max(1, min(torch.get_num_threads(), work // WORK_PER_PART))


def launch(function: Any, n_parts: int, *arguments: Any) -> None:
    """Run every part of a `kernel`. Tensors arrive as contiguous arrays."""
    arrays = tuple([as_array(argument) if isinstance(argument, Tensor) else argument for argument in arguments])
    if n_parts == 1:
        failed = function(0, 1, arrays)
    else:
        with _pool_lock:
            torch_threads = torch.get_num_threads()
            numba.set_num_threads(min(torch_threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
            if torch.get_num_threads() != torch_threads:  # starting numba's pool resets the OpenMP setting they share
                torch.set_num_threads(torch_threads)
            failed = function(_parallel_loop().address, n_parts, arrays)
    if failed:
        raise RuntimeError(f"the kernel {function.__name__} raised an exception")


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


_run_all: Any = None  # each kernel has its own


def _entry(loop_address: int, n_parts: int, arguments: tuple) -> bool:
    return _run_all(loop_address, n_parts, arguments)


def _spread(function: Any) -> Any:
    """An intrinsic that wraps ``function`` as a C task, runs its parts, and tells whether any of them raised."""

    @intrinsic
    def run_all(typing_context: Any, loop_address: Any, n_parts: Any, arguments: Any) -> Any:
        argument_types = (types.int64, types.int64, *arguments)
        function.compile(argument_types)
        compiled = function.overloads[argument_types]

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            context.add_linking_libs([compiled.library])
            loop, count, packed = values
            any_failed = cgutils.alloca_once_value(builder, cgutils.false_bit)
            frame = cgutils.alloca_once_value(
                builder, cgutils.make_anonymous_struct(builder, [any_failed, count, packed])
            )

            task = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
            task.linkage = "internal"
            task.attributes.add("noinline")
            inner = ir.IRBuilder(task.append_basic_block())
            its_frame = inner.load(inner.inttoptr(task.args[0], frame.type))
            failed, its_count, its_packed = cgutils.unpack_tuple(inner, its_frame, 3)
            its_arguments = [task.args[1], its_count, *cgutils.unpack_tuple(inner, its_packed, len(arguments))]
            status, _ = context.call_internal_no_propagate(inner, compiled.fndesc, compiled.signature, its_arguments)
            with inner.if_then(status.is_error):
                inner.store(cgutils.true_bit, failed)
            inner.ret_void()

            frame_address = builder.ptrtoint(frame, _WORD)
            with builder.if_else(builder.icmp_signed("==", count, _WORD(1))) as (alone, in_parallel):
                with alone:
                    builder.call(task, [frame_address, _WORD(0)])
                with in_parallel:
                    loop = builder.inttoptr(loop, _LOOP.as_pointer())
                    builder.call(loop, [builder.ptrtoint(task, _WORD), frame_address, count])
            return builder.load(any_failed)

        return types.boolean(types.int64, types.int64, arguments), generate

    return run_all


@intrinsic
def _call_task(typing_context: Any, task_address: Any, frame_address: Any, part: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        builder.call(builder.inttoptr(arguments[0], _TASK.as_pointer()), arguments[1:])

    return types.void(types.int64, types.int64, types.int64), generate


def _run_parts(task_address: int, frame_address: int, n_parts: int) -> None:
    for part in numba.prange(n_parts):
        _call_task(task_address, frame_address, part)


@functools.cache
def _parallel_loop() -> Any:
    return numba.cfunc("void(int64, int64, int64)", cache=True, parallel=True)(_run_parts)
