"""Kernels that serve many shapes, so that a new sequence length needs no planning.

Copies have the same *form* if their axes come in the same order and the same strides follow from
the extents. The other strides and the extents are a copy's *numbers*. Once copies of one form have
differed in a number, it becomes a run-time argument of a *family*'s kernel.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tensor_layouts.hardware.targets import SECTOR_BYTES
from tensor_layouts.kernels.build import Build, build
from tensor_layouts.kernels.ir.index import Value, variable
from tensor_layouts.kernels.ir.symbols import MAX_SIZE
from tensor_layouts.kernels.planner.cost import estimate
from tensor_layouts.kernels.planner.search import ranked
from tensor_layouts.kernels.problem.problem import Axis, Canonical
from tensor_layouts.kernels.problem.request import Request

__all__ = ["History", "history_of"]

_FREE_SHAPES = 4
"""So many shapes of a form may each wait for the kernel that suits it best."""
_SHAPES_FOR_A_COMPILE = 40
"""After those, it takes this many new shapes to earn a kernel that is merely better."""
_SIZE_CLASSES = (9 << 20, 3 << 20), (100 << 20, 20 << 20), (math.inf, 400 << 20)
"""Copies that move fewer bytes than the first number are planned as if they moved the second."""
_TINY_EXTENT = 32
_TOLERATED_LOSSES = 0.04, 0.1, 0.2, 0.4
"""By how many like shapes have been seen: the more there are, the more compiles a loss saves."""

_Numbers = tuple[int, ...]
_FOLLOWS, _FREE = -1, -2


class _Form(NamedTuple):
    """For the source and the destination, the axes by stride as (axis, sign, step).

    The first step is the stride itself. Each other says whether the stride follows, as the span of
    the axis before, or is free, and so one of the numbers.
    """

    sides: tuple[tuple[tuple[int, int, int], ...], ...]
    itemsizes: tuple[int, int]

    @property
    def rank(self) -> int:
        return len(self.sides[0])

    def axes(self, numbers: Sequence[Value]) -> list[Axis]:
        extents, free, columns = numbers[: self.rank], iter(numbers[self.rank :]), []
        for side in self.sides:
            strides: list[Value] = [0] * self.rank
            span: Value = 0
            for axis, sign, step in side:
                stride = step if step >= 0 else span if step == _FOLLOWS else next(free)
                strides[axis], span = stride * sign, stride * extents[axis]
            columns.append(strides)
        return [*map(Axis, extents, *columns)]

    def moved_bytes(self, numbers: _Numbers) -> int:
        return math.prod(numbers[: self.rank]) * sum(self.itemsizes)


def _form_of(axes: Sequence[Sequence[int]], itemsizes: tuple[int, int]) -> tuple[_Form, _Numbers]:
    numbers, sides = [axis[0] for axis in axes], []
    for column in (1, 2):
        side, span = [], 0
        for stride, k in sorted((abs(axis[column]), k) for k, axis in enumerate(axes)):
            step = stride if not span else _FOLLOWS if stride == span else _FREE
            numbers += [stride] * (step == _FREE)
            side.append((k, -1 if axes[k][column] < 0 else 1, step))
            span = stride * axes[k][0]
        sides.append(tuple(side))
    return _Form(tuple(sides), itemsizes), tuple(numbers)


class _Class(NamedTuple):
    """What, besides its constants, decides which kernel is best for some numbers."""

    size: int
    is_tiny: bool
    multiples: _Numbers
    """Of each number that varies."""


class _Shapes(NamedTuple):
    """All that differ from one copy's numbers only at some positions."""

    form: _Form
    constants: tuple[tuple[int, int], ...]
    """As (position, value)."""
    varying: tuple[tuple[int, int], ...]
    """As (position, the multiple at which that number keeps rows aligned)."""

    @classmethod
    def around(cls, form: _Form, numbers: _Numbers, varying: Sequence[int]) -> _Shapes:
        axes: list[Any] = form.axes([1 if k in varying else n for k, n in enumerate(numbers)])
        steps = [math.gcd(a.src * form.itemsizes[0], a.dst * form.itemsizes[1]) for a in axes]
        for side, itemsize in zip(form.sides, form.itemsizes, strict=True):
            steps += [itemsize for *_, step in side if step == _FREE]
        constants = tuple((k, n) for k, n in enumerate(numbers) if k not in varying)
        grains = ((k, SECTOR_BYTES // math.gcd(SECTOR_BYTES, steps[k])) for k in varying)
        return cls(form, constants, tuple(grains))

    @functools.lru_cache(maxsize=4)  # noqa: B019, since a copy's families share their shapes
    def class_of(self, numbers: _Numbers) -> _Class:
        moved = self.form.moved_bytes(numbers)
        size = sum(moved >= limit for limit, _ in _SIZE_CLASSES)
        if any(numbers[k] < _TINY_EXTENT and grain > 1 for k, grain in self.varying):
            return _Class(size, True, (1,) * len(self.varying))
        common = [(math.gcd(numbers[k], grain), grain) for k, grain in self.varying]
        return _Class(size, False, tuple(n if 2 * n >= grain else 1 for n, grain in common))

    def sizes(self, numbers: _Numbers) -> dict[str, int]:
        return {f"n{k}": numbers[k] for k, _ in self.varying}

    def highest(self, numbers: _Numbers) -> _Numbers:
        """Limits under which offsets stay 32 bits wide, if those leave room to grow."""
        varying, sizes = dict(self.varying), self.form.itemsizes

        def reach(growth: int) -> int:
            grown = [n * growth if k in varying else n for k, n in enumerate(numbers)]
            axes: list[Any] = self.form.axes(grown)
            return max(sum(a[0] * abs(a[1 + k]) for a in axes) * sizes[k] for k in (0, 1))

        growths = (1 << bits for bits in range(30, 0, -1) if reach(1 << bits) < 1 << 31)
        growth = next(growths, MAX_SIZE)
        return tuple(min(numbers[k] * growth, MAX_SIZE) for k in varying)

    def request(self, fixed: Request, numbers: _Numbers, suits: _Class) -> Request:
        """With the numbers that vary as arguments."""
        form, general, hints = self.form, list[Value](numbers), {}
        extents = [k for k, _ in self.varying if k < form.rank]
        scale = _SIZE_CLASSES[suits.size][1] / form.moved_bytes(numbers)
        limits = zip(self.varying, suits.multiples, self.highest(numbers), strict=True)
        for (k, _), multiple, most in limits:
            general[k], typical = variable(f"n{k}", 1, most, multiple), numbers[k]
            if k in extents and not suits.is_tiny:
                typical = min(max(int(typical * scale ** (1 / len(extents))), _TINY_EXTENT), most)
            hints[f"n{k}"] = max(typical // multiple, 1) * multiple
        problem = replace(_problem(fixed).with_axes(form.axes(general)), hints=(*hints.items(),))
        return replace(fixed, parts=(problem,), sizes=tuple(hints))


def _problem(request: Request) -> Canonical:
    assert isinstance(request.parts[0], Canonical)
    return request.parts[0]


class _Family(NamedTuple):
    shapes: _Shapes
    suits: _Class
    highest: _Numbers
    largest_size: int
    build: Build

    def misfit(self, numbers: _Numbers) -> tuple[int, ...] | None:
        """None if it cannot serve. Otherwise zeros if no kernel for its shapes would be better."""
        shapes, own = self.shapes, self.suits
        for k, value in shapes.constants:
            if numbers[k] != value:
                return None
        for (k, _), multiple, most in zip(shapes.varying, own.multiples, self.highest, strict=True):
            if numbers[k] % multiple or numbers[k] > most:
                return None
        if (best := shapes.class_of(numbers)).size > self.largest_size:
            return None
        unused = max(math.prod(best.multiples) // math.prod(own.multiples) - 1, 0)
        return best.is_tiny != own.is_tiny, unused, abs(best.size - own.size)


class History:
    """The copies of one form, and the families that they have led to."""

    def __init__(self, form: _Form) -> None:
        self.form, self.count, self.paid_up_to = form, 0, _FREE_SHAPES
        self.recent: collections.deque[_Numbers] = collections.deque(maxlen=16)
        self.families: list[_Family] = []

    def _best(self, numbers: _Numbers) -> tuple[_Family | None, bool]:
        """The family that serves best, and whether another would be better."""
        poor: dict[tuple[int, ...], _Family] = {}
        for family in self.families:
            if misfit := family.misfit(numbers):
                if not any(misfit):
                    return family, False
                poor.setdefault(misfit, family)
        return (poor[min(poor)] if poor else None), True

    def _may_compile(self) -> bool:
        return self.count < _FREE_SHAPES or self.count >= self.paid_up_to + _SHAPES_FOR_A_COMPILE

    def shared(self, numbers: _Numbers) -> tuple[Build, dict[str, int]] | None:
        """A kernel and its sizes, if there is nothing to plan."""
        family, is_poor = self._best(numbers)
        if not family or self.count < _FREE_SHAPES or (is_poor and self._may_compile()):
            return None
        self.count += 1
        self.recent.append(numbers)
        return family.build, family.shapes.sizes(numbers)

    def planned(
        self, numbers: _Numbers, request: Request, warm: Callable[[Build], object]
    ) -> tuple[Build, dict[str, int]]:
        """``warm`` compiles a kernel that later shapes will need."""
        family, is_poor = self._best(numbers)
        if family is None:
            shapes, seen = self._like(numbers)
            family = shapes and self._found(request, numbers, shapes, seen)
        elif is_poor and self._may_compile():
            self.paid_up_to += _SHAPES_FOR_A_COMPILE * (self.count >= _FREE_SHAPES)
            family = self._found(request, numbers, family.shapes, self.count) or family
        self.count += 1
        self.recent.append(numbers)
        if family is None:
            return build(request), {}
        if self.count == _FREE_SHAPES and all(max(f.suits.multiples) > 1 for f in self.families):
            any_length = family.suits._replace(multiples=(1,) * len(family.suits.multiples))
            warm(self._add(request, numbers, family.shapes, any_length).build)
        return family.build, family.shapes.sizes(numbers)

    def _like(self, numbers: _Numbers) -> tuple[_Shapes | None, int]:
        """The shapes that enough earlier copies share with this one, and how many those are."""
        rank, counts = self.form.rank, collections.Counter[tuple[bool, _Numbers]]()
        for earlier in list(self.recent):
            varying = tuple(k for k, number in enumerate(numbers) if number != earlier[k])
            # Extents that change together, as both of an attention map do, count as one.
            changes = {(numbers[k], earlier[k]) for k in varying if k < rank}
            if varying and max(numbers[k] for k in varying) <= MAX_SIZE:
                counts[len(changes) > 1, varying] += 1
        is_small = self.form.moved_bytes(numbers) < _SIZE_CLASSES[0][0]
        for (are_several, varying), count in sorted(counts.items(), key=lambda c: len(c[0][1])):
            # Shapes that have little in common may be unrelated, and then want their own kernels.
            keeps_one = not set(range(rank)) <= set(varying)
            if not are_several or (count >= 3 if keeps_one else count >= 12 and is_small):
                return _Shapes.around(self.form, numbers, varying), count
        return None, 0

    def _found(
        self, request: Request, numbers: _Numbers, shapes: _Shapes, seen: int
    ) -> _Family | None:
        """A new family, unless it would be too much slower than a kernel for these very numbers."""
        suits, target = shapes.class_of(numbers), request.style.target
        if suits.size and seen <= len(_TOLERATED_LOSSES):
            shared, own = (
                ranked(_problem(each), target, None, hopeful=True)[0]
                for each in (shapes.request(request, numbers, suits), request)
            )
            tolerated = estimate(own).total * (1 + _TOLERATED_LOSSES[seen - 1])
            if estimate(shared, shapes.sizes(numbers)).total > tolerated:
                return None
        return self._add(request, numbers, shapes, suits)

    def _add(self, request: Request, numbers: _Numbers, shapes: _Shapes, suits: _Class) -> _Family:
        rank, made = self.form.rank, build(shapes.request(request, numbers, suits))
        takes_any = len(set(numbers[:rank])) > 1 and all(k >= rank for k, _ in shapes.constants)
        largest = suits.size if takes_any else len(_SIZE_CLASSES)
        self.families.append(_Family(shapes, suits, shapes.highest(numbers), largest, made))
        return self.families[-1]


@functools.lru_cache(maxsize=1024)
def _history(form: _Form, rest: Hashable) -> History:
    return History(form)


def history_of(
    axes: Sequence[Sequence[int]], itemsizes: tuple[int, int], rest: Hashable
) -> tuple[History, _Numbers]:
    """For a copy with these canonical axes, with its numbers. ``rest`` is all else that matters."""
    form, numbers = _form_of(axes, itemsizes)
    return _history(form, rest), numbers
