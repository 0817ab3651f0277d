// Enough of CUDA for a host compiler to run a generated kernel unchanged. A thread is a fibre, and
// a barrier yields to the next one. The compiler reports each load and store to `note_access`.
#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "cuda_math_shim.h"

#define __global__
// Each tile starts at a multiple of `tile_room`, so an address tells its place in the tile.
#define __shared__ static __attribute__((section("tiles"), aligned(shim::tile_room)))
#define __align__(bytes)
#define __launch_bounds__(...)
#define UNCHECKED __attribute__((no_sanitize("kernel-address", "undefined")))

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(16) ulonglong2 { unsigned long long x, y; };
inline struct { unsigned x; } threadIdx, blockIdx;

// Overloads, as in CUDA, so that arguments of mixed widths do not compile.
inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a < b ? b : a; }
inline long min(long a, long b) { return a < b ? a : b; }
inline long max(long a, long b) { return a < b ? b : a; }
inline long long min(long long a, long long b) { return a < b ? a : b; }
inline long long max(long long a, long long b) { return a < b ? b : a; }

UNCHECKED inline unsigned __byte_perm(unsigned a, unsigned b, unsigned selector) {
  const unsigned long long both = static_cast<unsigned long long>(b) << 32 | a;
  unsigned result = 0;
  for (int k = 0; k < 4; ++k) result |= (both >> 8 * (selector >> 4 * k & 7) & 0xff) << 8 * k;
  return result;
}

UNCHECKED inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned long long>(a) * b >> 32;
}

extern "C" [[gnu::weak]] char __start_tiles[], __stop_tiles[];

namespace shim {

constexpr int most_threads = 1024, stack_bytes = 1 << 16, tile_room = 1 << 17;
constexpr long long margin = 4096;

struct Buffer {
  const char* name;
  char* data;
  long long bytes;
};

inline Buffer buffers[2] = {{"src"}, {"dst"}};
inline long long parameters[64];
using Place = void* [5];
inline Place scheduler, fibres[most_threads];
inline char stacks[most_threads][stack_bytes];
inline int waiting;
// Time advances at each barrier and with each block.
inline int now, block_began, written_at[tile_room];
inline void (*entry)();

[[noreturn]] UNCHECKED inline void fail(const char* problem, const char* what) {
  std::fprintf(stderr, "thread %u of block %u: %s %s\n", threadIdx.x, blockIdx.x, problem, what);
  std::exit(1);
}

UNCHECKED inline void record(bool in_tile, bool is_store, long long offset, long long bytes) {
  const long long row[] = {2 * in_tile + is_store, offset, bytes, threadIdx.x};
  fwrite_unlocked(row, sizeof row, 1, stdout);
}

UNCHECKED inline void note_tile_access(long long offset, long long bytes, bool is_store) {
  if (offset % bytes) fail("misaligned access to", "the tile");
  for (int* time = written_at + offset; time < written_at + offset + bytes; ++time) {
    if (*time == now) fail("a race in", "the tile");
    if (is_store) *time = now;
    if (*time < block_began) fail("an uninitialised read of", "the tile");
  }
  record(true, is_store, offset, bytes);
}

// Checks and prints an access to the tile or to either buffer.
UNCHECKED inline void note_access(void* pointer, long long bytes, bool is_store) {
  const long long address = reinterpret_cast<long long>(pointer);
  if (pointer >= __start_tiles && pointer < __stop_tiles) {
    return note_tile_access(address % tile_room, bytes, is_store);
  }
  for (const Buffer& buffer : buffers) {
    const long long offset = address - reinterpret_cast<long long>(buffer.data);
    if (!buffer.data || offset < -margin || offset >= buffer.bytes + margin) continue;
    if (offset < 0 || offset + bytes > buffer.bytes) fail("out of range of", buffer.name);
    if (address % bytes) fail("misaligned access to", buffer.name);
    if (is_store != (&buffer == &buffers[1])) fail("wrong kind of access to", buffer.name);
    record(false, is_store, offset, bytes);
  }
}

// As the driver does, take each parameter from the start of an 8-byte slot.
template <class... Parameter, std::size_t... k>
UNCHECKED void call(void (*kernel)(Parameter...), std::index_sequence<k...>) {
  kernel(*reinterpret_cast<Parameter*>(&parameters[k])...);
}

template <class... Parameter>
UNCHECKED void call(void (*kernel)(Parameter...)) {
  call(kernel, std::index_sequence_for<Parameter...>{});
}

// swapcontext would do, but it makes a system call each time.
[[gnu::noinline]] UNCHECKED inline void resume(Place to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] UNCHECKED inline void yield(Place from, Place to) {
  if (!__builtin_setjmp(from)) resume(to);
}

UNCHECKED inline void fibre() {
  for (;; entry()) yield(fibres[threadIdx.x], scheduler);
}

UNCHECKED inline void start_fibres(int threads) {
  static ucontext_t context;
  getcontext(&context);
  for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {
    context.uc_stack = {stacks[threadIdx.x], 0, stack_bytes};
    makecontext(&context, fibre, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
  }
}

UNCHECKED inline void run_block(int threads) {
  block_began = now + 1;
  do {
    waiting = 0;
    ++now;
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {
      yield(scheduler, fibres[threadIdx.x]);
    }
    if (waiting % threads) fail("only some threads reach", "a barrier");
  } while (waiting);
}

// Arguments: kernel, first block, end block, threads; for each buffer its file, start and bytes;
// then the bits of the further parameters.
UNCHECKED inline int run(void (*const* kernels)(), char** arguments) {
  long long numbers[74], *next = numbers;
  while (*++arguments) *next++ = std::strtoull(*arguments, nullptr, 10);
  for (int k = 0; k < 2; ++k) {
    const long long file = numbers[4 + 3 * k], start = numbers[5 + 3 * k];
    const long long bytes = buffers[k].bytes = numbers[6 + 3 * k];
    const long long length = start + bytes + margin;
    void* mapped = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED) fail("cannot map", buffers[k].name);
    buffers[k].data = static_cast<char*>(mapped) + start;
    parameters[k] = reinterpret_cast<long long>(buffers[k].data);
  }
  for (int k = 10; numbers + k < next; ++k) parameters[k - 8] = numbers[k];
  entry = kernels[numbers[0]];
  start_fibres(numbers[3]);
  for (blockIdx.x = numbers[1]; blockIdx.x < numbers[2]; ++blockIdx.x) run_block(numbers[3]);
  return 0;
}

}  // namespace shim

UNCHECKED inline void __syncthreads() {
  ++shim::waiting;
  shim::yield(shim::fibres[threadIdx.x], shim::scheduler);
}

// What -fsanitize=kernel-address calls. Its own run-time cannot tell single bytes apart.
#define SHIM_HOOKS(suffix, parameters, bytes)                               \
  extern "C" UNCHECKED void __asan_load##suffix parameters {                \
    shim::note_access(address, bytes, false);                               \
  }                                                                         \
  extern "C" UNCHECKED void __asan_store##suffix parameters {               \
    shim::note_access(address, bytes, true);                                \
  }
SHIM_HOOKS(1, (void* address), 1)
SHIM_HOOKS(2, (void* address), 2)
SHIM_HOOKS(4, (void* address), 4)
SHIM_HOOKS(8, (void* address), 8)
SHIM_HOOKS(16, (void* address), 16)
SHIM_HOOKS(N, (void* address, long bytes), bytes)
extern "C" UNCHECKED void __asan_handle_no_return() {}
extern "C" UNCHECKED void __asan_register_globals(void*, long) {}
extern "C" UNCHECKED void __asan_unregister_globals(void*, long) {}
