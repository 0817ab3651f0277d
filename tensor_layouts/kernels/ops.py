"""The operations that a copy's ``fn`` may use besides Python's operators.

Each takes traced values and Python or NumPy numbers, and rounds at most once, to nearest even,
in the work type: float32, or float64 when either side of the copy is float64 or the source is
an integer of 32 or 64 bits.
"""

from __future__ import annotations

from tensor_layouts.kernels.numerics.trace import Operand, Value

__all__ = ["abs", "flush_denormals", "fma", "maximum", "minimum", "round_even", "where"]


def abs(x: Operand, /) -> Value:
    """`x` without its sign. Python's own ``abs`` does the same."""
    return Value("abs", x)


def minimum(a: Operand, b: Operand, /) -> Value:
    """The smaller of the two, or NaN if either is. -0.0 is smaller than 0.0."""
    return Value("minimum", a, b)


def maximum(a: Operand, b: Operand, /) -> Value:
    """The larger of the two, or NaN if either is. 0.0 is larger than -0.0."""
    return Value("maximum", a, b)


def where(condition: Operand, a: Operand, b: Operand, /) -> Value:
    """`a` where `condition` holds, else `b`. A number holds unless it is zero."""
    return Value("where", condition, a, b)


def fma(a: Operand, b: Operand, c: Operand, /) -> Value:
    """``a * b + c`` rounded once. Written with operators, it is always rounded twice."""
    return Value("fma", a, b, c)


def round_even(x: Operand, /) -> Value:
    """The nearest whole number, the even one on a tie. The sign stays: -0.5 gives -0.0."""
    return Value("round_even", x)


def flush_denormals(x: Operand, /) -> Value:
    """A zero of the same sign if `x` is denormal, else `x`.

    The loaded element is judged in the source's format, which must be float16, bfloat16, float32
    or float64. Anything computed from it is judged in the work type.
    """
    return Value("flush_denormals", x)
