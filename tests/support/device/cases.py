"""What a copy between two ends must leave behind, from the layouts' own values."""

import numpy as np
from support.device.runners import Case, random_elements

from tensor_layouts import Tensor, rank, size
from tensor_layouts.kernels.device import Global, Registers, Shared

SPACES = {Global: "global", Shared: "shared", Registers: "registers"}


def places(end, numbers, sizes):
    """By column-major index in the chosen tile: the offset, or -1. And the buffer's length."""
    layout, origin = end.layout, 0
    if isinstance(layout, Tensor):
        layout, origin = layout.layout, layout.offset
    layout = layout.subs(sizes) if isinstance(end, Global) else layout
    shape = layout.shape if isinstance(layout.shape, tuple) else (layout.shape,)
    extents = [size(mode) for mode in shape]
    tile = [*(end.tile or extents), *[1] * rank(layout)][: len(extents)]
    inside = np.unravel_index(np.arange(np.prod(tile)), tile, order="F")
    at = [c + n * step for c, n, step in zip(inside, numbers or [0] * len(tile), tile, strict=True)]
    real = np.all([c < n for c, n in zip(at, extents, strict=True)], axis=0)
    every = layout(np.arange(size(layout))) + origin
    offsets = every[np.ravel_multi_index(at, extents, order="F", mode="clip")]
    return np.where(real, offsets, -1), int(every.max()) + 1


def case_of(function, src, dst, nbytes, *, threads=1, at=((), ()), sizes=None, held=None):
    """``held`` gives, by (thread, register), the index in the tile of what the register holds."""
    sizes = sizes or {}
    if isinstance(src, Registers):
        tile = random_elements(held.max() + 1, nbytes, 1)
        source = np.ascontiguousarray(tile[held])
    else:
        offsets, length = places(src, at[0], sizes)
        source = random_elements(length, nbytes, 1)
        tile = np.append(source, np.zeros(1, source.dtype))[offsets]
    if isinstance(dst, Registers):
        target, expected = random_elements(held.shape, nbytes, 2), tile[held]
    else:
        offsets, length = places(dst, at[1], sizes)
        target = random_elements(length, nbytes, 2)
        expected = target.copy()
        expected[offsets[offsets >= 0]] = tile[offsets >= 0]
    spaces = SPACES[type(src)], SPACES[type(dst)]
    return Case(function, spaces, threads, source, target, expected, (*at[0], *at[1]), sizes)
