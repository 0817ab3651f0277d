"""CUDA source to cubin through NVRTC, cached in memory and on disk. Needs no GPU."""

from __future__ import annotations

import functools

from tensor_layouts.runtime import store
from tensor_layouts.runtime.driver import CudaError, Device, import_cuda

__all__ = ["check_compiler_suits", "compile_cubin", "nvrtc_version"]


def nvrtc_version() -> tuple[int, int]:
    nvrtc = import_cuda("cuda.bindings.nvrtc")
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError:  # cuda-python alone does not bring the library
        raise CudaError("this needs NVRTC; install tensor_layouts with its `cuda` extra") from None
    return major, minor


@functools.cache
def check_compiler_suits(gpu: Device) -> None:
    """A driver loads the cubins of any NVRTC up to its own major version."""
    compiler, driver = nvrtc_version(), gpu.driver_version
    if compiler[0] > driver[0]:
        raise CudaError(
            f"the driver supports CUDA {driver[0]}.{driver[1]}, and is too old for the code of "
            f"NVRTC {compiler[0]}.{compiler[1]}. Update the driver, or install tensor_layouts with "
            "its `cuda12` extra in place of `cuda`"
        )


@functools.lru_cache(maxsize=256)
def compile_cubin(source: str, arch: str) -> bytes:
    core = import_cuda("cuda.core")
    version = nvrtc_version()
    key = f"{version} {arch}\n{source}"
    cubin = store.read(store.CUBINS, key)
    if cubin is None:
        try:
            options = core.ProgramOptions(arch=arch, std="c++17", minimal=True)
            program = core.Program(source, "c++", options)
            cubin = bytes(program.compile("cubin").code)
        except Exception as error:  # cuda.core exports no class for NVRTC's errors
            raise CudaError(
                f"NVRTC could not compile for {arch} (its version is {version[0]}.{version[1]}): "
                f"{error}"
            ) from None
        store.write(store.CUBINS, key, cubin)
    return cubin
