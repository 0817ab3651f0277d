"""The rig on the fake GPU, with its own two kernels built for the host."""

import ctypes
import functools
import subprocess

import numpy as np
import pytest
from support.fake_gpu import FIGURES, MEMCPY_BYTES_PER_SECOND

from tensor_layouts.bench import clocks, fused, rig, run
from tensor_layouts.bench.fused import fused_cases
from tensor_layouts.bench.suite import Case
from tensor_layouts.cuda import copy
from tensor_layouts.dtypes import as_dtype
from tensor_layouts.runtime.compiler import compile_cubin

ONE_THREAD = """
#include <utility>
#define __global__
#define __device__
struct ulonglong2 { unsigned long long x, y; };
const struct { unsigned x; } blockIdx{0}, threadIdx{0}, blockDim{1}, gridDim{1};
void atomicAdd(unsigned long long* to, unsigned long long value) { *to += value; }
template <class... T, std::size_t... k>
void unpack(void (*kernel)(T...), void** table, std::index_sequence<k...>) {
  kernel(*static_cast<T*>(table[k])...);
}
template <class... T>
void unpack(void (*kernel)(T...), void** table) {
  unpack(kernel, table, std::index_sequence_for<T...>{});
}
"""


@pytest.fixture(scope="module")
def for_host(tmp_path_factory):
    @functools.cache
    def build(name, source):
        library = tmp_path_factory.mktemp("rig") / "kernel.so"
        text = f'{ONE_THREAD}{source}extern "C" void run(void** table) {{ unpack({name}, table); }}'
        command = ["g++", "-std=c++17", "-x", "c++", "-", "-shared", "-fPIC", "-o", library]
        subprocess.run(command, input=text, text=True, check=True)
        return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("run", ctypes.CDLL(library)))

    return build


@pytest.fixture
def gpu(fake_gpu, for_host):
    for name in ("scramble", "compare"):
        fake_gpu.handwritten[name] = functools.partial(for_host, name)
    rig._comparer.cache_clear()
    yield fake_gpu
    rig._comparer.cache_clear()


def case_of(src, dst=None):
    return Case("group", "name", (3, 5, 7), (2, 0, 1), as_dtype(src), as_dtype(dst or src))


@pytest.mark.parametrize("dtype", ["uint16", "complex128"])
def test_every_wrong_element_is_counted(gpu, dtype):
    case = case_of(dtype)
    bench = run.rig_for([case])
    source = np.empty(case.shape, dtype)
    bench.src.download(source)
    right = np.ascontiguousarray(source.transpose(case.axes))
    wrong = right.copy()
    wrong.view("u1").ravel()[[0, -1]] ^= 1
    assert len({element.tobytes() for element in source.ravel()}) > 100
    assert bench.mismatches(case, lambda: bench.dst.upload(right)) == 0
    assert bench.mismatches(case, lambda: None) == case.elements
    assert bench.mismatches(case, lambda: bench.dst.upload(wrong)) == 2
    assert bench.mismatches(case, lambda: copy(*bench.views(case))) == 0


def test_a_share_is_memcpys_time_over_ours(gpu):
    case = case_of("uint16")
    gpu.seconds_of = lambda source: 4 * (2 * case.elements) / MEMCPY_BYTES_PER_SECOND
    record = run.measure(run.rig_for([case]), case, [])
    assert (record["wrong_elements"], record["shares"]) == (0, {run.OURS: 0.25})
    assert record["memcpy_gb_per_s"] == 2 * MEMCPY_BYTES_PER_SECOND / 1e9


@pytest.mark.parametrize("mode", ["cold", "warm"])
def test_a_graph_has_a_kernel_between_copies_whose_time_does_not_count(gpu, mode, monkeypatch):
    monkeypatch.setitem(FIGURES, "L2_CACHE_SIZE", 8192)
    gpu.handwritten["ordinary"] = lambda source: lambda table: None
    case, targets = case_of("uint16"), set()
    ours = 4 * (2 * case.elements) / MEMCPY_BYTES_PER_SECOND
    gpu.seconds_of = lambda source: 1e-3 if "ordinary" in source else ours
    monkeypatch.setattr(run, "copy", lambda *a, **k: (targets.add(pointer_of(a[1])), copy(*a, **k)))
    record = run.measure(run.rig_for([case], mode), case, [])
    assert (record["wrong_elements"], record["shares"]) == (0, {run.OURS: 0.25})
    assert ["ordinary" in each for each in gpu.launched].count(True) > clocks.REPLAYED
    assert len(targets) == (4 * 8192 // 512 if mode == "cold" else 1)
    record["shares"]["peer"] = 0.125
    assert run.report("GPU", [record], mode)["speed_over"]["group"]["peer"]["worst"] == 2


def pointer_of(view):
    return view.__cuda_array_interface__["data"][0]


def test_a_copy_that_slows_the_next_kernels_gets_a_share_below_one(gpu, monkeypatch):
    monkeypatch.setitem(FIGURES, "L2_CACHE_SIZE", 4096)
    monkeypatch.setattr(clocks, "_FOLLOWING_BYTES", (256, 512))
    gpu.handwritten["ordinary"] = lambda source: lambda table: None
    bench, case = run.rig_for([case_of("uint16")], "following"), case_of("uint16")
    assert bench.seconds(1, lambda offset: lambda: None) == pytest.approx(1)
    gpu.seconds_of = lambda source: 1.25e-3
    assert run.measure(bench, case, [])["shares"] == {run.OURS: 0.8}


@pytest.mark.parametrize("case", fused_cases((8, 160)), ids=lambda case: case.name)
def test_the_check_of_a_fused_case_sees_a_fault(gpu, case, monkeypatch):
    monkeypatch.setattr(fused, "_SAMPLED_ELEMENTS", 2000)
    loaded = fused.Loaded(case)
    assert loaded.mismatches() == 0 and 0 < loaded.moved_bytes <= 2 * case.largest_bytes
    untouched = fused.Loaded(case)
    untouched.run = lambda: None
    assert untouched.mismatches() > 1000


def test_one_slow_batch_does_not_move_the_time(gpu):
    bench, times = rig.Rig(8), iter([9, 2, 2, 1, 1, 1, 0, 50, 50])

    def work():
        gpu.clock += next(times)

    assert bench.clock.median(work, launches=2, batches=3) == 2


def test_the_buffers_hold_the_widest_side_of_any_case(gpu):
    bench = run.rig_for([case_of("uint8"), case_of("float16", "float64"), case_of("float32")])
    assert bench.src.size == bench.dst.size == 105 * 8


@pytest.mark.parametrize("types", [("c128", "c128"), ("f32", "bf16"), ("bf16", "e4m3")])
def test_the_check_compiles_for_a_gpu(monkeypatch, types):
    monkeypatch.setattr(rig, "_kernel", lambda source, name: compile_cubin(source, "sm_90"))
    assert rig._comparer.__wrapped__(*map(as_dtype, types)).startswith(b"\x7fELF")
