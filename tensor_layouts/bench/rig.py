"""Buffers of random bits on the GPU, a check of every element, and the clock."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from tensor_layouts.bench.clocks import Clock, Mode, Work
from tensor_layouts.bench.suite import MAX_RANK, Case
from tensor_layouts.dtypes import DType
from tensor_layouts.kernels.numerics import elementwise
from tensor_layouts.runtime import driver
from tensor_layouts.runtime.compiler import compile_cubin
from tensor_layouts.runtime.staging import DeviceBuffer, DeviceView

__all__ = ["Rig"]

_ALIGNMENT = 512
"""Of an allocator's blocks."""
_MOST_COLD_ARRAYS = 1024
"""Flushing L2 is not enough: it keeps up to 9 MB that was read with evict_last."""
_BLOCKS, _THREADS = 4096, 256
_BITS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "u64", 16: "ulonglong2"}

_SCRAMBLE = """
typedef unsigned long long u64;
extern "C" __global__ void scramble(u64* words, u64 count) {
  for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    u64 x = (i + 1) * 0x9e3779b97f4a7c15ull;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
    words[i] = x ^ x >> 27;
  }
}
"""

# One element at a time, by division: it shares no indexing with the generator.
_COMPARE = """
typedef unsigned long long u64;
template <class T> __device__ bool differ(T a, T b) {{ return a != b; }}
__device__ bool differ(ulonglong2 a, ulonglong2 b) {{ return a.x != b.x || a.y != b.y; }}
{converters}
extern "C" __global__ void compare(const {src}* src, const {dst}* dst, u64 count, u64* table,
                                   int rank) {{
  for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {{
    u64 rest = i, from = 0;
    for (int k = rank - 1; k >= 0; --k) {{
      from += rest % table[1 + 2 * k] * table[2 + 2 * k];
      rest /= table[1 + 2 * k];
    }}
    if (differ(dst[i], static_cast<{dst}>({convert}(src[from])))) atomicAdd(table, 1ull);
  }}
}}
"""


def _kernel(source: str, name: str) -> driver.Launcher:
    gpu = driver.device(0)
    return gpu.launcher(gpu.load(compile_cubin(source, gpu.arch), name), _BLOCKS, _THREADS)


@functools.cache
def _comparer(src: DType, dst: DType) -> driver.Launcher:
    function = elementwise(src, dst)
    source = _COMPARE.format(
        converters="" if function.is_identity else "\n".join(function.cuda("convert")),
        convert="" if function.is_identity else "convert",
        src=_BITS[src.itemsize],
        dst=_BITS[dst.itemsize],
    )
    return _kernel(source, "compare")


class Rig:
    """Two buffers for arrays of ``size`` bytes, and a clock. Cold copies take arrays in turn."""

    def __init__(self, size: int, mode: Mode = "back-to-back") -> None:
        self.gpu = driver.device(0)
        self.clock = Clock(self.gpu, mode)
        size = max(2 * (size + _ALIGNMENT), 4 * self.gpu.l2_bytes) if mode == "cold" else size
        words = -(-size // 8)
        self.src, self.dst = DeviceBuffer(8 * words), DeviceBuffer(8 * words)
        self._table = DeviceBuffer(8 * (1 + 2 * MAX_RANK))
        _kernel(_SCRAMBLE, "scramble")(0, (self.src.pointer, words))

    def views(self, case: Case, offset: int = 0) -> tuple[DeviceView, DeviceView]:
        src, dst = case.layouts
        strides = [stride * case.src.itemsize for stride in src.stride]
        source = self.src.view(case.src.numpy, src.shape, strides, offset)
        return source, self.dst.view(case.dst.numpy, dst.shape, offset=offset)

    def mismatches(self, case: Case, run: Callable[[], object]) -> int:
        """How many elements ``run`` gets wrong, in a destination that held other bits before."""
        with self.gpu.current() as cuda:
            driver.checked(
                cuda.cuMemsetD8(self.dst.pointer, 0xA5, case.elements * case.dst.itemsize)
            )
        run()
        modes = case.layouts[0]._modes
        table = np.array([0, *(number for mode in modes for number in mode)], np.uint64)
        pointers = self.src.pointer, self.dst.pointer, self._table.upload(table).pointer
        _comparer(case.src, case.dst)(0, (*pointers[:2], case.elements, pointers[2], len(modes)))
        self._table.download(table)
        return int(table[0])

    def seconds(self, size: int, at: Callable[[int], Work]) -> float:
        """``at(offset)`` gives the work on the ``size`` bytes from that offset of both buffers."""
        step = -(-size // _ALIGNMENT) * _ALIGNMENT
        most = _MOST_COLD_ARRAYS if self.clock.mode == "cold" else 1
        count = min(max(self.src.size // step, 1), most)
        return self.clock.seconds([at(k * step) for k in range(count)])

    def memcpy_seconds(self, bytes_moved: int) -> float:
        """The time of a device memcpy that reads and writes this many bytes in all."""
        if self.clock.mode == "following":
            return 1
        size, to, source = bytes_moved // 2, self.dst.pointer, self.src.pointer
        return self.seconds(
            size, lambda at: functools.partial(self.clock.memcpy, to + at, source + at, size)
        )
