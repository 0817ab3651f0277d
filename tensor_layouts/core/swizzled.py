"""What a swizzle does to the values ``origin + modes``, found without visiting them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tensor_layouts.core import modes as flat
from tensor_layouts.core.bitmatrix import Span, are_disjoint, union
from tensor_layouts.core.modes import Mode
from tensor_layouts.core.swizzle import Swizzle

__all__ = ["affine_modes", "block_size", "near_corner", "period_of", "swizzled_range"]

_LARGEST_BITSET = 1 << 26
_LARGEST_SCAN = 1 << 20
_LARGEST_FIT = 1 << 14


def block_size(swizzle: Swizzle) -> int:
    """The swizzle permutes each aligned block of this many offsets within itself."""
    return 1 << swizzle.zzz_msk.bit_length()


def period_of(swizzle: Swizzle) -> int:
    """Adding a multiple of this before the swizzle is the same as adding it after."""
    return 1 << (swizzle.yyy_msk | swizzle.zzz_msk).bit_length()


def swizzled_range(swizzle: Swizzle, origin: int, modes: Sequence[Mode]) -> tuple[int, int] | None:
    """The least and the greatest swizzled value; None if only enumeration would tell."""
    low, high = flat.value_range(modes)
    if not swizzle.bits:
        return origin + low, origin + high
    if swizzle.shift < 0:
        pieces = flat.bit_supports(modes)
        masks = [mask for _, _, mask in pieces]
        if all(extent == 2 for extent, _, _ in pieces) and are_disjoint([origin, *masks]):
            return Span(map(swizzle, masks)).extremes(swizzle(origin))
        if block_size(swizzle) >> swizzle.base > _LARGEST_SCAN:
            return None
    nearest = near_corner(modes, block_size(swizzle))
    if nearest is None:
        return None
    return _extreme(swizzle, origin + low, nearest, 1), _extreme(
        swizzle, origin + high, nearest, -1
    )


def near_corner(modes: Sequence[Mode], window: int) -> Callable[[int], int] | None:
    """A search of the distances at which values lie from the least one.

    It gives the first distance that is at least its argument, or ``window`` if none is below
    that. Layouts are symmetric, so the same distances lead down from the greatest value.
    """
    moving = sorted((abs(stride), extent) for extent, stride in modes if stride and extent > 1)
    rows, reach = [], 0
    for stride, extent in moving:
        if stride >= window:
            break
        if stride <= reach:
            return _search_bitset(moving, window)
        rows.append((stride, reach))
        reach += (extent - 1) * stride

    def nearest(distance: int) -> int:
        if distance > reach:
            return window
        found = 0
        for stride, row_reach in reversed(rows):
            # The first row that reaches as far.
            found += max(-((found + row_reach - distance) // stride), 0) * stride
        return min(found, window)

    return nearest


def _search_bitset(moving: list[tuple[int, int]], window: int) -> Callable[[int], int] | None:
    """`near_corner` for modes that interleave: bit ``d`` is set when a value lies ``d`` away."""
    width = min(window, 1 + sum((extent - 1) * stride for stride, extent in moving))
    if width > _LARGEST_BITSET:
        return None
    reachable, inside = 1, (1 << width) - 1
    for stride, extent in moving:
        covered = 1
        while covered < extent and covered * stride < width:
            more = min(covered, extent - covered)
            reachable = (reachable | reachable << more * stride) & inside
            covered += more
    occupied = bin(reachable)[:1:-1]
    return lambda distance: found if (found := occupied.find("1", distance)) >= 0 else window


def _extreme(swizzle: Swizzle, corner: int, nearest: Callable[[int], int], inward: int) -> int:
    """The extreme swizzled value, which lies in the block of the extreme value ``corner``."""

    def outermost(target: int, width: int) -> int | None:
        """The first value that the swizzle sends into an aligned range, which it moves whole."""
        source = swizzle(target) & -width
        start = (source + (0 if inward > 0 else width - 1) - corner) * inward
        distance = nearest(max(start, 0))
        return corner + inward * distance if distance < start + width else None

    width, chunk = block_size(swizzle), 1 << swizzle.base
    start = corner & -width
    while swizzle.shift > 0 and width > chunk:
        # The source bits are fixed in a block, so its halves stay whole too.
        width //= 2
        outer, other = (start, start + width)[::inward]
        start = other if outermost(outer, width) is None else outer
    values = (outermost(target, chunk) for target in range(start, start + width, chunk)[::inward])
    return int(swizzle(next(value for value in values if value is not None)))


def affine_modes(swizzle: Swizzle, origin: int, modes: Sequence[Mode]) -> list[list[Mode]] | None:
    """Modes, grouped by mode, for ``swizzle(origin + x) - swizzle(origin)``, if it has any."""
    fields = swizzle.yyy_msk | swizzle.zzz_msk
    period = period_of(swizzle)
    groups = [flat.bit_supports([mode]) for mode in modes]
    pieces = [piece for group in groups for piece in group if piece[1] % period]
    masks = [mask % period if mask > 0 else mask for _, _, mask in pieces]
    whole_bits = all(extent == 2 or not mask & fields for extent, _, mask in pieces)
    if not (whole_bits and are_disjoint([origin % period, *masks])):
        return _fitted_modes(swizzle, origin, modes, period)
    # No carries: affine unless one coordinate bit flips an offset bit that another sets.
    moving = union(masks)
    if any(swizzle._flips(mask) & moving & ~mask for mask in masks):
        return None
    start = swizzle(origin)
    return [
        flat.coalesce([(extent, swizzle(origin + step) - start) for extent, step, _ in group])
        or [mode]
        for mode, group in zip(modes, groups, strict=True)
    ]


def _fitted_modes(
    swizzle: Swizzle, origin: int, modes: Sequence[Mode], period: int
) -> list[list[Mode]] | None:
    """`affine_modes` by looking at one period of each mode; later periods only repeat it."""
    heads = []
    for extent, stride in modes:
        cycle = period // math.gcd(period, stride)
        heads.append((extent if extent % cycle else cycle, stride))
    if flat.size(heads) > _LARGEST_FIT or period + sum(abs(n * d) for n, d in heads) >> 62:
        return None
    from tensor_layouts.core.tables import fit, mode_table

    values = swizzle(origin % period + mode_table(heads))
    fitted = fit(values - values[0], [extent for extent, _ in heads])
    if fitted is None:
        return None
    return [
        flat.coalesce([*group, (extent // head, head * stride)]) or [(extent, stride)]
        for group, (extent, stride), (head, _) in zip(fitted, modes, heads, strict=True)
    ]
