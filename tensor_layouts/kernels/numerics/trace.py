"""Tracing: call a user's function on stand-ins, and list the typed steps that it took.

Nothing is folded or rewritten. Steps that repeat are shared, and unused ones are dropped.

>>> from tensor_layouts.kernels.dtypes import as_dtype
>>> steps, _ = trace(lambda x: x * 0.5, as_dtype("f16"), as_dtype("f32"))
>>> [step.op for step in steps], hex(steps[2].immediate)
(['element', 'widen', 'constant', 'multiply'], '0x3f000000')
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from tensor_layouts.kernels.dtypes import DType
from tensor_layouts.kernels.numerics.constants import Number, as_number, constant_bits
from tensor_layouts.kernels.numerics.formats import BF16, BOOL, F16, F32, F64, format_of

__all__ = [
    "ELEMENT",
    "MAX_SCALARS",
    "MAX_STEPS",
    "Operand",
    "Step",
    "TraceError",
    "Value",
    "trace",
]

MAX_STEPS = 1024
"""Operations and constants in one traced function."""

MAX_SCALARS = 16
"""Run-time scalars of one traced function."""

_ARITHMETIC = frozenset({"add", "subtract", "multiply", "divide"})
_COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"})
_LOGIC = frozenset({"and", "or", "xor", "not"})


class TraceError(TypeError, ValueError):
    """`fn` does something that cannot be traced into a kernel."""


class Step(NamedTuple):
    """One operation on the results of earlier steps. The last step gives the function's result."""

    op: str
    kind: Literal["source", "number", "condition"]
    """What it gives: bits in the source's format, a number of the work type, or a truth value."""
    operands: tuple[int, ...] = ()
    immediate: int = 0
    """The bits of a constant, or the position of a scalar."""


ELEMENT = Step("element", "source")


def _operator(op: str, *, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return Value(op, other, self) if reflected else Value(op, self, other)

    return method


def _refusal(message: str) -> Callable[..., NoReturn]:
    def method(*_: object, **__: object) -> NoReturn:
        raise TraceError(message)

    return method


def _unsupported(what: str) -> Callable[..., NoReturn]:
    return _refusal(
        f"fn cannot use {what} on a traced value. It has + - * /, negation, comparisons, & | ^ ~ "
        "on conditions, and from tensor_layouts.kernels.ops: abs, minimum, maximum, where, fma, "
        "round_even and flush_denormals"
    )


class Value:
    """What `fn` computes with: it stands for a number that only the kernel will know."""

    __slots__ = ("op", "operands")

    def __init__(self, op: str, *operands: object) -> None:
        self.op = op
        self.operands = tuple(map(_operand, operands))

    def __repr__(self) -> str:
        return f"<traced {self.op}>"

    def __getattr__(self, name: str) -> NoReturn:
        # NumPy and Python probe for special names, and expect to be told no.
        if name.startswith("_"):
            raise AttributeError(name)
        _unsupported(f".{name}")()

    def __pos__(self) -> Value:
        return self

    def __neg__(self) -> Value:
        return Value("negate", self)

    def __abs__(self) -> Value:
        return Value("abs", self)

    def __invert__(self) -> Value:
        return Value("not", self)

    def __eq__(self, other: object) -> Value:  # type: ignore[override]
        return Value("equal", self, other)

    def __ne__(self, other: object) -> Value:  # type: ignore[override]
        return Value("not_equal", self, other)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: object, **options: object
    ) -> Value:
        """An operator with a NumPy scalar on its left, as in ``np.float32(2) * x``, comes here."""
        op = ufunc.__name__.removeprefix("bitwise_")
        if method != "__call__" or options or op not in _ARITHMETIC | _COMPARISONS | _LOGIC:
            self.__array_function__()
        return Value(op, *operands)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __and__, __rand__ = _operator("and"), _operator("and", reflected=True)
    __or__, __ror__ = _operator("or"), _operator("or", reflected=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", reflected=True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")

    __bool__ = _refusal(
        "fn is traced once for all elements, so a traced value cannot decide a Python `if`, "
        "`while`, `and`, `or`, `not`, `min`, `max` or chained comparison. Use "
        "ops.where(condition, a, b), ops.minimum and ops.maximum, and join conditions with & | ~"
    )
    __float__ = __int__ = __index__ = __trunc__ = _unsupported("float(), int() or `math`")
    __round__ = _unsupported("round()")
    __pow__ = __rpow__ = _unsupported("**")
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _unsupported("// or %")
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _unsupported("<< or >>")
    __array_function__ = _unsupported("NumPy's functions")


Operand = Value | Number


def _operand(value: object) -> Operand:
    if isinstance(value, Value):
        return value
    if (number := as_number(value)) is None:
        raise TraceError(
            f"fn can use and return only traced values and real numbers, not a "
            f"{type(value).__name__}. For a value in an array, give fn another parameter and "
            "pass the array in scalars="
        )
    return number


