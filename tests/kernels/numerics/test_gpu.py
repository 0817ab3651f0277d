"""The device functions on a GPU, under both compilers, held to the exact reference."""

import ctypes
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, ObjectCode, launch
from support.gpu import needs_gpu
from support.numerics import compilers, programs
from support.numerics.cases import GROUPS

pytestmark = needs_gpu

# An older GPU's branches run on this one when the text is told that it is older.
PATHS = {"native": "__CUDA_ARCH__", "sm_80": "800", "sm_75": "750"}
BUILDS = list(itertools.product(("nvcc", "nvrtc"), PATHS, ("default", "fast_math")))

SWEEP = """
extern "C" __global__ void sweep(u64 which, u64* totals) {
  const u64 scalars[2] = {}, thread = blockIdx.x * blockDim.x + threadIdx.x;
  u64 total = 0;
  for (u64 bits = thread; bits >> 32 == 0; bits += gridDim.x * blockDim.x) {
    u64 single = 0, pair = 0;
    apply(which, bits, (unsigned)(bits * 0x9e3779b1u), scalars, single, pair);
    total = (total * 0x100000001b3ull + single) * 0x100000001b3ull + pair;
  }
  totals[thread] = total;
}
"""


class Machine:
    def __init__(self):
        self.device = Device()
        self.device.set_current()
        self.stream = self.device.create_stream()
        self._buffers = []

    def words(self, count):
        """A NumPy array that kernels can reach."""
        self._buffers.append(LegacyPinnedMemoryResource().allocate(8 * count, stream=self.stream))
        memory = (ctypes.c_uint64 * count).from_address(int(self._buffers[-1].handle))
        return np.ctypeslib.as_array(memory)

    def run(self, kernel, threads, *arguments):
        config = LaunchConfig(grid=-(-threads // 256), block=256)
        launch(self.stream, config, kernel, *map(np.uint64, arguments))
        self.stream.sync()


@pytest.fixture(scope="module")
def machine():
    return Machine()


@pytest.fixture(scope="module")
def cases():
    return [case for group in GROUPS.values() for case in group()]


@pytest.fixture(scope="module")
def cubins(machine, cases):
    """Each build's future: they compile while the reference is worked out."""

    def build(source, compiler, path, flags):
        compile_with = getattr(compilers, f"with_{compiler}")
        source = source.replace("__CUDA_ARCH__", PATHS[path])
        return compile_with(source, f"sm_{machine.device.arch}", fast_math=flags == "fast_math")

    with ThreadPoolExecutor() as pool:
        every_case, sweeps = programs.source(cases), programs.source(swept(cases)) + SWEEP
        futures = {each: pool.submit(build, every_case, *each) for each in BUILDS}
        yield futures | {
            path: pool.submit(build, sweeps, "nvrtc", path, "default") for path in PATHS
        }


def swept(cases):
    return [case for case in cases if case.src == "float32" and case.formula is None]


@pytest.mark.parametrize("build", BUILDS, ids="-".join)
def test_the_gpu_gives_the_exact_bits(machine, cases, cubins, build):
    batch = machine.words(max(map(programs.batch_words, cases)))
    assert all(case.expected.size for case in cases)
    module = ObjectCode.from_cubin(cubins[build].result())
    kernel = module.get_kernel("run")

    def run(which, address, rows, columns):
        machine.run(kernel, rows * columns, which, address, rows, columns)

    faults = [
        fault
        for which, case in enumerate(cases)
        for fault in programs.faults(run, which, case, batch)
    ]
    assert not faults, "\n".join(faults)


def test_hardware_and_software_casts_agree_on_every_float32(machine, cases, cubins):
    totals = machine.words(1 << 18)
    modules = [ObjectCode.from_cubin(cubins[path].result()) for path in PATHS]
    for which, case in enumerate(swept(cases)):
        results = []
        for module in modules:
            totals[:] = 0
            machine.run(module.get_kernel("sweep"), totals.size, which, totals.ctypes.data)
            results.append(totals.copy())
        assert results[0].any()
        assert all(np.array_equal(results[0], other) for other in results[1:]), str(case.function)
