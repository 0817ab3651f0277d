"""The C++ of each traced operation.

Float32 operations are spelled in PTX. With its rounding named and no ``.ftz``, an instruction is
neither fused with another nor made to flush denormals, whatever flags the compiler is given.
Float64 never flushes, so CUDA's intrinsics are enough there.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from tensor_layouts.kernels.numerics.code import ANY_GPU, Code, Function, code, on_gpu, word_type
from tensor_layouts.kernels.numerics.constants import unsigned_literal
from tensor_layouts.kernels.numerics.formats import F32, F64, FloatFormat

__all__ = ["bits_of", "flush_denormals", "from_bits", "number_type", "operation"]

_Operation = Callable[..., Code]


def number_type(form: FloatFormat) -> str:
    return "float" if form is F32 else "double"


def bits_of(value: Code, form: FloatFormat) -> Code:
    if form is F32:
        return code("__float_as_uint({})", value)
    return code("(unsigned long long)__double_as_longlong({})", value)


def from_bits(bits: Code, form: FloatFormat) -> Code:
    return code("__uint_as_float({})" if form is F32 else "__longlong_as_double({})", bits)


def operation(op: str, work: FloatFormat, *operands: Code) -> Code:
    """A step on numbers of type `work` or on conditions. Operands must be names or literals."""
    if op == "flush_denormals":
        return from_bits(flush_denormals(work)(bits_of(operands[0], work)), work)
    return (_FLOAT32 if work is F32 else _FLOAT64)[op](*operands)


@functools.cache
def flush_denormals(form: FloatFormat) -> Function:
    word = word_type(form.bits)
    exponent, sign = (unsigned_literal(mask, form.bits) for mask in (form.exponent_mask, form.sign))
    body = Code(f"return (x & {exponent}) == 0 ? x & {sign} : x;", cost=2)
    return Function(word, f"tl_flush_denormals_{form.name}", f"{word} x", body)


def _inline(template: str, cost: float = 1) -> _Operation:
    return functools.partial(code, template, cost=cost)


def _instruction(
    name: str, ptx: str, plain: str, *, arity: int = 2, cost: float = 1, arch: int = ANY_GPU
) -> Function:
    names = "abc"[:arity]
    registers = ", ".join(f"%{index}" for index in range(arity + 1))
    inputs = ", ".join(f'"f"({each})' for each in names)
    fast = f'float r;\nasm("{ptx} {registers};" : "=f"(r) : {inputs});\nreturn r;'
    body = on_gpu(arch, Code(fast, cost=cost), Code(plain))
    return Function("float", f"tl_{name}", ", ".join(f"float {each}" for each in names), body)


def _comparison(name: str, ptx: str, symbol: str) -> Function:
    fast = (
        "unsigned r;\n"
        f'asm("{{ .reg .pred p; setp.{ptx}.f32 p, %1, %2; selp.u32 %0, 1, 0, p; }}"\n'
        '    : "=r"(r) : "f"(a), "f"(b));\n'
        "return r != 0;"
    )
    body = on_gpu(ANY_GPU, Code(fast, cost=1), Code(f"return a {symbol} b;"))
    return Function("bool", f"tl_{name}", "float a, float b", body)


def _extreme(symbol: str, form: FloatFormat) -> str:
    """Minimum (<) or maximum (>) by the bits, which put -0.0 below 0.0 and flush nothing."""
    signed = "int" if form is F32 else "long long"
    i, j = (f"__{'float_as_int' if form is F32 else 'double_as_longlong'}({n})" for n in "ab")
    return (
        "if (a != a || b != b) return a + b;\n"
        f"const {signed} i = {i}, j = {j};\n"
        "// Two negative numbers are in the reverse order of their bits.\n"
        f"return (i {symbol} j) != ((i & j) < 0) ? a : b;"
    )


def _extreme_float64(name: str, symbol: str) -> Function:
    body = Code(_extreme(symbol, F64), cost=10)
    return Function("double", f"tl_{name}", "double a, double b", body)


_COMPARISONS = {
    "less": ("lt", "<"),
    "less_equal": ("le", "<="),
    "greater": ("gt", ">"),
    "greater_equal": ("ge", ">="),
    "equal": ("eq", "=="),
    "not_equal": ("neu", "!="),
}

_LOGIC = {
    "and": _inline("{} && {}"),
    "or": _inline("{} || {}"),
    "xor": _inline("{} != {}"),
    "not": _inline("!{}", 0),
}

_FLOAT32: dict[str, _Operation] = {
    "add": _instruction("add", "add.rn.f32", "return __fadd_rn(a, b);"),
    "subtract": _instruction("subtract", "sub.rn.f32", "return __fsub_rn(a, b);"),
    "multiply": _instruction("multiply", "mul.rn.f32", "return __fmul_rn(a, b);"),
    "divide": _instruction("divide", "div.rn.f32", "return __fdiv_rn(a, b);", cost=10),
    "fma": _instruction("fma", "fma.rn.f32", "return __fmaf_rn(a, b, c);", arity=3),
    "negate": _instruction("negate", "neg.f32", "return -a;", arity=1, cost=0),
    "abs": _instruction("abs", "abs.f32", "return fabsf(a);", arity=1, cost=0),
    "minimum": _instruction("minimum", "min.NaN.f32", _extreme("<", F32), arch=800),
    "maximum": _instruction("maximum", "max.NaN.f32", _extreme(">", F32), arch=800),
    "round_even": _inline("rintf({})"),  # a denormal rounds to the zero that it would flush to
    "where": _inline("{} ? {} : {}"),
    "indicator": _inline("{} ? 1.0f : 0.0f"),
    **{name: _comparison(name, *spellings) for name, spellings in _COMPARISONS.items()},
    **_LOGIC,
}

_FLOAT64: dict[str, _Operation] = {
    "add": _inline("__dadd_rn({}, {})"),
    "subtract": _inline("__dsub_rn({}, {})"),
    "multiply": _inline("__dmul_rn({}, {})"),
    "divide": _inline("__ddiv_rn({}, {})", 16),
    "fma": _inline("__fma_rn({}, {}, {})"),
    "negate": _inline("-({})", 0),
    "abs": _inline("fabs({})", 0),
    "minimum": _extreme_float64("minimum", "<"),
    "maximum": _extreme_float64("maximum", ">"),
    "round_even": _inline("rint({})"),
    "where": _inline("{} ? {} : {}", 2),
    "indicator": _inline("{} ? 1.0 : 0.0"),
    **{name: _inline(f"{{}} {symbol} {{}}") for name, (_, symbol) in _COMPARISONS.items()},
    **_LOGIC,
}
