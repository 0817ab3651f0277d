// The copy instructions of PTX, for a host compiler, as the PTX manual describes them.
// `ptx` takes an opcode, then each operand in the order of its text; outputs come as pointers.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define __device__
#define __forceinline__ inline

using Bits = unsigned long long;
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

namespace tensor_layouts {
struct alignas(128) TensorMap {
  char* array;
  int element_bytes, swizzle_bytes, rank;
  int dims[5], box[5];
  long long strides[5];
};
}  // namespace tensor_layouts

inline char* shared_memory;
inline int current_thread, matrix_step;
inline long long awaited_bytes;
// A warp's lanes run one after another, and twice: the first round only collects their addresses.
inline bool collecting;
inline unsigned row_addresses[256][1024];

inline Bits __cvta_generic_to_shared(const void* at) {
  return static_cast<const char*>(at) - shared_memory;
}

inline bool has(const char* opcode, const char* part) { return std::strstr(opcode, part); }

inline void matrices(const char* opcode, unsigned address, const Bits* registers) {
  unsigned* const rows = row_addresses[matrix_step++] + current_thread / 32 * 32;
  const int lane = current_thread % 32;
  if (collecting) return void(rows[lane] = address);
  for (int matrix = 0; matrix < std::strstr(opcode, ".x")[2] - '0'; ++matrix) {
    for (int half = 0; half < 2; ++half) {
      const int major = lane / 4, minor = lane % 4 * 2 + half;
      const unsigned row = rows[8 * matrix + (has(opcode, ".trans") ? minor : major)];
      assert(row % 16 == 0);
      char* const cell = shared_memory + row + 2 * (has(opcode, ".trans") ? major : minor);
      if (opcode[0] == 'l') {
        std::memcpy(reinterpret_cast<char*>(registers[matrix]) + 2 * half, cell, 2);
      } else {
        std::memcpy(cell, reinterpret_cast<const char*>(&registers[matrix]) + 2 * half, 2);
      }
    }
  }
}

inline void box(const char* opcode, unsigned address, const Bits* map_and_start, bool load) {
  const auto& map = *reinterpret_cast<const tensor_layouts::TensorMap*>(map_and_start[0]);
  assert(address % 128 == 0 && std::strstr(opcode, "tensor.")[7] - '0' == map.rank);
  int count = 1;
  for (int d = 0; d < map.rank; ++d) count *= map.box[d];
  for (int index = 0; index < count; ++index) {
    long long offset = 0;
    bool inside = true;
    for (int d = 0, rest = index; d < map.rank; rest /= map.box[d++]) {
      const int place = int(map_and_start[1 + d]) + rest % map.box[d];
      inside &= place < map.dims[d];
      offset += place * (d ? map.strides[d - 1] : map.element_bytes);
    }
    unsigned at = address + index * map.element_bytes;
    if (map.swizzle_bytes) at ^= at / 128 % (map.swizzle_bytes / 16) * 16;
    if (load) std::memset(shared_memory + at, 0, map.element_bytes);
    if (inside && load) std::memcpy(shared_memory + at, map.array + offset, map.element_bytes);
    if (inside && !load) std::memcpy(map.array + offset, shared_memory + at, map.element_bytes);
  }
  if (load) awaited_bytes -= count * map.element_bytes;
}

template <class... Operands>
void ptx(const char* opcode, Operands... operands) {
  const Bits x[] = {Bits(operands)..., 0};
  const int count = sizeof...(operands);
  if (has(opcode, "ldmatrix")) return matrices(opcode, x[count - 1], x);
  if (has(opcode, "stmatrix")) return matrices(opcode, x[0], x + 1);
  if (has(opcode, "shared::cluster.global")) return box(opcode, x[0], x + 1, true);
  if (has(opcode, "global.shared::cta")) return box(opcode, x[count - 1], x, false);
  if (has(opcode, "expect_tx")) return void(awaited_bytes += x[1]);
  if (has(opcode, "commit_group")) return;
  if (has(opcode, "st.global.v")) {
    assert(std::strstr(opcode, ".v")[2] - '0' == count - 1 && x[0] % (4 * (count - 1)) == 0);
    for (int k = 1; k < count; ++k) reinterpret_cast<unsigned*>(x[0])[k - 1] = x[k];
    return;
  }
  assert(has(opcode, "cp.async.c") && x[0] % x[2] == 0 && x[1] % x[2] == 0);
  std::memset(shared_memory + x[0], 0, x[2]);
  const Bits read = count == 4 ? x[3] : x[2];
  if (read) std::memcpy(shared_memory + x[0], reinterpret_cast<const char*>(x[1]), read);
}

// Reads both buffers from the input, runs every thread, and writes the destination out.
template <class Run>
void serve(Run run, int threads, int src_bytes, int dst_bytes, char shared_end) {
  char *src, *dst;
  assert(!posix_memalign(reinterpret_cast<void**>(&src), 1024, src_bytes));
  assert(!posix_memalign(reinterpret_cast<void**>(&dst), 1024, dst_bytes));
  assert(std::fread(src, src_bytes, 1, stdin) && std::fread(dst, dst_bytes, 1, stdin));
  shared_memory = shared_end == 's' ? src : dst;
  for (int round = 0; round < 2; ++round) {
    collecting = round == 0;
    for (current_thread = 0; current_thread < threads; ++current_thread) {
      matrix_step = 0;
      run(src, dst, current_thread);
    }
  }
  assert(awaited_bytes == 0);
  std::fwrite(dst, dst_bytes, 1, stdout);
  std::free(src);
  std::free(dst);
}
