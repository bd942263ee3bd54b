"""Rows of dense tables as values in SIMD registers, for numba kernels.

LLVM's own vectoriser keeps running sums in memory and falls back to scalar code on narrow rows. Here a row is a fixed
number of registers, the last of them masked if it is not full, so a kernel is not compiled anew for every width.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, register_model
from torch import Tensor

from getm_scale.kernels.buffers import CACHE_LINE
from getm_scale.kernels.threads import as_array, emit_prefetch, intrinsic, subroutine

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")  # type: ignore[attr-defined]
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
N_REGISTERS = 32 if REGISTER_BYTES == 64 else 16

# An array with contiguous rows, and a tuple with one item for each register of a row: its length is part of its type.
# So is that of its items, which is bool if the last register is full. Before AVX-512, masks are slow on AMD processors.
Table = tuple[np.ndarray, tuple[int, ...]]


def lanes(dtype: torch.dtype) -> int:
    """Numbers to a register. bfloat16 is widened to float32 as it is loaded."""
    return REGISTER_BYTES // max(dtype.itemsize, 4)


def as_table(dense: Tensor) -> Table:
    n_full, left_over = divmod(dense.shape[1], lanes(dense.dtype))
    return as_array(dense), (0,) * (n_full + 1) if left_over else (False,) * n_full


@subroutine
def prefetch_distance(table: Table) -> int:
    """How many gathers ahead to prefetch: five to ten kilobytes' worth covers the latency of memory."""
    return 1 + 160 // (len(table[1]) + 1)


class Row(types.Type):
    def __init__(self, dtype: types.Float, n_registers: int) -> None:
        self.dtype, self.n_registers = dtype, n_registers
        self.lanes = REGISTER_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Row({dtype}, {n_registers}x{self.lanes})")

    @classmethod
    def of(cls, table: Any) -> "Row":
        array, registers = table
        return cls(types.float32 if array.dtype == types.uint16 else array.dtype, len(registers))

    @property
    def register(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType() if self.dtype == types.float32 else ir.DoubleType(), self.lanes)


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, ir.ArrayType(row.register, row.n_registers))


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value, **options: Any) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), arguments, **options)


def type_suffix(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _splat(builder: ir.IRBuilder, scalar: ir.Value, count: int) -> ir.Value:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, count)(None))


def multiply_add(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, total: ir.Value) -> ir.Value:
    return call_llvm(builder, f"fmuladd.{type_suffix(total.type)}", total.type, left, right, total)


def _add_lanes(builder: ir.IRBuilder, registers: list) -> ir.Value:
    total = functools.reduce(builder.fadd, registers)
    scalar, name = total.type.element, f"vector.reduce.fadd.{type_suffix(total.type)}"
    return call_llvm(builder, name, scalar, scalar(-0.0), total, fastmath=("reassoc",))


def _locate(context: Any, builder: ir.IRBuilder, table: Any, value: ir.Value, index: ir.Value) -> tuple[list, Any]:
    """The address of each register's worth of a row, and the mask of the last, or None if that is full."""
    row = Row.of(table)
    array = context.make_array(table[0])(context, builder, builder.extract_value(value, 0))
    width = builder.extract_value(array.shape, 1)
    byte_offset = builder.mul(index, builder.extract_value(array.strides, 0))
    start = builder.bitcast(builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [byte_offset]), array.data.type)
    pointer = ir.VectorType(context.get_data_type(table[0].dtype), row.lanes).as_pointer()
    offsets = range(0, row.n_registers * row.lanes, row.lanes)
    addresses = [builder.bitcast(builder.gep(start, [width.type(offset)]), pointer) for offset in offsets]
    if table[1].dtype == types.boolean:
        return addresses, None
    last_columns = ir.VectorType(cgutils.int32_t, row.lanes)([offsets[-1] + lane for lane in range(row.lanes)])
    return addresses, builder.icmp_signed(
        "<", last_columns, _splat(builder, builder.trunc(width, cgutils.int32_t), row.lanes)
    )


