"""The CUDA that a kernel needs round asynchronous copies."""

__all__ = ["SYNC_SOURCE"]

SYNC_SOURCE = r"""#ifndef TENSOR_LAYOUTS_SYNC
#define TENSOR_LAYOUTS_SYNC
namespace tensor_layouts {

// Makes a group of the cp.async copies that this thread has started since the last one.
__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" : : : "memory");
}

// Waits until only this thread's newest Pending groups can be unfinished.
template <int Pending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
}

// CUtensorMap without cuda.h. A kernel takes it as a const __grid_constant__ parameter.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

// Orders this thread's accesses to shared memory before TMA's.
__device__ __forceinline__ void fence_for_tma() {
  asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
}

// One thread calls it, before a __syncthreads(). Each phase ends after this many TMA loads.
__device__ __forceinline__ void init_barrier(unsigned long long* barrier, unsigned loads) {
  const unsigned address = static_cast<unsigned>(__cvta_generic_to_shared(barrier));
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" : : "r"(address), "r"(loads) : "memory");
  fence_for_tma();
}

// Waits for the end of a phase. They count from 0.
__device__ __forceinline__ void wait_for_barrier(unsigned long long* barrier, unsigned phase) {
  const unsigned address = static_cast<unsigned>(__cvta_generic_to_shared(barrier));
  for (unsigned done = 0; !done;) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
        " selp.u32 %0, 1, 0, p; }"
        : "=r"(done) : "r"(address), "r"(phase & 1) : "memory");
  }
}

// Waits until only this thread's newest Pending TMA stores can be unfinished.
template <int Pending>
__device__ __forceinline__ void wait_for_tma_stores() {
  asm volatile("cp.async.bulk.wait_group %0;" : : "n"(Pending) : "memory");
}

}  // namespace tensor_layouts
#endif
"""
"""Helpers in the namespace ``tensor_layouts`` that wait for cp.async and for TMA."""
