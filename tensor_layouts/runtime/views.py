"""Where a device array's elements lie.

A call that a warm cache can serve reads only plain numbers here, so the algebra and the element
types, which are slow to import, are loaded when first needed.
"""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from tensor_layouts.runtime import driver

if TYPE_CHECKING:
    from tensor_layouts.core.layout import Layout
    from tensor_layouts.dtypes import DType

__all__ = ["UNKNOWN_DEVICE", "Geometry", "View", "common_device", "overlap"]

UNKNOWN_DEVICE = -2
_MOST_OVERLAP_WORK = 1 << 20
_ADDRESSES = 1 << 64

Geometry: TypeAlias = tuple[Any, ...]
"""(shape, strides, dtype, device, whether strides count bytes), as the library gives them."""


class View(NamedTuple):
    """A geometry in the same terms for every library."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    native_dtype: Any
    device: int

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def of(geometry: Geometry) -> View:
        shape, strides, dtype, device, in_bytes = geometry
        shape = tuple(shape)
        if dtype.itemsize.bit_count() != 1:
            _as_dtype(dtype)  # raises
        if not strides:
            dense = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
            return View(shape, dense, dtype, device)
        if in_bytes:
            if any(d % dtype.itemsize for n, d in zip(shape, strides, strict=True) if n > 1):
                raise ValueError(f"the byte strides {strides} are not whole elements of {dtype}")
            strides = [stride // dtype.itemsize for stride in strides]
        # Some versions of CuPy export a negative stride through DLPack as if it were unsigned.
        if 2 * max(strides) >= (span := _ADDRESSES // dtype.itemsize):
            strides = [(stride + span // 2) % span - span // 2 for stride in strides]
        return View(shape, tuple(strides), dtype, device)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return int(self.native_dtype.itemsize)

    @property
    def dtype(self) -> DType:
        return _as_dtype(self.native_dtype)

    @property
    def layout(self) -> Layout:
        from tensor_layouts.core.layout import Layout

        return Layout(self.shape, self.strides)

    @property
    def is_contiguous(self) -> bool:
        step = 1
        for extent, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if extent > 1 and stride != step:
                return not self.size
            step *= extent
        return True

    def byte_range(self) -> tuple[int, int]:
        """The bytes that the array touches, half-open and relative to its pointer."""
        if not self.size:
            return 0, 0
        ends, itemsize = [0, 1], self.itemsize
        for extent, stride in zip(self.shape, self.strides, strict=True):
            ends[stride > 0] += (extent - 1) * stride
        return ends[0] * itemsize, ends[1] * itemsize


def _as_dtype(native: Any) -> DType:
    from tensor_layouts.dtypes import as_dtype

    return as_dtype(native)


def common_device(*arrays: tuple[View, int]) -> int:
    """The GPU that holds all of some non-empty arrays, each given with its pointer."""
    devices = {
        driver.device_of(pointer) if view.device == UNKNOWN_DEVICE else view.device
        for view, pointer in arrays
    }
    if len(devices) > 1:
        raise ValueError(f"the arrays are on different GPUs: {sorted(devices)}")
    return devices.pop()


class _Addresses:
    """An array's geometry for NumPy to reason about. Its memory is never touched."""

    def __init__(self, view: View, pointer: int) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (pointer, True),
            "typestr": f"|V{view.itemsize}",
            "shape": view.shape,
            "strides": tuple(stride * view.itemsize for stride in view.strides),
        }


def overlap(first: tuple[View, int], second: tuple[View, int]) -> bool:
    """Whether two arrays share a byte. Interleaved views of one buffer need not."""
    arrays = [np.asarray(_Addresses(*array)) for array in (first, second)]
    try:
        return np.shares_memory(arrays[0], arrays[1], max_work=_MOST_OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
