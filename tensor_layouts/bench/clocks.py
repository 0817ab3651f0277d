"""The ways of timing a copy. Each is a way in which a program runs one."""

from __future__ import annotations

import contextlib
import functools
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

from tensor_layouts.runtime import driver
from tensor_layouts.runtime.compiler import compile_cubin
from tensor_layouts.runtime.driver import checked
from tensor_layouts.runtime.staging import DeviceBuffer

__all__ = ["BATCHES", "LAUNCHES", "Clock", "Mode", "Work"]

Mode: TypeAlias = Literal["back-to-back", "cold", "warm", "following"]
Work: TypeAlias = Callable[[], object]

BATCHES, LAUNCHES = 5, 20
REPLAYED = 32
"""The fewest copies in a graph."""
_FOLLOWING_BYTES = 20_000_000, 27_000_000, 34_000_000
_FOLLOWING_PASSES = 10
_GRAPHS = 3
_THREADS = 256

_ORDINARY = """
extern "C" __global__ void ordinary(uint4* vectors, unsigned long long count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) {
    const uint4 v = vectors[i];
    vectors[i] = {v.x + 1, v.y + 1, v.z + 1, v.w + 1};
  }
}
"""


class Clock:
    """Work must be queued on its ``stream``."""

    def __init__(self, gpu: driver.Device, mode: Mode) -> None:
        self.gpu, self.mode, self.stream = gpu, mode, 0
        if mode in ("cold", "warm"):  # The default stream cannot be captured.
            with gpu.current() as cuda:
                self.stream = int(checked(cuda.cuStreamCreate(0)))

    def seconds(self, works: Sequence[Work]) -> float:
        """The time of one of some like copies. When following, it is over a memcpy's."""
        # Lines that were read with evict_last, as torch.compile's are, outlast their kernel.
        with self.gpu.current() as cuda:
            checked(cuda.cuCtxSynchronize())
            if self.gpu.major >= 8:
                checked(cuda.cuCtxResetPersistingL2Cache())
        if self.mode == "back-to-back":
            return self.median(works[0])
        if self.mode == "following":
            before = self._after_memcpy
            return max(a / b for a, b in zip(self._after(works[0]), before, strict=True))
        for work in works:
            work()
        works = [*works] * -(-REPLAYED // len(works))
        # The gap between a graph's kernels drifts, so it is measured each time.
        gaps = [lambda: None] * len(works)
        times = (self._replay(works) - self._replay(gaps) for _ in range(_GRAPHS))
        return statistics.median(times) / len(works)

    def median(self, work: Work, launches: int = LAUNCHES, batches: int = BATCHES) -> float:
        times = (self.gpu.seconds(work, self.stream, launches) for _ in range(batches))
        return statistics.median(times)

    def memcpy(self, to: int, source: int, size: int) -> None:
        with self.gpu.current() as cuda:
            checked(cuda.cuMemcpyDtoDAsync(to, source, size, self.stream))

    @functools.cached_property
    def _scratch(self) -> DeviceBuffer:
        return DeviceBuffer(max(4 * self.gpu.l2_bytes, *_FOLLOWING_BYTES))

    def ordinary(self, size: int) -> Work:
        """A kernel like a framework's, which neither starts early nor lets the next one."""
        gpu, count = self.gpu, size // 16
        function = gpu.load(compile_cubin(_ORDINARY, gpu.arch), "ordinary")
        launch = gpu.launcher(function, -(-count // _THREADS), _THREADS)
        return functools.partial(launch, self.stream, (self._scratch.pointer, count))

    @contextlib.contextmanager
    def graph_of(self, work: Work) -> Iterator[Work]:
        """Yields what replays the work."""
        with self.gpu.current() as cuda:
            relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            checked(cuda.cuStreamBeginCapture(self.stream, relaxed))
            try:
                work()
            finally:
                graph: Any = checked(cuda.cuStreamEndCapture(self.stream))
            ready = checked(cuda.cuGraphInstantiate(graph, 0))
            try:
                yield lambda: checked(cuda.cuGraphLaunch(ready, self.stream))
            finally:
                cuda.cuGraphExecDestroy(ready)
                cuda.cuGraphDestroy(graph)

    def _replay(self, works: Sequence[Work]) -> float:
        between, flush = self.ordinary(4096), self.ordinary(2 * self.gpu.l2_bytes)

        def queue() -> None:
            if self.mode == "cold":
                flush()
            for work in works:
                between()
                work()
            between()

        with self.graph_of(queue) as replay:
            return self.median(replay, 2, 3)

    def _after(self, work: Work) -> list[float]:
        """For each size, the time of some passes over other data, straight after the work."""

        def once(run_pass: Work) -> float:
            work()
            return self.gpu.seconds(run_pass, self.stream, _FOLLOWING_PASSES)

        passes = map(self.ordinary, _FOLLOWING_BYTES)
        return [statistics.median(once(each) for _ in range(LAUNCHES)) for each in passes]

    @functools.cached_property
    def _after_memcpy(self) -> list[float]:
        half, start = self._scratch.size // 2, self._scratch.pointer
        return self._after(lambda: self.memcpy(start, start + half, half))
