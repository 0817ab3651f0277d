"""What a swizzle does to the values ``origin + modes``, found without visiting them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensor_layouts.core import modes as flat
from tensor_layouts.core.bitmatrix import Span, are_disjoint, union
from tensor_layouts.core.modes import Mode
from tensor_layouts.core.swizzle import Swizzle

__all__ = ["affine_modes", "block_size", "swizzled_range"]

_LARGEST_BITSET = 1 << 26
_LARGEST_FIT = 1 << 14


def block_size(swizzle: Swizzle) -> int:
    """The swizzle permutes each aligned block of this many offsets within itself."""
    return 1 << swizzle.zzz_msk.bit_length()


def swizzled_range(swizzle: Swizzle, origin: int, modes: Sequence[Mode]) -> tuple[int, int] | None:
    """The least and the greatest swizzled value; None if only enumeration would tell."""
    pieces = flat.bit_supports(modes)
    masks = [mask for _, _, mask in pieces]
    if all(extent == 2 for extent, _, _ in pieces) and are_disjoint([origin, *masks]):
        return Span(map(swizzle, masks)).extremes(swizzle(origin))
    low, high = flat.value_range(modes)
    block = block_size(swizzle)
    if min(block, high - low) > _LARGEST_BITSET or block >> swizzle.base > _LARGEST_BITSET >> 6:
        return None
    return _extreme(swizzle, origin + low, modes, 1), _extreme(swizzle, origin + high, modes, -1)


def _extreme(swizzle: Swizzle, corner: int, modes: Sequence[Mode], inward: int) -> int:
    """The extreme swizzled value, which lies in the block of the extreme value ``corner``."""
    block, chunk = block_size(swizzle), 1 << swizzle.base
    start = corner - corner % block
    window = block - corner % block if inward > 0 else corner % block + 1
    window = min(window, 1 + sum((extent - 1) * abs(stride) for extent, stride in modes))
    # Bit d is set when a value lies d away from the corner.
    reachable, inside = 1, (1 << window) - 1
    for extent, stride in modes:
        covered = 1
        while covered < extent and 0 < covered * abs(stride) < window:
            more = min(covered, extent - covered)
            reachable = (reachable | reachable << more * abs(stride)) & inside
            covered += more
    occupied = bin(reachable)[:1:-1]
    # A swizzle moves whole chunks, so look for the outermost chunk whose source is occupied.
    for target in range(start, start + block, chunk)[::inward]:
        nearest = (swizzle(target) + (0 if inward > 0 else chunk - 1) - corner) * inward
        distance = occupied.find("1", max(nearest, 0), max(nearest + chunk, 0))
        if distance >= 0:
            return int(swizzle(corner + inward * distance))
    raise AssertionError("the corner itself is a value")


def affine_modes(swizzle: Swizzle, origin: int, modes: Sequence[Mode]) -> list[list[Mode]] | None:
    """Modes, grouped by mode, for ``swizzle(origin + x) - swizzle(origin)``, if it has any."""
    fields = swizzle.yyy_msk | swizzle.zzz_msk
    period = 1 << fields.bit_length()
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