def row_operation(signature: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic whose ``emit(context, builder, *arguments)`` takes and returns rows as lists of registers."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        arguments = [
            cgutils.unpack_tuple(builder, value, kind.n_registers) if isinstance(kind, Row) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        result = emit(context, builder, *arguments)
        return cgutils.pack_array(builder, result) if isinstance(result, list) else result

    return signature, generate


@intrinsic
def zero_row(typing_context: Any, table: Any) -> Any:
    """``zero_row(table)`` is a row of zeros as wide as the table."""
    row = Row.of(table)
    return row_operation(row(table), lambda *_: [row.register(None)] * row.n_registers)


@intrinsic
def load(typing_context: Any, table: Any, index: Any) -> Any:
    """``load(table, i)`` is row i, padded with zeros."""
    row = Row.of(table)

    def emit(context: Any, builder: ir.IRBuilder, value: ir.Value, index: ir.Value) -> list:
        addresses, mask = _locate(context, builder, table, value, index)
        stored = ir.VectorType(context.get_data_type(table[0].dtype), row.lanes)
        whole = addresses if mask is None else addresses[:-1]
        registers = [builder.load(address, align=1, typ=stored) for address in whole]
        if mask is not None:
            name = f"masked.load.{type_suffix(stored)}.p0"
            registers.append(call_llvm(builder, name, stored, addresses[-1], cgutils.int32_t(1), mask, stored(None)))
        if table[0].dtype != types.uint16:
            return registers
        words = ir.VectorType(cgutils.int32_t, row.lanes)  # a bfloat16 is the upper half of a float32
        widened = [builder.shl(builder.zext(register, words), words([16] * row.lanes)) for register in registers]
        return [builder.bitcast(register, row.register) for register in widened]

    return row_operation(row(table, types.intp), emit)


@intrinsic
def store(typing_context: Any, table: Any, index: Any, row: Any) -> Any:
    """``store(table, i, row)`` overwrites row i."""

    def emit(context: Any, builder: ir.IRBuilder, value: ir.Value, index: ir.Value, registers: list) -> None:
        addresses, mask = _locate(context, builder, table, value, index)
        for register, address in zip(registers, addresses if mask is None else addresses[:-1], strict=False):
            builder.store(register, address, align=1)
        if mask is not None:
            name = f"masked.store.{type_suffix(row.register)}.p0"
            call_llvm(builder, name, ir.VoidType(), registers[-1], addresses[-1], cgutils.int32_t(1), mask)

    return row_operation(types.void(table, types.intp, Row.of(table)), emit)


@intrinsic
def prefetch_row(typing_context: Any, table: Any, index: Any) -> Any:
    """``prefetch_row(table, i)`` starts loading row i."""
    row = Row.of(table)
    registers_per_line = CACHE_LINE * 8 // (row.lanes * table[0].dtype.bitwidth)

    def emit(context: Any, builder: ir.IRBuilder, value: ir.Value, index: ir.Value) -> None:
        addresses, _ = _locate(context, builder, table, value, index)
        for address in addresses[::registers_per_line]:
            emit_prefetch(builder, address)
        # A row that does not start on a cache line ends on one more.
        following, _ = _locate(context, builder, table, value, builder.add(index, index.type(1)))
        emit_prefetch(builder, builder.gep(builder.bitcast(following[0], cgutils.voidptr_t), [index.type(-1)]))

    return row_operation(types.void(table, types.intp), emit)


@intrinsic
def add_scaled(typing_context: Any, total: Any, scale: Any, row: Any) -> Any:
    """``add_scaled(total, scale, row)`` is total + scale · row."""

    def emit(context: Any, builder: ir.IRBuilder, totals: list, scalar: ir.Value, registers: list) -> list:
        scales = _splat(builder, scalar, row.lanes)
        return [multiply_add(builder, scales, *pair) for pair in zip(registers, totals, strict=True)]

    return row_operation(row(row, row.dtype, row), emit)


@intrinsic
def dot(typing_context: Any, left: Any, right: Any) -> Any:
    """``dot(left, right)`` is the dot product of two rows."""

    def emit(context: Any, builder: ir.IRBuilder, lefts: list, rights: list) -> ir.Value:
        pairs = list(zip(lefts, rights, strict=True))
        n_chains = min(4, -(-len(pairs) // 4))  # independent sums hide the latency of a multiply-add
        sums = [builder.fmul(*pair) for pair in pairs[:n_chains]]
        for number, pair in enumerate(pairs[n_chains:]):
            sums[number % n_chains] = multiply_add(builder, *pair, sums[number % n_chains])
        return _add_lanes(builder, sums)

    return row_operation(left.dtype(left, left), emit)


@intrinsic
def row_sum(typing_context: Any, row: Any) -> Any:
    """``row_sum(row)`` is the sum of a row's numbers."""
    return row_operation(row.dtype(row), lambda context, builder, registers: _add_lanes(builder, registers))
