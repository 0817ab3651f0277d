"""A sequence length that keeps changing: the host's time for each, and the shared kernels' speed.

Needs a GPU and PyTorch: python benchmarks/lengths.py
"""

import functools
import os
import random
import statistics
import tempfile
import time

import torch

from tensor_layouts import Layout
from tensor_layouts.bench.clocks import Clock
from tensor_layouts.cuda import copy
from tensor_layouts.kernels import copy_kernel
from tensor_layouts.runtime import driver

LONGEST, COUNT, PAIRS = 4096, 100, 5
VIEWS = {
    "(B,L,H,D).transpose(1,2)": lambda x, n: x[: n << 13].view(2, n, 32, 128).transpose(1, 2),
    "cache[:, :, :L]": lambda x, n: x[: LONGEST << 11].view(2, 8, LONGEST, 128)[:, :, :n],
    "(L,4096).T": lambda x, n: x[: n << 12].view(n, 4096).T,
}


def main():
    flat, out = torch.randn(2, LONGEST << 13, device="cuda", dtype=torch.bfloat16)
    clock = Clock(driver.device(0), "warm")

    def arrays(view, length):
        src = view(flat, length)
        return src, out[: src.numel()].view(src.shape)

    for name, view in VIEWS.items():
        times = []
        for length in random.Random(0).sample(range(2, LONGEST), COUNT + 4):
            src, dst = arrays(view, length)
            start = time.perf_counter()
            copy(src, dst)
            times.append(1e3 * (time.perf_counter() - start))
            assert torch.equal(src, dst)
        mean, median = statistics.mean(times[4:]), statistics.median(times[4:])
        print(f"{name}: a new length takes a mean {mean:.2f} ms, and a median {median:.3f} ms")
        speeds = {}
        for length in (50, 128, 333, 512, 1000, 1201, 2048, 3001, 4000):
            src, dst = arrays(view, length)
            own = copy_kernel(*(Layout(tuple(x.shape), x.stride()) for x in (src, dst)), "bf16")
            works = functools.partial(own, flat, out), functools.partial(copy, src, dst)
            fixed, shared = ([functools.partial(w, stream=clock.stream)] for w in works)
            # The card's own delays step by 0.2 microseconds now and then, which spoils one pair.
            pairs = (clock.seconds(fixed) / clock.seconds(shared) for _ in range(PAIRS))
            speeds[length] = round(statistics.median(pairs), 2)
        print(f"  speed over a kernel for that very length: {speeds}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ["TENSOR_LAYOUTS_CACHE"] = empty
        main()
