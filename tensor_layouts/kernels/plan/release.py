"""Which lines of its source a large copy reads last.

A copy is faster if it reads with ``evict_last``: L2 then makes room among those lines, and writes
the stores back in order. But L2 keeps the latest of them after the kernel ends, at the expense of
the kernels that follow. So the last blocks release them.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple, cast

from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.hardware.targets import LINE_BYTES
from tensor_layouts.kernels.plan.blueprint import Part
from tensor_layouts.kernels.problem.problem import Canonical

__all__ = ["Lines", "can_release", "last_lines"]

_Box = tuple[range, ...]


class Lines(NamedTuple):
    """A box of the source as rows, in which no gap is as long as a line. All count elements."""

    origin: int
    length: int
    step: int
    """Those in a line."""
    rows: tuple[tuple[int, int], ...]
    """(extent, stride) of each axis that counts rows, by increasing stride."""

    @property
    def in_a_row(self) -> int:
        """With one more for a row's end, since a row may start anywhere in a line."""
        return int(ceil_div(self.length - 1, self.step)) + 1

    @property
    def total(self) -> int:
        return self.in_a_row * math.prod(extent for extent, _ in self.rows)

    @property
    def size(self) -> int:
        """The least bytes that the rows take in L2."""
        lines = int(ceil_div(self.length, self.step))
        return LINE_BYTES * lines * math.prod(extent for extent, _ in self.rows)


def _lines(problem: Canonical, box: _Box) -> Lines:
    origin, length, step = cast(int, problem.src.origin), 1, LINE_BYTES // problem.src.itemsize
    rows: list[tuple[int, int]] = []
    for k in problem.src_order:
        stride, extent = cast(int, problem.src.strides[k]), len(box[k])
        origin += min(stride * box[k][0], stride * box[k][-1])
        if abs(stride) < length + step:
            length += abs(stride) * (extent - 1)
        elif extent > 1:
            rows.append((extent, abs(stride)))
    return Lines(origin, length, step, tuple(rows))


def _whole(problem: Canonical) -> _Box:
    return tuple(map(range, problem.typical_extents))


def can_release(problem: Canonical, size: int) -> bool:
    """Whether the source is much larger than ``size`` bytes, and its lines can be counted."""
    if problem.typical_sizes or problem.src.remaps:
        return False
    lines = _lines(problem, _whole(problem))
    span = lines.length
    for extent, stride in lines.rows:
        if stride < span:
            return False
        span += (extent - 1) * stride
    return lines.size >= 2 * size


def last_lines(part: Part, size: int) -> list[Lines]:
    """Nearly ``size`` bytes that the last blocks read, in a few boxes, the latest first."""
    problem, steps, digits = cast(Canonical, part.problem), list(part.tile), []
    for k, radix in part.order:
        digits.append((k, steps[k]))
        steps[k] *= cast(int, radix)
    return _last_of(problem, _whole(problem), digits, size, size // 8)


def _last_of(
    problem: Canonical, box: _Box, digits: Sequence[tuple[int, int]], size: int, slack: int
) -> list[Lines]:
    """``digits`` has (axis, step) for each digit of a block's number in the box, fastest first."""
    if not digits:
        return [_lines(problem, box)]
    *faster, (k, step) = digits

    def cut(start: int, stop: int | None = None) -> _Box:
        return *box[:k], box[k][start:stop], *box[k + 1 :]

    starts = range(0, len(box[k]), step)[::-1]
    fitting = bisect.bisect(starts, size, key=lambda at: _lines(problem, cut(at)).size)
    found = [_lines(problem, cut(starts[fitting - 1]))] if fitting else []
    missing = size - sum(lines.size for lines in found)
    if missing <= slack or fitting == len(starts):
        return found
    before = cut(starts[fitting], starts[fitting] + step)
    return found + _last_of(problem, before, faster, missing, slack)
