"""A blueprint: all that lowering reads of a plan."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

from tensor_layouts.hardware.targets import Target
from tensor_layouts.kernels.ir.index import Value, product
from tensor_layouts.kernels.plan.reductions import Reduction, reduction_of
from tensor_layouts.kernels.plan.routes import Route
from tensor_layouts.kernels.plan.spread import Spread
from tensor_layouts.kernels.problem.problem import Problem

__all__ = ["Blueprint", "Hints", "Part", "tile_counts", "turns_of"]


def turns_of(problem: Problem, tile: tuple[int, ...]) -> tuple[Value, ...]:
    """The tiles that one block takes in turn along each axis, because they share a scale."""
    pairs = zip(problem.outputs[0].block or tile, tile, strict=True)
    return tuple((extent + (step - 1)) // step for extent, step in pairs)


def tile_counts(problem: Problem, tile: tuple[int, ...]) -> tuple[Value, ...]:
    """The blocks along each axis."""
    counts = ((n + (step - 1)) // step for n, step in zip(problem.extents, tile, strict=True))
    pairs = zip(counts, turns_of(problem, tile), strict=True)
    return tuple(1 if count == turns else (count + (turns - 1)) // turns for count, turns in pairs)


@dataclass(frozen=True)
class Part:
    """One problem, cut into tiles. A block takes a tile."""

    problem: Problem
    tile: tuple[int, ...]
    order: tuple[tuple[int, Value], ...]
    """The digits of a block's number, fastest first, as (axis, radix)."""
    staging: Route | None
    """The source's way into shared memory. Without it, each output's threads read the source."""
    stores: tuple[Route, ...]
    """For each output."""
    estimate: str = field(default="", compare=False)
    dense: Route | None = field(default=None, compare=False)
    """The staging with neither swizzle nor padding, to compare wavefronts with."""

    @functools.cached_property
    def grid(self) -> tuple[Value, ...]:
        return tile_counts(self.problem, self.tile)

    @functools.cached_property
    def blocks(self) -> Value:
        return product(radix for _, radix in self.order)

    @property
    def routes(self) -> tuple[Route, ...]:
        return (self.staging, *self.stores) if self.staging else self.stores

    @functools.cached_property
    def turns(self) -> tuple[Value, ...]:
        return turns_of(self.problem, self.tile)

    @functools.cached_property
    def reductions(self) -> tuple[Reduction, ...]:
        """For each output, if they have scales."""
        found = []
        for (_, scales, block), route in zip(self.problem.outputs, self.stores, strict=True):
            if scales:
                inside = tuple(
                    n if isinstance(n, int) and n != whole and n < step else step
                    for n, whole, step in zip(block, self.problem.extents, self.tile, strict=True)
                )
                found.append(reduction_of(route, inside, spans_tiles=product(self.turns) != 1))
        return tuple(found)

    @property
    def shared_bytes(self) -> int:
        tile = -(-self.staging.shared_size * self.staging.operand.bits // 8) if self.staging else 0
        return tile + 4 * sum(each.shared_words for each in self.reductions)


class Hints(NamedTuple):
    """What changes only how soon data comes. The plain form has none."""

    early: bool = False
    """The kernel may be launched while the one before it ends, and waits for that."""
    early_blocks: int = 0
    """So many blocks bring their source into L2 meanwhile."""
    prefetch: int = 0
    """Bytes that each read brings into L2, for the next tile along the source."""
    evict_last: bool = False
    scales: bool = False
    """L2 fetches the sectors of a tile's scales while it is staged, since each is only a part."""
    released: int = 0
    """The last blocks take ``evict_last`` back from so many bytes: those that were read last."""
    names_policy: bool = False
    """Reads say that L2 should treat them as usual, which starts the first one 20 ns sooner."""
    predicated_reads: bool = False
    """No branch parts the reads that fill shared memory, so they start sooner."""
    predicated_writes: bool = False
    """None precedes the writes, so their addresses are worked out while the reads are under way."""
    quick_edges: bool = False
    """The loose elements at the ends of rows and of the source do not wait for the vectors."""
    spread: Spread | None = None
    """Consecutive blocks take tiles that lie far apart along an axis."""

    @property
    def policy(self) -> str:
        return "evict_last" if self.evict_last else "evict_unchanged" * self.names_policy

    def without_hold(self) -> Hints:
        """A hold that the user asked for has no release, and stays."""
        return self._replace(evict_last=False, released=0) if self.released else self


@dataclass(frozen=True)
class Blueprint:
    parts: tuple[Part, ...]
    threads: int
    """The threads in a block."""
    target: Target
    hints: Hints = Hints()  # noqa: RUF009
    resident_blocks: int = 0
    """Blocks that must fit a multiprocessor at once, which caps the registers; 0 for no cap."""

    def __post_init__(self) -> None:
        if any(part.staging and not part.staging.held for part in self.parts):
            vars(self).update(hints=self.hints.without_hold())  # cp.async carries no policy

    @functools.cached_property
    def blocks(self) -> Value:
        return sum((part.blocks for part in self.parts), 0)
