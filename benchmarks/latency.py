"""Host time of warm calls beside PyTorch's, of a new shape, and of a new process.

Needs a GPU and PyTorch: python benchmarks/latency.py [warm] [crossover] [process] [shapes]
"""

import compileall
import functools
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from unittest import mock

import torch

import tensor_layouts
import tensor_layouts.torch as tl
from tensor_layouts import Layout
from tensor_layouts.bench.suite import builtin_cases, random_cases
from tensor_layouts.cuda import copy, prepare
from tensor_layouts.kernels import copy_kernel
from tensor_layouts.runtime.staging import DeviceBuffer

CALLS = 200

NEW_PROCESS = """
import time, torch
src, dst = torch.rand(640, 640, device="cuda").t(), torch.empty(640, 640, device="cuda")
torch.cuda.synchronize()
start = time.perf_counter()
from tensor_layouts.cuda import copy
copy(src, dst{options})
print(time.perf_counter() - start)
"""


def compare(runs, calls=CALLS, rounds=31, end_to_end=False):
    """Prints the time of each, and its ratio to the first's. They take turns."""
    times = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                run()
            if end_to_end:
                torch.cuda.synchronize()
            times[name].append((time.perf_counter() - start) / calls * 1e6)
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, median in medians.items():
        print(f"{name:40} {median:6.2f} us {median / next(iter(medians.values())):5.2f}")


def scaled(x, scale):
    return x * scale


def warm_copies():
    flat, dst = (torch.rand(64, 64, device="cuda") for _ in range(2))
    src, scale = flat.t(), torch.rand(1, device="cuda")
    move, scaled_move = prepare(src, dst), prepare(src, dst, fn=scaled, scalars=(scale,))
    shift = 0.5

    def shifted(x, scale):
        return x * scale + shift

    kernel = copy_kernel(Layout((64, 64)), Layout((64, 64), (64, 1)), "float32", fn=scaled)
    compare(
        {
            "copy_": lambda: dst.copy_(src),
            "copy": lambda: copy(src, dst),
            "copy, fn and a device scalar": lambda: copy(src, dst, fn=scaled, scalars=(scale,)),
            "copy, a closure and a device scalar": lambda: copy(
                src, dst, fn=shifted, scalars=(scale,)
            ),
            "copy, fn and a number": lambda: copy(src, dst, fn=scaled, scalars=(0.5,)),
            "CopyKernel, a device scalar": lambda: kernel(flat, dst, scalars=(scale,)),
            "prepared": lambda: move(src, dst),
            "prepared, a device scalar": lambda: scaled_move(src, dst, scalars=(scale,)),
        }
    )


def warm_contiguous(side, grad):
    x = torch.rand(side, side, device="cuda", requires_grad=grad).t()
    name = f"contiguous, {side} x {side}" + ", grad" * grad
    compare({f"PyTorch's {name}": lambda: x.contiguous(), name: lambda: tl.contiguous(x)})


def first_call_seconds(buffers, case):
    layout = case.layouts[0]
    strides = [stride * case.src.itemsize for stride in layout.stride]
    src = buffers[0].view(case.src.numpy, layout.shape, strides)
    start = time.perf_counter()
    copy(src, buffers[1].view(case.dst.numpy, layout.shape))
    return time.perf_counter() - start


def warm():
    warm_copies()
    for side, grad in itertools.product((64, 2048), (False, True)):
        with mock.patch.object(tl.eager, "_FEWEST_ELEMENTS_WITH_GRAD", 2048**2):  # our kernel
            warm_contiguous(side, grad)
    x = torch.rand(256, 256, device="cuda")
    compare({"quantize": lambda: tl.quantize(x, "mxfp8")})


@mock.patch.multiple(tl.eager, FEWEST_ELEMENTS=1, _FEWEST_ELEMENTS_WITH_GRAD=1)
def crossover():
    """With our kernel at every size, to find where `contiguous` should leave a copy to PyTorch."""
    for power, axes in itertools.product(range(19, 25), [(0, 2, 1, 3), (0, 3, 2, 1)]):
        x = torch.rand(1 << power - 16, 32, 32, 64, device="cuda").bfloat16().requires_grad_()
        grad = torch.ones_like(x.permute(axes).contiguous())

        def forward(dense, x=x.detach(), axes=axes):  # noqa: B008
            dense(x.permute(axes))

        def both(dense, x=x, axes=axes, grad=grad):
            torch.autograd.grad(dense(x.permute(axes)), x, grad)[0].contiguous()

        for step in (forward, both):
            name = f"2^{power} {axes} {step.__name__}"
            versions = {f"{name}, PyTorch": torch.Tensor.contiguous, name: tl.contiguous}
            runs = {label: functools.partial(step, dense) for label, dense in versions.items()}
            compare(runs, calls=50, rounds=7, end_to_end=True)


def process():
    # An installed package has bytecode. Without it, imports take three times as long.
    compileall.compile_dir(tensor_layouts.__path__[0], quiet=1)
    for options, cache in itertools.product(("", ", fn=lambda x: x * 2"), ("cold", "warm")):
        script = NEW_PROCESS.format(options=options)
        seconds = float(subprocess.check_output([sys.executable, "-c", script]))
        print(f"a new process{options}, {cache} cache: {seconds:.3f} s")


def shapes():
    buffers = DeviceBuffer(1 << 30), DeviceBuffer(1 << 30)
    for name, cases in [("built-in", builtin_cases()), ("random", random_cases(60, 99))]:
        times = sorted(first_call_seconds(buffers, case) for case in cases)
        slow = sum(seconds >= 0.3 for seconds in times)
        print(
            f"new {name} shape: median {statistics.median(times):.3f} s, "
            f"longest {times[-2]:.3f} and {times[-1]:.3f} s, {slow} of {len(times)} over 0.3 s"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ["TENSOR_LAYOUTS_CACHE"] = empty
        os.environ["CUDA_CACHE_DISABLE"] = "1"
        for part in (warm, crossover, process, shapes):
            if part.__name__ in sys.argv or not sys.argv[1:]:
                part()
