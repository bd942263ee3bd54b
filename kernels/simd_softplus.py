"""softplus and its derivative on rows in SIMD registers, to within rounding. numba has no vector exp or log."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from getm_scale.kernels.simd import call_llvm, multiply_add, row_operation, type_suffix
from getm_scale.kernels.threads import intrinsic

# By bit width: the mantissa's bits, the terms of the series for exp and for atanh, and the |x| past which exp(−|x|)
# counts as zero, well before the products that follow would meet subnormal numbers, which are slow.
_PRECISION = {32: (23, 8, 7, 60.0), 64: (52, 14, 17, 600.0)}


@intrinsic
def softplus_and_sigmoid(typing_context: Any, row: Any) -> Any:
    """``softplus_and_sigmoid(x)`` is the pair of rows log(1 + eˣ) and 1 / (1 + e⁻ˣ)."""
    result = types.UniTuple(row, 2)

    def emit(context: Any, builder: ir.IRBuilder, registers: list) -> ir.Value:
        pairs = [_emit_register(builder, register, row.dtype.bitwidth) for register in registers]
        rows = [cgutils.pack_array(builder, list(half)) for half in zip(*pairs, strict=True)]
        return context.make_tuple(builder, result, rows)

    return row_operation(result(row), emit)


def _emit_register(builder: ir.IRBuilder, x: ir.Value, bits: int) -> tuple[ir.Value, ir.Value]:
    mantissa_bits, exp_terms, atanh_terms, cutoff = _PRECISION[bits]
    words = ir.VectorType(ir.IntType(bits), x.type.count)

    def constant(value: float) -> ir.Value:
        return x.type([value] * x.type.count)

    def polynomial(variable: ir.Value, coefficients: list[float]) -> ir.Value:
        total = constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = multiply_add(builder, total, variable, constant(coefficient))
        return total

    # exp(−|x|) = 2ⁿ exp(r). Adding `shift` rounds to a whole n and leaves n, with the exponent's bias, in the low bits.
    size = call_llvm(builder, f"fabs.{type_suffix(x.type)}", x.type, x)
    shift = constant(1.5 * 2**mantissa_bits + 2 ** (bits - mantissa_bits - 2) - 1)
    shifted = multiply_add(builder, size, constant(-1 / math.log(2)), shift)
    minus_remainder = multiply_add(builder, builder.fsub(shifted, shift), constant(math.log(2)), size)
    power = builder.bitcast(builder.shl(builder.bitcast(shifted, words), words([mantissa_bits] * words.count)), x.type)
    series = polynomial(minus_remainder, [(-1) ** k / math.factorial(k) for k in range(exp_terms)])
    negligible = builder.fcmp_ordered(">", size, constant(cutoff))
    decay = builder.select(negligible, constant(0), builder.fmul(power, series))

    # log(1 + e) = 2 atanh(e / (2 + e)), which keeps its precision for a tiny e.
    ratio = builder.fdiv(decay, builder.fadd(decay, constant(2)))
    series = polynomial(builder.fmul(ratio, ratio), [2 / (2 * k + 1) for k in range(atanh_terms)])
    positive = builder.fcmp_ordered(">", x, constant(0))
    softplus = multiply_add(builder, ratio, series, builder.select(positive, x, constant(0)))
    return softplus, builder.fdiv(builder.select(positive, constant(1), decay), builder.fadd(decay, constant(1)))
