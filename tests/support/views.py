"""Seeded random strided views, for the copy tests on the simulator and on the GPU."""

import math
from dataclasses import dataclass

import numpy as np

from tensor_layouts import Layout, Tensor

DTYPES = ["uint8", "uint16", "uint32", "uint64", "complex128"]
GUARD = 32


@dataclass(frozen=True)
class Strided:
    shape: tuple
    strides: tuple
    offset: int
    length: int

    @property
    def tensor(self):
        return Tensor(Layout(self.shape, self.strides), self.offset)

    def of(self, buffer):
        strides = [stride * buffer.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(buffer[self.offset :], self.shape, strides)


def random_shape(rng, most):
    choices = [1, 2, 3, 4, 5, 7, 8, 16, 17, 24, 32, 33, 48, 64, 100, 128, 131, 256, 515, 1024]
    while True:
        shape = tuple(rng.choice(choices) for _ in range(rng.randint(1, 5)))
        if math.prod(shape) <= most:
            return shape


def random_view(rng, shape, *, source):
    """Permuted, and sometimes padded, stepped, reversed or, for a source, broadcast."""
    order = rng.sample(range(len(shape)), len(shape))
    odd = rng.random() < 0.5
    strides, step = [0] * len(shape), 1
    for k in order:
        if source and odd and rng.random() < 0.1:
            continue
        step *= rng.choice([2, 3]) if odd and rng.random() < 0.15 else 1
        strides[k] = -step if odd and rng.random() < 0.2 else step
        step = step * shape[k] + (rng.choice([1, 3, 8, 16]) if odd and rng.random() < 0.3 else 0)
    before = sum(-d * (n - 1) for n, d in zip(shape, strides, strict=True) if d < 0)
    after = sum(d * (n - 1) for n, d in zip(shape, strides, strict=True) if d > 0)
    # A source has nothing round it, so that reading past it is out of range.
    guard = 0 if source else GUARD
    return Strided(shape, tuple(strides), guard + before, 2 * guard + before + after + 1)


def random_buffer(rng, length, dtype, lead=0):
    """Random bits that start ``lead`` elements after a multiple of 32 bytes."""
    size = np.dtype(dtype).itemsize
    raw = np.random.default_rng(rng.getrandbits(32)).integers(
        0, 256, (length + lead) * size + 32, "u1"
    )
    start = -raw.ctypes.data % 32 + lead * size
    return raw[start : start + length * size].view(dtype)
