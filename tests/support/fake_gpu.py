"""CUDA's driver and compiler, faked beneath the runtime so that all of the runtime runs.

Device memory is host memory. A launch decodes its parameters as a GPU would, and runs the
kernel's program in the simulator. Work happens at once, and `log` has the order of streams.
"""

import ctypes
import threading
import time
from types import SimpleNamespace
from typing import NamedTuple

import cuda.core
import numpy as np
from cuda.bindings import driver as bindings

from tensor_layouts.cuda import lengths
from tensor_layouts.dtypes import as_dtype
from tensor_layouts.kernels.build import Build
from tensor_layouts.kernels.ir.index import evaluate
from tensor_layouts.kernels.ir.program import Register
from tensor_layouts.kernels.simulator.kernel import simulate
from tensor_layouts.kernels.simulator.memory import Global
from tensor_layouts.runtime import (
    calls,
    compiler,
    dispatch,
    driver,
    holding,
    libraries,
    records,
)

OK = (bindings.CUresult.CUDA_SUCCESS,)
MODES = bindings.CUstreamCaptureMode
MEMCPY_BYTES_PER_SECOND = 1e9

FIGURES = {
    "MULTIPROCESSOR_COUNT": 132,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
    "MAX_BLOCKS_PER_MULTIPROCESSOR": 32,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 228 << 10,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 << 10,
    "L2_CACHE_SIZE": 50 << 20,
}

_SOURCE = Build.source


def forget():
    """As in a new process."""
    caches = calls.call_of, compiler.compile_cubin, driver.api, driver.device
    for cache in (*caches, libraries.library_of, lengths._first_lengths):
        cache.cache_clear()
    dispatch._shortcuts.clear()
    records._sources_seen.clear()


class Launch(NamedTuple):
    stream: int
    ordinal: int = 0


class Wait(NamedTuple):
    """``stream`` waits for what ``on`` holds."""

    stream: int
    on: int


class _Function(NamedTuple):
    source: str
    kernel: object
    ordinal: int

    def __int__(self):
        return id(self)


def _config_at(address):
    """A copy of a CUlaunchConfig in C's memory."""
    config = bindings.CUlaunchConfig()
    ctypes.memmove(config.getPtr(), address, 56)
    first = ctypes.c_void_p.from_address(address + 40).value
    config.attrs = [bindings.CUlaunchAttribute(_ptr=first + 72 * k) for k in range(config.numAttrs)]
    return config


class _Contexts(threading.local):
    def __init__(self):
        self.stack, self.mode = [0], MODES.CU_STREAM_CAPTURE_MODE_GLOBAL


