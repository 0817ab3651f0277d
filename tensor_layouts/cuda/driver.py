"""The few calls into the CUDA driver. cuda-python is imported on first use."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

__all__ = ["CudaError", "Device", "device", "import_cuda", "is_available"]

MAX_PARAMETERS = 128


class CudaError(RuntimeError):
    """CUDA is not installed, there is no driver or device, or a CUDA call failed."""


def import_cuda(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise CudaError(
            f"this needs cuda-python ({error}); install tensor_layouts with its `cuda` extra"
        ) from None


def checked(result: tuple[Any, ...]) -> Any:
    """The value of a driver call that succeeded."""
    if result[0]:
        raise CudaError(f"the CUDA driver reports {getattr(result[0], 'name', result[0])}")
    return result[1] if len(result) > 1 else None


@functools.cache
def api() -> Any:
    """The driver's functions, once it is known to work."""
    cuda = import_cuda("cuda.bindings.driver")
    try:
        checked(cuda.cuInit(0))
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        raise CudaError(f"no CUDA driver or device is available: {cause}") from None
    return cuda


def is_available() -> bool:
    """Whether cuda-python, a driver and a GPU are all present."""
    try:
        api()
    except CudaError:
        return False
    return True


class _ThreadState(threading.local):
    """An 8-byte slot for each parameter of a launch, and the device last seen to be current."""

    def __init__(self) -> None:
        self.slots = (ctypes.c_uint64 * MAX_PARAMETERS)()
        start = ctypes.addressof(self.slots)
        self.table = (ctypes.c_void_p * MAX_PARAMETERS)(
            *range(start, start + 8 * MAX_PARAMETERS, 8)
        )
        table = ctypes.addressof(self.table)
        self.state: tuple[Any, int, list[Device | None]] = self.slots, table, [None]


_thread = _ThreadState()

Launcher = Callable[[int, Sequence[int]], None]
"""Takes a stream and the bits of each parameter."""


class Device:
    """One GPU, in its primary context, which PyTorch, CuPy and JAX share."""

    def __init__(self, ordinal: int) -> None:
        cuda = self.cuda = api()
        handle = checked(cuda.cuDeviceGet(ordinal))
        self.context = checked(cuda.cuDevicePrimaryCtxRetain(handle))
        major, minor = (
            checked(cuda.cuDeviceGetAttribute(getattr(cuda.CUdevice_attribute, name), handle))
            for name in (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{x}" for x in ("MAJOR", "MINOR"))
        )
        self.major, self.arch = major, f"sm_{major}{minor}"
        self.name: str = checked(cuda.cuDeviceGetName(256, handle)).split(b"\0")[0].decode()
        self._functions: dict[int, Any] = {}

    @contextlib.contextmanager
    def current(self) -> Iterator[Any]:
        """Make this the calling thread's device for a while; yields the driver's functions."""
        checked(self.cuda.cuCtxPushCurrent(self.context))
        try:
            yield self.cuda
        finally:
            self.cuda.cuCtxPopCurrent()

    def _is_current(self) -> bool:
        return int(checked(self.cuda.cuCtxGetCurrent())) == int(self.context)

    def load(self, cubin: bytes, name: str) -> Any:
        """A kernel. It stays loaded, because a captured graph may still refer to it."""
        key = hash((cubin, name))
        if key not in self._functions:
            with self.current() as cuda:
                module = checked(cuda.cuModuleLoadData(cubin))
                self._functions[key] = checked(cuda.cuModuleGetFunction(module, name.encode()))
        return self._functions[key]

    def launcher(
        self, function: Any, blocks: int, threads: int, *, waits: bool = False
    ) -> Launcher:
        """With ``waits``, the kernel itself waits for the one before it, so it may start early."""
        cuda, launch_kernel = self.cuda, self.cuda.cuLaunchKernelEx

        @functools.lru_cache(maxsize=16)
        def configuration(stream: int) -> Any:
            config = cuda.CUlaunchConfig()
            config.gridDimX, config.blockDimX, config.hStream = blocks, threads, stream
            config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
            if waits and self.major >= 9:
                early, names = cuda.CUlaunchAttribute(), cuda.CUlaunchAttributeID
                early.id = names.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
                early.value.programmaticStreamSerializationAllowed = 1
                config.attrs, config.numAttrs = [early], 1
            return config

        def launch(stream: int, arguments: Sequence[int]) -> None:
            slots, table, last_device = _thread.state
            slots[: len(arguments)] = arguments
            if last_device[0] is not self and self._is_current():
                last_device[0] = self
            # The driver refuses a kernel of another context than the thread's. A thread rarely
            # changes context, and trying is quicker than asking each time.
            if (
                last_device[0] is not self
                or launch_kernel(configuration(stream), function, table, 0)[0]
            ):
                last_device[0] = None
                with self.current():
                    checked(launch_kernel(configuration(stream), function, table, 0))

        return launch

    def order(self, earlier: int, later: int) -> None:
        """Make one stream wait for what another holds now. The host does not wait."""
        with self.current() as cuda:
            event = checked(cuda.cuEventCreate(cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            try:
                checked(cuda.cuEventRecord(event, earlier))
                checked(cuda.cuStreamWaitEvent(later, event, 0))
            finally:
                cuda.cuEventDestroy(event)

    def is_capturing(self, stream: int) -> bool:
        with self.current() as cuda:
            return bool(checked(cuda.cuStreamIsCapturing(stream)))

    def seconds(self, work: Callable[[], object], stream: int, repeats: int) -> float:
        """The device time of one ``work()``, which queues on ``stream``. The host waits."""
        with self.current() as cuda:
            start, end = (checked(cuda.cuEventCreate(0)) for _ in range(2))
            try:
                work()
                checked(cuda.cuEventRecord(start, stream))
                for _ in range(repeats):
                    work()
                checked(cuda.cuEventRecord(end, stream))
                checked(cuda.cuEventSynchronize(end))
                return float(checked(cuda.cuEventElapsedTime(start, end))) / 1000 / repeats
            finally:
                cuda.cuEventDestroy(start)
                cuda.cuEventDestroy(end)


@functools.cache
def device(ordinal: int) -> Device:
    return Device(ordinal)


def device_of(pointer: int) -> int:
    cuda = api()
    attribute = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    error, ordinal = cuda.cuPointerGetAttribute(attribute, pointer)
    if error:
        raise ValueError(f"the pointer {pointer:#x} is not device memory")
    return int(ordinal)
