"""CUDA source to cubin through NVRTC, cached in memory and on disk. Needs no GPU."""

from __future__ import annotations

import functools

from tensor_layouts.cuda import store
from tensor_layouts.cuda.driver import CudaError, import_cuda

__all__ = ["compile_cubin"]

_SHELF = "cubins-v1"


@functools.lru_cache(maxsize=256)
def compile_cubin(source: str, arch: str) -> bytes:
    core = import_cuda("cuda.core")
    version = import_cuda("cuda.bindings.nvrtc").nvrtcVersion()[1:]
    key = f"{version} {arch}\n{source}"
    cubin = store.read(_SHELF, key)
    if cubin is None:
        try:
            program = core.Program(source, "c++", core.ProgramOptions(arch=arch, std="c++17"))
            cubin = bytes(program.compile("cubin").code)
        except Exception as error:  # cuda.core exports no class for NVRTC's errors
            raise CudaError(f"NVRTC could not compile for {arch}: {error}") from None
        store.write(_SHELF, key, cubin)
    return cubin