class FakeGpu:
    def __init__(self, monkeypatch):
        self.name, self.capabilities = "Fake H100", [(9, 0), (8, 0)]
        self.log, self.compiled, self.launched, self.early = [], [], [], []
        self.capturing, self.events, self.host_waits = set(), [], 0
        self.driver_version, self.work_done = 13000, threading.Event()
        self.clock, self.seconds_of = 0.0, lambda source: 1e-3
        self.attributes, self.config = {}, None
        self.handwritten = {}
        """By name, what builds a kernel that is no `Build`: source -> function of parameters."""
        self._programs, self._memory, self._functions = {}, {}, {}
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)(self._launch_from_c)
        self._contexts, self._lock = _Contexts(), threading.Lock()

        def source_of(build):
            source = _SOURCE.__get__(build)
            self._programs[source] = build.program
            return source

        def import_cuda(module, real=driver.import_cuda):
            return self if module == "cuda.bindings.driver" else real(module)

        monkeypatch.setattr(Build, "source", property(source_of))
        monkeypatch.setattr(driver, "import_cuda", import_cuda)
        monkeypatch.setattr(cuda.core, "Program", self._compiler)

    def __getattr__(self, name):
        """The real types and constants, but none of the real functions."""
        if not name.startswith("CU"):
            raise AttributeError(name)
        return getattr(bindings, name)

    def put(self, array, ordinal=0):
        """Count a contiguous array as device memory. A kernel may touch nothing round it."""
        self._memory[array.ctypes.data] = array.reshape(-1).view("u1"), ordinal
        return array

    def new(self, values, dtype="float32", ordinal=0):
        """A copy in device memory, aligned as a fresh allocation is."""
        values = np.asarray(values, dtype)
        raw = np.empty(values.nbytes + 256, "u1")
        array = raw[-raw.ctypes.data % 256 :][: values.nbytes].view(dtype).reshape(values.shape)
        array[...] = values
        return self.put(array, ordinal)

    def zeros(self, shape, dtype="float32", ordinal=0):
        return self.new(np.zeros(shape), dtype, ordinal)

    def counting(self, shape, dtype="float32", ordinal=0):
        return self.new(np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape), dtype, ordinal)

    def ordinal_of(self, pointer):
        return self._allocation(pointer)[1]

    def _allocation(self, pointer):
        for start, (memory, ordinal) in list(self._memory.items()):
            if start <= pointer < start + len(memory):
                return memory, ordinal
        return None, None

    def _compiler(self, source, language, options):
        self.compiled.append(source)
        cubin = SimpleNamespace(code=f"{options.arch}\n{source}".encode())
        return SimpleNamespace(compile=lambda target: cubin)

    def _buffer(self, pointer, dtype):
        """The allocation round a pointer, and the pointer's index in it."""
        memory, ordinal = self._allocation(pointer)
        if memory is None:
            return np.empty(0, dtype.numpy), 0
        assert ordinal == self._contexts.stack[-1], "the memory is on another GPU"
        index, skip = divmod(pointer - memory.ctypes.data, dtype.itemsize)
        whole = (len(memory) - skip) // dtype.itemsize * dtype.itemsize
        return memory[skip : skip + whole].view(dtype.numpy), index

    def _run(self, program, config, table):
        slots = (ctypes.POINTER(ctypes.c_uint64) * len(program.parameters)).from_address(table)
        arguments, sizes = [], {}
        for parameter, slot in zip(program.parameters, slots, strict=True):
            if isinstance(parameter, Register):
                wide = parameter.kind == "double"
                arguments.append(sizes.setdefault(parameter.name, slot[0] % (1 << 32 << 32 * wide)))
                continue
            assert slot[0] % parameter.alignment == 0
            # The simulator takes whole allocations, and a kernel may index back from its pointers.
            array, index = self._buffer(slot[0], as_dtype(f"void{max(parameter.bits, 8)}"))
            start = index * max(8 // parameter.bits, 1)
            arguments.append(Global(parameter.name, array, parameter.bits, start))
            arguments[-1].any_writer_may_win = "dst_index" in [p.name for p in program.parameters]
        assert config.gridDimX == evaluate(program.grid.blocks, sizes) > 0
        assert config.blockDimX == program.grid.threads
        assert config.sharedMemBytes == program.dynamic_shared_bytes
        simulate(program, arguments)

    def cuInit(self, flags):
        return OK

    def cuDriverGetVersion(self):
        return *OK, self.driver_version

    def is_relaxed(self):
        """Whether this thread may wait for an event during a capture."""
        return self._contexts.mode == MODES.CU_STREAM_CAPTURE_MODE_RELAXED

    def cuDeviceGet(self, ordinal):
        return *OK, ordinal

    cuDevicePrimaryCtxRetain = cuDeviceGet

    def cuDeviceGetAttribute(self, attribute, ordinal):
        name = attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")
        if name.startswith("COMPUTE_CAPABILITY"):
            return *OK, self.capabilities[ordinal][name.endswith("MINOR")]
        return *OK, FIGURES[name]

    def cuFuncSetAttribute(self, function, attribute, value):
        self.attributes[function[0], attribute.name.removeprefix("CU_FUNC_ATTRIBUTE_")] = value
        return OK

    def cuDeviceGetName(self, length, ordinal):
        return *OK, f"{self.name}\0".encode().ljust(length)

    def cuCtxPushCurrent(self, context):
        self._contexts.stack.append(context)
        return OK

    def cuCtxPopCurrent(self):
        return *OK, self._contexts.stack.pop()

    def cuCtxGetCurrent(self):
        return *OK, self._contexts.stack[-1]

    def cuPointerGetAttribute(self, attribute, pointer):
        ordinal = self.ordinal_of(pointer)
        return bindings.CUresult.CUDA_ERROR_INVALID_VALUE if ordinal is None else OK[0], ordinal

    def cuModuleLoadData(self, cubin):
        arch, source = cubin.decode().split("\n", 1)
        if arch.rstrip("a") != "sm_{}{}".format(*self.capabilities[self._contexts.stack[-1]]):
            return (bindings.CUresult.CUDA_ERROR_NO_BINARY_FOR_GPU,)
        return *OK, source

    def cuModuleGetFunction(self, source, name):
        name = name.decode()
        kernel = self._programs.get(source) or self.handwritten[name](source)
        assert getattr(kernel, "name", name) == name
        function = _Function(source, kernel, self._contexts.stack[-1])
        self._functions[int(function)] = function
        return *OK, function

    def cuGetProcAddress(self, name, version, flags):
        assert name == b"cuLaunchKernelEx"
        return *OK, ctypes.cast(self._entry, ctypes.c_void_p).value

    def _launch_from_c(self, config, function, table, extra):
        """No exception can pass through C. The runtime tries a failed launch again, from Python."""
        try:
            launch = _config_at(config), self._functions[function], table, extra
            return int(self.cuLaunchKernelEx(*launch)[0])
        except Exception:
            return int(bindings.CUresult.CUDA_ERROR_LAUNCH_FAILED)

    def cuLaunchKernelEx(self, config, function, table, extra):
        source, kernel, ordinal = function
        if ordinal != self._contexts.stack[-1]:
            return (bindings.CUresult.CUDA_ERROR_INVALID_HANDLE,)
        allowed = self.attributes.get((source, "MAX_DYNAMIC_SHARED_SIZE_BYTES"), 48 << 10)
        if config.sharedMemBytes > allowed:
            return (bindings.CUresult.CUDA_ERROR_INVALID_VALUE,)
        self.config = config
        time.sleep(0)  # The real call lets other threads run before it reads the parameters.
        with self._lock:
            if callable(kernel):
                kernel(table)
            else:
                self._run(kernel, config, table)
            self.log.append(Launch(int(config.hStream), ordinal))
            self.launched.append(source)
            self.early.append(bool(config.numAttrs))
            self.clock += self.seconds_of(source)
        return OK

    def cuStreamIsCapturing(self, stream):
        return *OK, stream in self.capturing

    def cuStreamWaitEvent(self, stream, event, flags):
        self.log.append(Wait(stream, event.stream))
        return OK

    def cuEventCreate(self, flags):
        self.events.append(SimpleNamespace(identity=object()))
        return *OK, self.events[-1]

    def cuEventRecord(self, event, stream):
        event.stream, event.time = stream, self.clock
        return OK

    def cuEventSynchronize(self, event):
        if self.is_relaxed():
            assert self.work_done.wait(30)
        else:
            self.host_waits += 1
        return OK

    def cuThreadExchangeStreamCaptureMode(self, mode):
        before, self._contexts.mode = self._contexts.mode, mode
        return *OK, before

    def settle(self):
        """Let the GPU finish, and the thread that waits for it."""
        self.work_done.set()
        holding.release_borrowed()

    def cuEventElapsedTime(self, start, end):
        return *OK, (end.time - start.time) * 1000

    def cuEventDestroy(self, event):
        self.events.remove(event)
        return OK

    def cuMemAlloc(self, size):
        return *OK, self.zeros(size, "u1", self._contexts.stack[-1]).ctypes.data

    def cuMemFree(self, pointer):
        del self._memory[pointer]
        return OK

    def _bytes(self, pointer, count):
        memory, _ = self._allocation(pointer)
        span = memory[pointer - memory.ctypes.data :][:count]
        assert len(span) == count, "the bytes overrun their allocation"
        return span

    def cuMemcpyHtoD(self, to, source, count):
        ctypes.memmove(self._bytes(to, count).ctypes.data, source, count)
        return OK

    def cuMemcpyDtoH(self, to, source, count):
        ctypes.memmove(to, self._bytes(source, count).ctypes.data, count)
        return OK

    def cuMemcpyDtoHAsync(self, to, source, count, stream):
        return self.cuMemcpyDtoH(to, source, count)

    def cuCtxSynchronize(self):
        return OK

    cuCtxResetPersistingL2Cache = cuCtxSynchronize

    def cuStreamCreate(self, flags):
        return *OK, 77

    def cuStreamBeginCapture(self, stream, mode):
        """What is captured runs at once, and a graph is the time that it took."""
        self.capturing.add(stream)
        self._capture_began = self.clock
        return OK

    def cuStreamEndCapture(self, stream):
        self.capturing.remove(stream)
        return *OK, self.clock - self._capture_began

    def cuGraphInstantiate(self, graph, flags):
        return *OK, graph

    def cuGraphLaunch(self, graph, stream):
        self.clock += graph
        return OK

    def cuGraphDestroy(self, graph):
        return OK

    cuGraphExecDestroy = cuGraphDestroy

    def cuStreamSynchronize(self, stream):
        self.host_waits += 1
        return OK

    def cuMemcpyDtoDAsync(self, to, source, count, stream):
        self._bytes(to, count)[:] = self._bytes(source, count)
        self.clock += count / MEMCPY_BYTES_PER_SECOND
        return OK

    def cuMemsetD8(self, to, value, count):
        self._bytes(to, count)[:] = value
        return OK
