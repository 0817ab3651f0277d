"""The few calls into the CUDA driver. cuda-python is imported on first use.

cuda.core has buffers, events and streams too, but most of its calls need `Device.set_current`,
which changes the caller's device for good, and importing it takes 0.15 s, more than all the rest
of a first copy from a warm cache. So it is used only to compile and to read DLPack.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import functools
import importlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

__all__ = [
    "CudaError",
    "Device",
    "Packed",
    "Repeater",
    "device",
    "import_cuda",
    "is_available",
    "repeater",
    "this_thread",
]

MAX_PARAMETERS = 512
"""Of 8 bytes each, in the 4 KB that every driver allows."""

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2

_PORTABLE_CLUSTER = 8
_MOST_STREAMS = 16
_CUDA_12 = 12000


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


@contextlib.contextmanager
def outside_capture() -> Iterator[None]:
    """Let this thread wait for and query events without spoiling any stream's capture."""
    cuda = api()
    relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    before = checked(cuda.cuThreadExchangeStreamCaptureMode(relaxed))
    try:
        yield
    finally:
        cuda.cuThreadExchangeStreamCaptureMode(before)


class _ThreadState(threading.local):
    """An 8-byte slot for each parameter of a launch, and the device last seen to be current."""

    def __init__(self) -> None:
        slots = (ctypes.c_uint64 * MAX_PARAMETERS)()
        start = ctypes.addressof(slots)
        table = (ctypes.c_void_p * MAX_PARAMETERS)(*range(start, start + 8 * MAX_PARAMETERS, 8))
        self._memory: tuple[Any, Any] = slots, table
        self.address = ctypes.addressof(table)
        self.device: Device | None = None

    def filled(self, arguments: Sequence[int]) -> Any:
        """The table of pointers to the slots, which now hold these."""
        slots, table = self._memory
        try:
            slots[: len(arguments)] = arguments
        except ValueError:
            raise ValueError(
                f"the kernel has {len(arguments)} parameters; the limit is {MAX_PARAMETERS}"
            ) from None
        return table


this_thread = _ThreadState()
_as_pointer = ctypes.c_void_p.from_param


class Packed(tuple[int, ...]):
    """Parameters that will be launched again, laid out once as the driver reads them."""

    def __init__(self, arguments: Sequence[int]) -> None:
        slots = array.array("Q", [bits % (1 << 64) for bits in arguments])
        start = slots.buffer_info()[0]
        table = array.array("Q", range(start, start + 8 * len(slots), 8))
        self.table, self._memory = _as_pointer(table.buffer_info()[0]), (slots, table)


Launcher = Callable[[int, Sequence[int]], None]
"""Takes a stream and the bits of each parameter."""
Repeater = Callable[[], object]
"""A true result is a failure, as when the thread's context is not the kernel's."""


def repeater(launch: Launcher, stream: int, arguments: Packed) -> Repeater:
    """One launch, with no Python on the way if the launcher is a `Device`'s."""
    direct = getattr(launch, "repeater", None)
    return direct(stream, arguments) if direct else functools.partial(launch, stream, arguments)


