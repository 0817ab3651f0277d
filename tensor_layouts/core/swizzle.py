"""`Swizzle`: the XOR of one bit field of an offset into another."""

from __future__ import annotations

from typing import Any

from tensor_layouts.core.evaluate import as_index, check_fits_int64
from tensor_layouts.core.scalars import as_int, is_array, log2
from tensor_layouts.errors import LayoutError, operation

__all__ = ["Swizzle", "make_swizzle"]

MAX_SWIZZLE_BITS = 128


class Swizzle:
    """XOR the ``bits`` bits that start at ``base + shift`` into those that start at ``base``.

    A negative ``shift`` works the other way round: the field at ``base`` is the source.
    A swizzle is its own inverse.

    >>> [Swizzle(2, 0, 2)(offset) for offset in range(4, 12)]
    [5, 4, 7, 6, 10, 11, 8, 9]
    """

    __slots__ = ("_base", "_bits", "_shift", "_source")

    def __init__(self, bits: int, base: int, shift: int) -> None:
        self._bits = bits = as_int(bits, "a swizzle's bits")
        self._base = base = as_int(base, "a swizzle's base")
        self._shift = shift = as_int(shift, "a swizzle's shift")
        if bits < 0 or base < 0:
            raise LayoutError(f"{self}: bits and base cannot be negative")
        if abs(shift) < bits:
            raise LayoutError(f"{self}: its two fields overlap; abs(shift) must be at least bits")
        if base + bits + abs(shift) > MAX_SWIZZLE_BITS:
            raise LayoutError(f"{self}: its fields pass the limit of {MAX_SWIZZLE_BITS} bits")
        self._source = ((1 << bits) - 1) << (base + max(shift, 0))

    @property
    def bits(self) -> int:
        """The width of each field."""
        return self._bits

    @property
    def base(self) -> int:
        """Where the lower field starts."""
        return self._base

    @property
    def shift(self) -> int:
        """How far the field that is read lies above the one that is flipped."""
        return self._shift

    @property
    def yyy_msk(self) -> int:
        """The bits that are read."""
        return self._source

    @property
    def zzz_msk(self) -> int:
        """The bits that are flipped."""
        return int(self._flips(self._source))

    def _flips(self, offset: Any) -> Any:
        source = offset & self._source
        return source >> self._shift if self._shift >= 0 else source << -self._shift

    def __call__(self, offset: Any) -> Any:
        if is_array(offset):
            check_fits_int64(self._source | self.zzz_msk)
            offset = as_index(offset)
        elif type(offset) is not int:
            offset = as_int(offset, "a swizzled offset")
        return offset ^ self._flips(offset)

    def _key(self) -> tuple[int, int, int]:
        return self._bits, self._base, self._shift

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Swizzle) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return Swizzle, self._key()

    def __repr__(self) -> str:
        return f"Swizzle({self._bits}, {self._base}, {self._shift})"


@operation
def make_swizzle(Y: int, Z: int) -> Swizzle | None:
    """The swizzle that XORs the bits ``Y`` into the bits ``Z``; ``None`` if both are zero."""
    source, target = as_int(Y, "a mask"), as_int(Z, "a mask")
    if source == target == 0:
        return None
    if source > 0 and target > 0 and not source & target:
        source_bit, target_bit = log2(source & -source), log2(target & -target)
        shift = source_bit - target_bit
        swizzle = Swizzle(source.bit_count(), min(source_bit, target_bit), shift)
        if (swizzle.yyy_msk, swizzle.zzz_msk) == (source, target):
            return swizzle
    raise LayoutError("the masks must be separate runs of equally many bits")
