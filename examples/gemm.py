"""A tensor-core GEMM, C = A B in half precision, whose every load and store is generated.

The kernel below is a pipeline and an mma.sync, with no address arithmetic. Layouts say where
things are, `find_swizzle` arranges shared memory, and `copy_function` writes the six copies.
All three matrices are row-major. M is any size; N and K are multiples of 8.

Run it with: python examples/gemm.py [--size M N K] [--source]
With a GPU and PyTorch it is checked, and timed beside cuBLAS. Without a GPU it is only compiled.
"""

import argparse
import ctypes
import math
import statistics
from dataclasses import dataclass
from string import Template

from cuda.bindings import driver
from cuda.core import Program, ProgramOptions

from tensor_layouts import E, Layout, cosize, tile_to_shape
from tensor_layouts import atoms_nv as nv
from tensor_layouts.analysis import find_swizzle
from tensor_layouts.cuda import is_available
from tensor_layouts.kernels.device import (
    SYNC_SOURCE,
    CopyFunction,
    Global,
    Registers,
    Shared,
    access_of,
    copy_function,
    index_function,
)
from tensor_layouts.tiling import (
    TiledMMA,
    make_tiled_copy,
    make_tiled_copy_A,
    make_tiled_copy_B,
    make_tiled_copy_C,
)

KERNEL = Template(r"""
using Half = unsigned short;
constexpr int STAGES = $stages, K_TILES = $k_tiles, K_STEPS = $k_steps;
constexpr int M_ATOMS = $m_atoms, N_ATOMS = $n_atoms;

__device__ __forceinline__ void mma(float* c, const unsigned* a, const unsigned* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

extern "C" __global__ void __launch_bounds__($threads) gemm(const Half* A, const Half* B, Half* C) {
  using namespace tensor_layouts;
  extern __shared__ __align__(128) Half shared[];
  Half* const a_tiles = shared;
  Half* const b_tiles = shared + $b_start;
  const int thread = threadIdx.x;
  const int m = block_tile(blockIdx.x).c0, n = block_tile(blockIdx.x).c1;

  auto fetch = [&](int k, int stage) {
    if (k < K_TILES) {
      fetch_a(A, a_tiles, thread, m, k, 0, 0, stage);
      fetch_b(B, b_tiles, thread, n, k, 0, 0, stage);
    }
    commit_copies();
  };
  // Two sets of operands: one is read from shared memory while the other is multiplied.
  unsigned a[2][4 * M_ATOMS], b[2][2 * N_ATOMS];
  auto read = [&](int step, int stage) {
    read_a(a_tiles, a[step % 2], thread, 0, step, stage);
    read_b(b_tiles, b[step % 2], thread, 0, step, stage);
  };
  float sums[4 * M_ATOMS * N_ATOMS] = {};

  for (int k = 0; k < STAGES - 1; ++k) fetch(k, k);
  wait_for_copies<STAGES - 2>();
  __syncthreads();
  read(0, 0);
  for (int k = 0, stage = 0, spare = STAGES - 1; k < K_TILES; ++k) {
    #pragma unroll
    for (int step = 0; step < K_STEPS; ++step) {
      if (step == K_STEPS - 1) {
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        spare = stage;
        stage = stage == STAGES - 1 ? 0 : stage + 1;
      }
      read((step + 1) % K_STEPS, stage);
      if (step == 0) fetch(k + STAGES - 1, spare);
      #pragma unroll
      for (int j = 0; j < N_ATOMS; ++j) {
        #pragma unroll
        for (int i = 0; i < M_ATOMS; ++i) {
          mma(&sums[4 * (i + M_ATOMS * j)], &a[step % 2][4 * i], &b[step % 2][2 * j]);
        }
      }
    }
  }

  unsigned pairs[2 * M_ATOMS * N_ATOMS];
  #pragma unroll
  for (int i = 0; i < 2 * M_ATOMS * N_ATOMS; ++i) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pairs[i]) : "f"(sums[2 * i + 1]), "f"(sums[2 * i]));
  }
  __syncthreads();
  stage_c(pairs, shared, thread);
  __syncthreads();
  write_c(shared, C, thread, m, n);
}
""")


@dataclass(frozen=True)
class Gemm:
    source: str
    copies: list[CopyFunction]
    blocks: int
    threads: int
    shared_bytes: int


