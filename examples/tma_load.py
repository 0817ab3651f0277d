"""Load a tile by TMA in each swizzle mode, and compare shared memory with the layout's prediction.

Each element of the array holds its own offset. The kernel loads one tile and dumps shared memory
as it lies, so every address shows which element the hardware put there.

Run it with: python examples/tma_load.py
It needs a GPU of compute capability 9.0 or later. Without a GPU the kernels are only compiled.
"""

import sys
from string import Template

import numpy as np
from cuda.bindings import driver
from cuda.core import Device, Program, ProgramOptions

from tensor_layouts import Layout, cosize, tile_to_shape
from tensor_layouts.atoms_nv import make_smem_layout_atom
from tensor_layouts.cuda import is_available
from tensor_layouts.kernels.device import SYNC_SOURCE, Global, Shared, tma_function

ROWS, COLUMNS = 200, 256
ARRAY = Layout((ROWS, COLUMNS), (COLUMNS, 1))
TILE = 64, 128
CHOSEN = 3, 1  # This tile overhangs the last row, where TMA reads zeros.

KERNEL = Template(r"""
extern "C" __global__ void dump(const __grid_constant__ tensor_layouts::TensorMap map,
                                unsigned short* out, int down, int across) {
  __shared__ __align__($alignment) unsigned short tile[$elements];
  __shared__ unsigned long long barrier;
  if (threadIdx.x == 0) tensor_layouts::init_barrier(&barrier, 1);
  __syncthreads();
  if (threadIdx.x == 0) fetch(map, tile, &barrier, down, across);
  tensor_layouts::wait_for_barrier(&barrier, 0);
  for (int i = threadIdx.x; i < $elements; i += blockDim.x) out[i] = tile[i];
}
""")


def predicted(shared, data, chosen):
    """Shared memory after loading one tile, from the two layouts alone."""
    row, column = np.indices(TILE)
    padded = np.pad(data.reshape(ROWS, COLUMNS), [(0, TILE[0]), (0, TILE[1])])
    contents = np.empty(cosize(shared), data.dtype)
    contents[shared(row, column)] = padded[chosen[0] * TILE[0] + row, chosen[1] * TILE[1] + column]
    return contents


def compiled(load, shared, arch):
    kernel = KERNEL.substitute(alignment=load.shared_alignment, elements=cosize(shared))
    options = ProgramOptions(arch=arch, std="c++17")
    return bytes(Program(SYNC_SOURCE + load.source + kernel, "c++", options).compile("cubin").code)


def checked(result):
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[-1]


def observed(load, shared, data, chosen):
    """Shared memory after loading one tile, from the GPU."""
    gpu = Device()
    gpu.set_current()
    module = checked(driver.cuModuleLoadData(compiled(load, shared, f"sm_{gpu.arch}")))
    kernel = checked(driver.cuModuleGetFunction(module, b"dump"))
    contents = np.empty(cosize(shared), data.dtype)
    array, out = (int(checked(driver.cuMemAlloc(x.nbytes))) for x in (data, contents))
    checked(driver.cuMemcpyHtoD(array, data.ctypes.data, data.nbytes))
    tensor_map = np.frombuffer(load.tensor_map.encode(array), np.uint8)
    arguments = [tensor_map, np.array(out, np.uint64), *(np.array(n, np.int32) for n in chosen)]
    pointers = np.array([argument.ctypes.data for argument in arguments], np.uint64)
    checked(driver.cuLaunchKernel(kernel, 1, 1, 1, 128, 1, 1, 0, 0, pointers.ctypes.data, 0))
    checked(driver.cuMemcpyDtoH(contents.ctypes.data, out, contents.nbytes))
    for pointer in (array, out):
        checked(driver.cuMemFree(pointer))
    return contents


def main():
    data = np.arange(ROWS * COLUMNS, dtype=np.uint16)
    for swizzle_bytes in (0, 32, 64, 128):
        shared = tile_to_shape(make_smem_layout_atom(swizzle_bytes, element_bits=16), TILE)
        array = Global(ARRAY, tile=TILE)
        load = tma_function(array, Shared(shared), element_bits=16, name="fetch")
        print(f"{shared}\n  {load.tensor_map}")
        if not is_available():
            print(f"  Compiled {len(compiled(load, shared, 'sm_90'))} bytes. There is no GPU.")
            continue
        for chosen in ((1, 0), CHOSEN):
            wrong = observed(load, shared, data, chosen) != predicted(shared, data, chosen)
            if wrong.any():
                sys.exit(f"  Tile {chosen}: {wrong.sum()} elements are not where the layout says.")
            print(f"  Tile {chosen}: all {wrong.size} elements are where the layout says.")


if __name__ == "__main__":
    main()
