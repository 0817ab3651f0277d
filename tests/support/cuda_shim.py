"""Compile generated CUDA text with g++, unchanged, and run it. See cuda_shim.h."""

import mmap
import os
import re
import subprocess
import tempfile
import weakref
from pathlib import Path
from typing import NamedTuple

import numpy as np

_MARGIN = 4096
UNDEFINED_ABORTS = ["-fsanitize=undefined", "-fno-sanitize-recover=all"]
_FLAGS = [
    *UNDEFINED_ABORTS,
    "-fno-sanitize=null,pointer-overflow",  # the hooks see more than these, and compile faster
    "-fsanitize=kernel-address",
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-stack=0",
    "--param=asan-globals=1",
    "-Wunused-variable",
]


class HostError(RuntimeError):
    """The kernel did something undefined, raced, or left or misaligned a buffer."""


class Accesses(NamedTuple):
    """A row of (byte offset, bytes, thread) for each access, in order."""

    loads: np.ndarray
    stores: np.ndarray
    tile_loads: np.ndarray
    tile_stores: np.ndarray


class Mapped:
    """An array that a child process shares, ``lead`` elements into a page. Pages come on use."""

    def __init__(self, length, dtype, lead=0):
        size = np.dtype(dtype).itemsize
        self.file, self.start = os.memfd_create("buffer"), _MARGIN + lead * size
        weakref.finalize(self, os.close, self.file)
        os.ftruncate(self.file, self.start + length * size + _MARGIN)
        self.array = np.frombuffer(mmap.mmap(self.file, 0), dtype, length, self.start)

    @classmethod
    def like(cls, array):
        """A copy, at the same place in its 32-byte sector."""
        mapped = cls(len(array), array.dtype, array.ctypes.data % 32 // array.itemsize)
        mapped.array[:] = array
        return mapped


class HostProgram:
    """An executable built from C++ text that may use the shim's folder for includes."""

    def __init__(self, source, flags):
        self._folder = tempfile.TemporaryDirectory()
        self.path = Path(self._folder.name, "program")
        command = ["g++", "-std=c++17", "-Werror", f"-I{Path(__file__).parent}", *flags]
        built = subprocess.run(
            [*command, "-o", self.path, "-x", "c++", "-"],
            input=source,
            capture_output=True,
            text=True,
        )
        assert built.returncode == 0, built.stderr[:4000]

    def output(self, *arguments, files=()):
        command = [self.path, *map(str, arguments)]
        ran = subprocess.run(command, capture_output=True, pass_fds=files)
        if ran.returncode:
            raise HostError(ran.stderr.decode()[:2000] or f"status {ran.returncode}")
        return ran.stdout


def _with_static_tile(source):
    """The one change: dynamic shared memory gets the size that the header asks a launch for."""
    if not (asked := re.search(r"(\d+) bytes of dynamic", source)):
        return source
    sized = rf"static_assert({asked[1]} <= shim::tile_room); \1[{asked[1]}]"
    return re.sub(r"extern (__shared__ .*)\[\]", sized, source)


class HostKernels:
    """Kernels by name, all in one translation unit."""

    def __init__(self, sources):
        self._names = list(sources)
        entries = "".join(f"[] {{ shim::call({name}_detail::{name}); }},\n" for name in sources)
        main = (
            f"void (*const kernels[])() = {{\n{entries}}};\n"
            "int main(int, char** arguments) { return shim::run(kernels, arguments); }"
        )
        text = "\n".join(
            ['#include "cuda_shim.h"', *map(_with_static_tile, sources.values()), main]
        )
        self._program = HostProgram(text, _FLAGS)

    def run(self, name, blocks, threads, src, dst, parameters=()):
        """Run a range of blocks on two `Mapped` arrays."""
        launch = self._names.index(name), blocks.start, blocks.stop, threads
        buffers = [n for b in (src, dst) for n in (b.file, b.start, b.array.nbytes)]
        output = self._program.output(*launch, *buffers, *parameters, files=(src.file, dst.file))
        log = np.frombuffer(output, np.int64).reshape(-1, 4)
        return Accesses(*(log[log[:, 0] == kind, 1:] for kind in range(4)))


def elements(accesses, itemsize):
    """The offset of each element that some accesses touch, and the thread that does."""
    offsets, counts, threads = (
        accesses[:, 0] // itemsize,
        accesses[:, 1] // itemsize,
        accesses[:, 2],
    )
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(offsets, counts) + within, np.repeat(threads, counts)
