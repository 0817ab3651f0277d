"""Cubins from nvcc and from NVRTC."""

import subprocess
import tempfile
from pathlib import Path

from cuda.core import Program, ProgramOptions

from oracle.toolchain import find_nvcc


def with_nvcc(source, arch, *, fast_math=False, output="cubin"):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "cases.cu").write_text(source)
        flags = [f"-{output}", f"-arch={arch}", *(["--use_fast_math"] if fast_math else [])]
        command = [find_nvcc(), *flags, "-Werror=all-warnings", "cases.cu", "-o", "built"]
        built = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        assert built.returncode == 0, built.stderr
        return Path(directory, "built").read_bytes()


def with_nvrtc(source, arch, *, fast_math=False):
    options = ProgramOptions(arch=arch, use_fast_math=fast_math or None)
    return bytes(Program(source, "c++", options).compile("cubin").code)