def vectors_along(mode, shape, threads, atom):
    """A copy in which neighbouring threads take neighbouring 16 bytes along one mode."""
    across = shape[mode] // 8
    arrangement, values = Layout((across, threads // across)), (8, 1)
    if mode == 1:
        arrangement, values = Layout(arrangement[1], arrangement[0]), (1, 8)
    return make_tiled_copy(atom, arrangement, values, element_bits=16)


def conflict_free(mode, shape, writer, reader):
    """A shared tile that is contiguous along one mode, and suits both copies."""
    plain = Layout(shape, (shape[1], 1)) if mode == 1 else Layout(shape)
    accesses = [access_of(writer, shape), access_of(reader, shape, load=True)]
    return find_swizzle(plain, accesses, element_bytes=2).layout


def design(m, n, k, *, arch="sm_90", tile=(128, 128, 64), warps=(2, 2), stages=3):
    tile_m, tile_n, tile_k = tile
    mma = TiledMMA(nv.SM80_16x8x16_F32F16F16F32_TN, warps, (16 * warps[0], 16 * warps[1], 16))
    threads, one = mma.thread_count, mma.get_slice(0)
    copies, shared = [], []

    # As in CuTe, A is M x K and B is N x K. B is contiguous along N, so ldmatrix transposes it.
    read_a = make_tiled_copy_A(nv.SM75_U32x4_LDSM_N, mma, element_bits=16)
    read_b = make_tiled_copy_B(nv.SM75_U16x8_LDSM_T, mma, element_bits=16)
    for name, matrix, rows, mode, read, fragment in (
        ("a", Layout((m, k), (k, 1)), tile_m, 1, read_a, one.partition_fragment_A),
        ("b", Layout((n, k), (1, n)), tile_n, 0, read_b, one.partition_fragment_B),
    ):
        shape, step = (rows, tile_k), (rows, 16)
        fetch = vectors_along(mode, shape, threads, nv.SM80_CP_ASYNC_CACHEGLOBAL_16B)
        tiles = tile_to_shape(conflict_free(mode, shape, fetch, read), (*shape, stages))
        array, registers = Global(matrix, tile=shape), Registers(fragment(Layout(step)))
        copies += [
            copy_function(fetch, array, Shared(tiles, tile=shape), name=f"fetch_{name}"),
            copy_function(read, Shared(tiles, tile=step), registers, name=f"read_{name}"),
        ]
        shared.append(cosize(tiles))

    # C passes through shared memory too, so that it leaves in whole rows. stmatrix needs sm_90.
    shape = tile_m, tile_n
    store = nv.SM90_U32x4_STSM_N if int(arch[3:]) >= 90 else nv.make_universal_copy_atom(32)
    stage = make_tiled_copy_C(store, mma, element_bits=16)
    write = vectors_along(1, shape, threads, nv.make_universal_copy_atom(128))
    c_tile = conflict_free(1, shape, stage, write)
    sums, array = one.partition_fragment_C(Layout(shape)), Layout((m, n), (n, 1))
    copies += [
        copy_function(stage, Registers(sums), Shared(c_tile), name="stage_c"),
        copy_function(write, Shared(c_tile), Global(array, tile=shape), name="write_c"),
    ]

    # Blocks go down a few rows of tiles before they go across, to share what is in the L2 cache.
    down, across = math.ceil(m / tile_m), math.ceil(n / tile_n)
    band = math.gcd(down, 16)
    order = Layout((band, across, down // band), (E(0), E(1), band * E(0)))
    kernel = KERNEL.substitute(
        stages=stages,
        k_tiles=math.ceil(k / tile_k),
        k_steps=tile_k // 16,
        m_atoms=len(sums[1]),
        n_atoms=len(sums[2]),
        threads=threads,
        b_start=shared[0],
    )
    parts = [SYNC_SOURCE, index_function(order, "block_tile", flat=True)]
    source = "\n".join([*parts, *(copy.source for copy in copies), kernel])
    return Gemm(source, copies, len(order), threads, 2 * max(sum(shared), cosize(c_tile)))


def compiled(gemm, arch):
    program = Program(gemm.source, "c++", ProgramOptions(arch=arch, std="c++17"))
    return bytes(program.compile("cubin").code)


def checked(result):
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[-1]


def launcher(gemm, arch, a, b, c):
    """A function that queues the kernel on three PyTorch tensors, in the default stream."""
    module = checked(driver.cuModuleLoadData(compiled(gemm, arch)))
    kernel = checked(driver.cuModuleGetFunction(module, b"gemm"))
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    checked(driver.cuFuncSetAttribute(kernel, limit, gemm.shared_bytes))
    arguments = tuple(x.data_ptr() for x in (a, b, c)), (ctypes.c_void_p,) * 3
    grid = gemm.blocks, 1, 1, gemm.threads, 1, 1, gemm.shared_bytes
    return lambda: checked(driver.cuLaunchKernel(kernel, *grid, 0, arguments, 0))


def seconds(work):
    """The median of 5 batches of 20 launches, after one batch to warm up."""
    import torch

    times = []
    for _ in range(6):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(20):
            work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000 / 20)
    return statistics.median(times[1:])


def run(m, n, k, **options):
    """Check the kernel against PyTorch, and return its TFLOP/s and those of cuBLAS."""
    import torch

    arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
    torch.manual_seed(0)
    a, b, c = (torch.randn(shape, device="cuda").half() for shape in ((m, k), (k, n), (m, n)))
    launch = launcher(design(m, n, k, arch=arch, **options), arch, a, b, c)
    launch()
    # Rounding to half precision, and a little for summing k terms in single precision.
    torch.testing.assert_close(c.double(), a.double() @ b.double(), rtol=2**-10, atol=k * 2**-20)
    times = seconds(launch), seconds(lambda: torch.matmul(a, b, out=c))
    return tuple(2 * m * n * k / time / 1e12 for time in times)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, nargs=3, default=[4096] * 3, metavar=("M", "N", "K"))
    parser.add_argument("--source", action="store_true", help="print the CUDA source and stop")
    options = parser.parse_args(arguments)
    m, n, k = options.size
    if min(m, n, k) < 1 or n % 8 or k % 8:
        parser.error("the sizes must be positive, and N and K multiples of 8")
    gemm = design(m, n, k)
    if options.source:
        print(gemm.source)
        return
    for copy in gemm.copies:
        print(f"{copy.name:8} {copy.wavefronts}")
    if is_available():
        ours, theirs = run(m, n, k)
        print(f"Equal to PyTorch's product. {ours:.0f} TFLOP/s; cuBLAS {theirs:.0f} TFLOP/s.")
    else:
        print(
            f"Compiled {len(compiled(gemm, 'sm_90'))} bytes for sm_90. There is no GPU to run on."
        )


if __name__ == "__main__":
    main()
