"""Colours, each written ``#rrggbb``."""

from __future__ import annotations

import colorsys
import functools
import itertools
import math
import re
from collections.abc import Callable
from typing import Any

from tensor_layouts.atoms import as_count

__all__ = [
    "BLANK",
    "CONFLICT",
    "INK",
    "LEVELS",
    "MUTED",
    "PAPER",
    "RULE",
    "as_color",
    "ink_on",
    "palette",
]

PAPER = "#ffffff"
INK = "#1b1f24"
MUTED = "#59636e"
RULE = "#6e7781"
BLANK = "#f6f8fa"
CONFLICT = "#d1001f"
LEVELS = ("#0550ae", "#a04100", "#6f2dbd", "#116329")
"""For the second level of nesting and those outside it."""

_GREYS_IN_A_RAMP = 8


def palette(count: int, *, colorize: bool, interleave: bool = False) -> Callable[[int], str]:
    """The fill for any integer, out of ``count`` fills that are light enough for dark text.

    Neighbours are easy to tell apart; with ``interleave``, each pair is two shades of one hue.
    """
    count = as_count(count, "num_colors")
    hues = (count + 1) // 2 if interleave else count
    # A step near the golden section, and coprime to the count, visits every hue once.
    step = next(s for s in itertools.count(hues * 382 // 1000) if math.gcd(s, hues) == 1)

    @functools.cache
    def fill(index: int) -> str:
        if not (colorize or interleave):
            shade = index if count <= _GREYS_IN_A_RAMP else index * step % count
            return _hex(0, 1 - 0.36 * shade / max(count - 1, 1), 0)
        place = (index // 2 if interleave else index) * step % hues
        lightness = (0.74, 0.9)[index % 2] if interleave else (0.77, 0.85)[place % 2]
        return _hex(0.6 + place / hues, lightness, 0.8)

    return lambda key: fill(key % count)


def _hex(hue: float, lightness: float, saturation: float) -> str:
    channels = colorsys.hls_to_rgb(hue % 1, lightness, saturation)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def as_color(color: Any, role: str) -> str:
    """A colour that the user gave. Any spelling but ``#rrggbb`` is read by matplotlib."""
    if isinstance(color, str) and re.fullmatch("#[0-9a-fA-F]{6}", color):
        return color.lower()
    from matplotlib.colors import is_color_like, to_hex

    if not is_color_like(color):
        raise ValueError(f"{role} must be a colour such as '#ffdc96' or 'gold', not {color!r}")
    return to_hex(color)


@functools.lru_cache(maxsize=1024)
def ink_on(fill: str) -> str:
    """The colour of text that can be read on ``fill``."""
    red, green, blue = bytes.fromhex(fill[1:])
    return INK if 0.299 * red + 0.587 * green + 0.114 * blue > 128 else PAPER
