"""Index expressions as C. Arithmetic is ``int``, and ``long long`` wherever a range needs it."""

from __future__ import annotations

from tensor_layouts.core.scalars import is_power_of_two, log2
from tensor_layouts.kernels.indexing import Atom, Value, bounds

__all__ = ["c_expression", "c_type"]

_INT_LIMIT = 1 << 31


def _fits(low: int, high: int) -> bool:
    return low > -_INT_LIMIT and high < _INT_LIMIT


def c_type(value: Value) -> str:
    """The narrowest type that holds every value."""
    return "int" if _fits(*bounds(value)) else "long long"


def c_expression(value: Value) -> str:
    return _value(value)[0]


def _widened(text: str, wide: bool) -> str:
    if wide:
        return text
    return f"{text}LL" if text.lstrip("-").isdigit() else f"static_cast<long long>({text})"


def _operand(value: Value) -> tuple[str, bool]:
    text, wide = _value(value)
    if isinstance(value, int):
        return text, wide
    (atom, coefficient), *others = value.terms.items()
    bare = coefficient == 1 and not others and not value.constant and _is_primary(atom)
    return text if bare else f"({text})", wide


def _is_primary(atom: Atom) -> bool:
    return not atom.operands or atom.name in ("min", "max")


def _atom(atom: Atom) -> tuple[str, bool]:
    """The text, and whether its C type is ``long long``."""
    needs_wide = not _fits(atom.low, atom.high)
    if not atom.operands:
        return atom.name, needs_wide
    if atom.name in ("min", "max"):
        arguments = [_value(operand) for operand in atom.operands]
        wide = any(is_wide for _, is_wide in arguments)
        texts = [_widened(text, is_wide) if wide else text for text, is_wide in arguments]
        return f"{atom.name}({', '.join(texts)})", wide
    operands = [_operand(operand) for operand in atom.operands]
    texts, wide = [text for text, _ in operands], any(is_wide for _, is_wide in operands)
    symbol, last = atom.name, atom.operands[-1]
    # Shifts and masks round down whatever the sign; / and % only ever see non-negative values.
    if symbol == "/" and isinstance(last, int) and is_power_of_two(last):
        return f"{texts[0]} >> {log2(last)}", operands[0][1]
    if symbol == "%" and isinstance(last, int) and is_power_of_two(last):
        return f"{texts[0]} & {last - 1}", wide
    if needs_wide:
        texts[0] = _widened(texts[0], operands[0][1] or operands[1][1])
    return f" {symbol} ".join(texts), wide or needs_wide


def _value(value: Value) -> tuple[str, bool]:
    if isinstance(value, int):
        return str(value), not _fits(value, value)
    (first, coefficient), *others = value.terms.items()
    if coefficient == 1 and not others and not value.constant:
        return _atom(first)
    terms, reach = [], abs(value.constant)
    for atom, coefficient in value.terms.items():
        text, wide = _atom(atom)
        peak = max(-atom.low, atom.high) * abs(coefficient)
        reach += peak
        if not (_is_primary(atom) or atom.name == "*"):
            text = f"({text})"
        if abs(coefficient) != 1:
            suffix = "LL" if peak >= _INT_LIMIT and not wide else ""
            text, wide = f"{text} * {abs(coefficient)}{suffix}", wide or bool(suffix)
        terms.append((coefficient < 0, text, wide))
    if value.constant:
        terms.append((value.constant < 0, *_value(abs(value.constant))))
    # C adds left to right, so a wide first term makes every partial sum wide.
    terms.sort(key=lambda term: (not term[2], term[0]))
    negative, text, wide = terms[0]
    if reach >= _INT_LIMIT:
        text, wide = _widened(text, wide), True
    rest = "".join(f" {'-' if minus else '+'} {item}" for minus, item, _ in terms[1:])
    return f"{'-' if negative else ''}{text}{rest}", wide