class Device:
    """One GPU, in its primary context, which PyTorch, CuPy and JAX share."""

    def __init__(self, ordinal: int) -> None:
        cuda = self.cuda = api()
        handle = checked(cuda.cuDeviceGet(ordinal))
        self.context = checked(cuda.cuDevicePrimaryCtxRetain(handle))

        def figure(name: str) -> int:
            attribute = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(checked(cuda.cuDeviceGetAttribute(attribute, handle)))

        self.ordinal, self.major = ordinal, figure("COMPUTE_CAPABILITY_MAJOR")
        self.arch = f"sm_{self.major}{figure('COMPUTE_CAPABILITY_MINOR')}"
        self.sms = figure("MULTIPROCESSOR_COUNT")
        self.threads_per_sm = figure("MAX_THREADS_PER_MULTIPROCESSOR")
        self.blocks_per_sm = figure("MAX_BLOCKS_PER_MULTIPROCESSOR")
        self.shared_bytes_per_sm = figure("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR")
        self.shared_bytes_per_block = figure("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.l2_bytes = figure("L2_CACHE_SIZE")
        self.name: str = checked(cuda.cuDeviceGetName(256, handle)).split(b"\0")[0].decode()
        major, rest = divmod(checked(cuda.cuDriverGetVersion()), 1000)
        self.driver_version: tuple[int, int] = major, rest // 10
        # cuda.bindings takes twice as long as ctypes to hand over a launch.
        entry = checked(cuda.cuGetProcAddress(b"cuLaunchKernelEx", _CUDA_12, 0))
        self._launch_directly = ctypes.CFUNCTYPE(ctypes.c_int)(int(entry))
        self._functions: dict[int, Any] = {}
        self._allowed: dict[tuple[int, str], int] = {}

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

    def _allow(self, function: Any, name: str, value: int) -> None:
        """Raise a limit of a kernel. It never falls, since another launcher may rely on it."""
        if value > self._allowed.get((id(function), name), 0):
            with self.current() as cuda:
                attribute = getattr(cuda.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
                checked(cuda.cuFuncSetAttribute(function, attribute, value))
            self._allowed[id(function), name] = value

    def launcher(
        self,
        function: Any,
        blocks: int,
        threads: int,
        *,
        shared_bytes: int = 0,
        cluster: int = 1,
        waits: bool = False,
    ) -> Launcher:
        """See `Launch` for the options. ``function`` comes from `load`."""
        cuda, launch_directly, handle = self.cuda, self._launch_directly, _as_pointer(int(function))
        if shared_bytes > self.shared_bytes_per_block:
            raise CudaError(
                f"the kernel needs {shared_bytes} bytes of shared memory, and a block of the "
                f"{self.name} has {self.shared_bytes_per_block}"
            )
        if cluster > 1 and self.major < 9:
            raise CudaError(f"clusters need sm_90 or later, and the {self.name} is {self.arch}")
        if blocks % cluster:
            raise ValueError(f"{blocks} blocks do not make whole clusters of {cluster}")
        # Static shared memory counts towards the 48 KB that need no opting in, so always opt in.
        self._allow(function, "MAX_DYNAMIC_SHARED_SIZE_BYTES", shared_bytes)
        self._allow(function, "NON_PORTABLE_CLUSTER_SIZE_ALLOWED", int(cluster > _PORTABLE_CLUSTER))

        configurations: dict[int, tuple[Any, Any]] = {}

        def configuration(stream: int) -> tuple[Any, Any]:
            config, names, attributes = cuda.CUlaunchConfig(), cuda.CUlaunchAttributeID, []
            config.gridDimX, config.blockDimX, config.hStream = blocks, threads, stream
            config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
            config.sharedMemBytes = shared_bytes
            if waits and self.major >= 9:
                attributes.append(early := cuda.CUlaunchAttribute())
                early.id = names.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
                early.value.programmaticStreamSerializationAllowed = 1
            if cluster > 1:
                attributes.append(grouped := cuda.CUlaunchAttribute())
                grouped.id = names.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
                extents = grouped.value.clusterDim
                extents.x, extents.y, extents.z = cluster, 1, 1
            if attributes:
                config.attrs, config.numAttrs = attributes, len(attributes)
            if len(configurations) >= _MOST_STREAMS:
                configurations.clear()
            configurations[stream] = made = config, _as_pointer(config.getPtr())
            return made

        def launch(stream: int, arguments: Sequence[int]) -> None:
            config, address = configurations.get(stream) or configuration(stream)
            table = arguments.table if type(arguments) is Packed else this_thread.filled(arguments)
            # The driver refuses a kernel of another context than the thread's. A thread rarely
            # changes context, and trying is quicker than asking each time.
            if this_thread.device is self and not launch_directly(address, handle, table, None):
                return
            this_thread.device = self if self._is_current() else None
            this_thread.filled(arguments)
            with self.current():
                checked(cuda.cuLaunchKernelEx(config, function, this_thread.address, 0))

        def repeater(stream: int, arguments: Packed) -> Repeater:
            config, address = configurations.get(stream) or configuration(stream)
            again = functools.partial(launch_directly, address, handle, arguments.table, None)
            vars(again)["pointed_to"] = config, arguments
            return again

        vars(launch)["repeater"] = repeater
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
            answer = cuda.cuStreamIsCapturing(stream)
        # The default stream says this while a stream that it would wait for is being captured.
        if answer[0] == cuda.CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
            return False
        return bool(checked(answer))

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
