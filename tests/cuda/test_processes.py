"""What shows only in a process of its own: its first call, and its last."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.fake_arrays import Interface
from support.fake_gpu import forget

from tensor_layouts.cuda import copy, planning
from tensor_layouts.runtime import records

# The fake GPU imports the generator, so these scripts have a driver that only counts launches.
PRELUDE = """
import sys, threading, types
import numpy as np
from cuda.bindings import driver as cuda

launches, OK = [], cuda.CUresult.CUDA_SUCCESS
for name in dir(cuda):
    if name.startswith("cu") and name[2].isupper():
        setattr(cuda, name, lambda *_: (OK, 0))
cuda.cuDriverGetVersion = lambda: (OK, 99000)
cuda.cuDeviceGetName = lambda *_: (OK, b"H100")
cuda.cuDeviceGetAttribute = lambda which, _: (OK, next(
    (value for word, value in figures.items() if word in which.name), 0))
figures = {"MAJOR": 9, "COUNT": 132, "THREADS": 2048, "BLOCKS": 32, "SHARED": 227 << 10,
           "L2": 50 << 20}
cuda.cuLaunchKernelEx = lambda *_: launches.append(1) or (OK,)

def array(values):
    return types.SimpleNamespace(__cuda_array_interface__=values.__array_interface__, keep=values)

def transpose(**options):
    from tensor_layouts.cuda import copy
    copy(array(np.zeros((64, 32), "f4").T), array(np.zeros((32, 64), "f4")), **options)
"""


def output_of(script):
    command = [sys.executable, "-c", PRELUDE + script]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_a_warm_cache_needs_no_generator_and_serves_a_thread_that_outlives_main(cache_folder):
    slow = '{"tensor_layouts.kernels", "ml_dtypes", "cuda.core", "sympy"} & set(sys.modules)'
    assert output_of(f"transpose(); print(len(launches), bool({slow}))") == "1 True"
    late = f"""
def late():
    threading.main_thread().join()
    transpose()
    print(len(launches), {slow})
threading.Thread(target=late).start()
"""
    assert output_of(late) == "1 set()"


def test_a_warm_cache_needs_no_planner_for_a_function_either(cache_folder):
    script = "transpose(fn=lambda x: x * 2); print('tensor_layouts.kernels.planner' in sys.modules)"
    assert [output_of(script) for _ in range(2)] == ["True", "False"]


def test_the_generators_modules_need_no_import_of_their_own():
    script = "from tensor_layouts import kernels as k; print(k.device.__name__, k.ops.__name__)"
    assert output_of(script) == "tensor_layouts.kernels.device tensor_layouts.kernels.ops"


@pytest.fixture
def plans(monkeypatch):
    made, plan = [], planning.plan
    monkeypatch.setattr(planning, "plan", lambda *given: made.append(given) or plan(*given))
    return made


def test_no_two_calls_share_a_record(fake_gpu, plans):
    values = fake_gpu.counting((6, 9))
    cases = [
        (values, "float32", {}, values),
        (values[::-1], "float32", {}, values[::-1]),
        (values[:, :8], "float32", {}, values[:, :8]),
        (values[:, 1:], "float32", {}, values[:, 1:]),
        (values, "float16", {}, values),
        (values, "float32", {"fn": lambda x: x + 1}, values + 1),
        (values, "float32", {"fn": lambda x: x + 2}, values + 2),
        (values[:5], "float32", {"fill": 1}, np.vstack([values[:5], np.full(9, 1)])),
        (values[:5], "float32", {"fill": 2}, np.vstack([values[:5], np.full(9, 2)])),
    ]
    for src, dtype, options, expected in cases * 2:
        forget()
        dst = fake_gpu.zeros(expected.shape, dtype)
        copy(Interface(src), Interface(dst), **options)
        assert np.array_equal(dst, expected)
    assert len(plans) == len(cases)


def test_another_release_or_card_plans_anew(fake_gpu, plans, monkeypatch):
    for release, fake_gpu.name in [("a", "H100"), ("b", "H100"), ("a", "H200"), ("a", "H100")]:
        forget()
        monkeypatch.setattr(records, "_generator", release.lower)
        copy(Interface(fake_gpu.zeros(8)), Interface(fake_gpu.zeros(8)))
    assert len(plans) == 3