def trace(fn: Callable[..., Any], src: DType, work: DType) -> tuple[tuple[Step, ...], int]:
    """The steps of `fn` on an element of type `src`, and how many scalars it takes."""
    scalar_count = _required_parameters(fn) - 1
    if scalar_count > MAX_SCALARS:
        raise TraceError(f"fn takes {scalar_count} scalars, and the limit is {MAX_SCALARS}")
    element, scalars = Value("element"), [Value("scalar") for _ in range(scalar_count)]
    result = fn(element, *scalars)
    if result is None:
        raise TraceError("fn returned None: it must return the element's new value")
    return _Recorder(src, work, element, scalars).steps_to(_operand(result)), scalar_count


def _required_parameters(fn: Callable[..., Any]) -> int:
    """How many positional arguments to call `fn` with."""
    # Each `copy` traces, and `inspect.signature` alone takes longer than a launch.
    if isinstance(fn, FunctionType) and not fn.__dict__ and fn.__code__.co_argcount:
        return max(fn.__code__.co_argcount - len(fn.__defaults__ or ()), 1)
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError) as error:
        raise TraceError(f"fn must be a Python function such as lambda x: x * 2: {error}") from None
    positional = [each for each in parameters if each.kind <= each.VAR_POSITIONAL]
    if not positional:
        raise TraceError("fn must take the element as its first positional parameter")
    named = [each for each in positional if each.kind != each.VAR_POSITIONAL]
    return max(sum(each.default is each.empty for each in named), 1)


class _Recorder:
    """Types the values behind a result and puts them in order. Methods return a step's index."""

    def __init__(self, src: DType, work: DType, element: Value, scalars: list[Value]) -> None:
        self._src, self._work = src, work
        self._inputs = {id(element): ELEMENT} | {
            id(scalar): Step("scalar", "number", (), position)
            for position, scalar in enumerate(scalars)
        }
        self._steps: list[Step] = []
        self._index_of_step: dict[Step, int] = {}
        self._index_of_value: dict[int, int] = {}

    def steps_to(self, result: Operand) -> tuple[Step, ...]:
        # An explicit stack, since a loop in `fn` nests values deeper than Python recurses.
        pending = [result] if isinstance(result, Value) else []
        while pending:
            for operand in pending[-1].operands:
                if isinstance(operand, Value) and id(operand) not in self._index_of_value:
                    pending.append(operand)
                    break
            else:
                value = pending.pop()
                self._index_of_value[id(value)] = self._record(value)
        if self._steps[self._index(result)].kind == "condition":
            self._number(result)
        return tuple(self._steps)

    def _record(self, value: Value) -> int:
        op, operands = value.op, value.operands
        if not operands:
            if id(value) not in self._inputs:
                raise TraceError("fn uses a traced value that was kept from another call")
            return self._add(self._inputs[id(value)])
        if op in _LOGIC:
            return self._add(Step(op, "condition", tuple(map(self._logical, operands))))
        if op == "where":
            condition, *choices = operands
            indices = (self._condition(condition), *map(self._number, choices))
            return self._add(Step(op, "number", indices))
        if op == "flush_denormals" and self._kind(operands[0]) == "source":
            if format_of(self._src) not in (F16, BF16, F32, F64):
                raise TraceError(
                    "flush_denormals exists for float16, bfloat16, float32 and float64, "
                    f"and the element is {self._src}"
                )
            return self._add(Step(op, "source", (self._index(operands[0]),)))
        indices = tuple(map(self._number, operands))
        return self._add(Step(op, "condition" if op in _COMPARISONS else "number", indices))

    def _add(self, step: Step) -> int:
        index = self._index_of_step.setdefault(step, len(self._steps))
        if index == len(self._steps):
            if index == MAX_STEPS:
                raise TraceError(f"fn has more than the limit of {MAX_STEPS} steps")
            self._steps.append(step)
        return index

    def _index(self, operand: Operand) -> int:
        if isinstance(operand, Value):
            return self._index_of_value[id(operand)]
        return self._add(Step("constant", "number", (), constant_bits(operand, self._work)))

    def _kind(self, operand: Operand) -> str:
        return self._steps[self._index(operand)].kind

    def _number(self, operand: Operand) -> int:
        index = self._index(operand)
        kind = self._steps[index].kind
        if kind == "number":
            return index
        return self._add(Step("widen" if kind == "source" else "indicator", "number", (index,)))

    def _condition(self, operand: Operand) -> int:
        if self._kind(operand) == "condition":
            return self._index(operand)
        return self._add(Step("not_equal", "condition", (self._number(operand), self._index(0))))

    def _logical(self, operand: Operand) -> int:
        """An operand of & | ^ ~. On a number they would look bitwise, and not be."""
        if isinstance(operand, Value):
            kind = self._kind(operand)
            is_truth = kind == "condition" or (kind == "source" and format_of(self._src) is BOOL)
        else:
            is_truth = isinstance(operand, bool | np.bool_)
        if not is_truth:
            raise TraceError(
                "& | ^ ~ in fn take conditions, not numbers. They bind tighter than comparisons: "
                "write (x > 0) & (x < 1)"
            )
        return self._condition(operand)
