"""The order of a tile's modes in memory, which the swizzle search reorders, blocks and pads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensor_layouts.algebra.queries import integer_modes
from tensor_layouts.core import modes as flat
from tensor_layouts.core.layout import Layout, regroup, top_modes

__all__ = ["Arrangement"]


class _Piece(NamedTuple):
    """A leaf of the tile's shape, or a factor of one, with its ``step`` in the 1-D index."""

    step: int
    extent: int
    leaf: int
    mode: int

    def cut(self, extent: int) -> tuple[_Piece, _Piece]:
        """The first ``extent`` steps, and their repeats."""
        rest = self._replace(step=self.step * extent, extent=self.extent // extent)
        return self._replace(extent=extent), rest


@dataclass(frozen=True)
class Arrangement:
    """The pieces of a tile, fastest first, packed densely but for ``alignment``."""

    tile: Layout
    pieces: tuple[_Piece, ...]
    alignment: int = 1
    """Each stride that is at least this large is rounded up to a multiple of it."""

    @classmethod
    def of(cls, tile: Layout) -> Arrangement:
        """In the order of the tile's own strides."""
        modes = [k for k, mode in enumerate(top_modes(tile)) for _ in mode._modes]
        by_stride = sorted(
            (abs(stride), _Piece(step, extent, leaf, modes[leaf]))
            for leaf, (stride, extent, step) in enumerate(flat.indexed(integer_modes(tile)))
            if extent > 1
        )
        return cls(tile, tuple(piece for _, piece in by_stride))

    @property
    def pitches(self) -> list[int]:
        """The stride of each piece, and then the whole span."""
        pitches = [1]
        for piece in self.pieces:
            pitch = pitches[-1] * piece.extent
            pitches.append(pitch + (-pitch % self.alignment if pitch > self.alignment else 0))
        return pitches

    @property
    def leaf_pitches(self) -> list[int]:
        """The pitches between one leaf and the next, where padding splits none."""
        steps = zip(self.pieces, self.pieces[1:], self.pitches[1:], strict=False)
        return [pitch for below, above, pitch in steps if below.leaf != above.leaf]

    @property
    def row_length(self) -> int:
        """The elements of the fastest mode that lie side by side, in order."""
        length = 1
        for piece in self.pieces:
            if piece.mode != self.pieces[0].mode or piece.step != self.pieces[0].step * length:
                break
            length *= piece.extent
        return length

    def layout(self, padding: Mapping[int, int] | None = None) -> Layout:
        """The layout, with ``padding[pitch]`` unused elements after each ``pitch`` addresses."""
        groups: list[list[flat.Mode]] = [[] for _ in self.tile._modes]
        for piece, stride in sorted(zip(self.pieces, self.pitches, strict=False)):
            extra = sum(stride // pitch * pad for pitch, pad in (padding or {}).items())
            groups[piece.leaf].append((piece.extent, stride + extra))
        pairs = zip(groups, self.tile._modes, strict=True)
        return regroup(self.tile.shape, [flat.coalesce(group) or [leaf] for group, leaf in pairs])

    def led_by(self, steps: Sequence[int]) -> Arrangement | None:
        """With these index steps as the lowest address bits, if the shape has room for them."""
        leading, rest = list[_Piece](), list(self.pieces)
        for step in steps:
            holders = [p for p in rest if step % p.step == 0 and 0 < step // p.step < p.extent]
            if not holders or holders[0].extent % (2 * step // holders[0].step):
                return None
            position = rest.index(holders[0])
            below, others = holders[0].cut(step // holders[0].step)
            bit, above = others.cut(2)
            leading.append(bit)
            # The rest of the leaf follows at once, so that it need not be split.
            rest[position : position + 1] = [below] * (below.extent > 1)
            rest = [above] * (above.extent > 1) + rest
        return Arrangement(self.tile, (*leading, *rest), 1 << len(steps))

    def in_blocks(self, width: int) -> Arrangement | None:
        """With rows cut to ``width`` elements, and all rows of one such block stored together."""
        if self.row_length % width:
            return None
        block, rest, filled = list[_Piece](), list(self.pieces), 1
        while filled < width:
            taken = min(rest[0].extent, width // filled)
            if rest[0].extent % taken or width % (filled * taken):
                return None
            head, tail = rest[0].cut(taken)
            block.append(head)
            rest[:1] = [tail] * (tail.extent > 1)
            filled *= taken
        across = self.pieces[0].mode
        down = next((piece.mode for piece in rest if piece.mode != across), None)
        rest.sort(key=lambda piece: piece.mode != down)
        return Arrangement(self.tile, (*block, *rest))
