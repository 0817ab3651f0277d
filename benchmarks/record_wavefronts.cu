// Usage: record_wavefronts FILE SECONDS. Each line of the file is a pattern: an instruction and
// the byte address of each of 32 lanes (negative if inactive). Each two lines, a load and a
// store, make one launch of one warp. No launch starts after the time is up.
#include <chrono>
#include <cstdio>
#include <fstream>
#include <map>
#include <string>

#define INSTRUCTIONS(X)                                                          \
  X(ld_1, "ld.shared.u8 %0, [%4];")                                              \
  X(ld_2, "ld.shared.u16 %0, [%4];")                                             \
  X(ld_4, "ld.shared.u32 %0, [%4];")                                             \
  X(ld_8, "ld.shared.v2.u32 {%0,%1}, [%4];")                                     \
  X(ld_16, "ld.shared.v4.u32 {%0,%1,%2,%3}, [%4];")                              \
  X(st_1, "st.shared.u8 [%4], %0;")                                              \
  X(st_2, "st.shared.u16 [%4], %0;")                                             \
  X(st_4, "st.shared.u32 [%4], %0;")                                             \
  X(st_8, "st.shared.v2.u32 [%4], {%0,%1};")                                     \
  X(st_16, "st.shared.v4.u32 [%4], {%0,%1,%2,%3};")                              \
  MATRICES(X, , "")                                                              \
  MATRICES(X, _trans, ".trans")

#define MATRICES(X, NAME, TRANS)                                                              \
  X(ldmatrix_1##NAME, "ldmatrix.sync.aligned.m8n8.x1" TRANS ".shared.b16 {%0}, [%4];")          \
  X(ldmatrix_2##NAME, "ldmatrix.sync.aligned.m8n8.x2" TRANS ".shared.b16 {%0,%1}, [%4];")       \
  X(ldmatrix_4##NAME, "ldmatrix.sync.aligned.m8n8.x4" TRANS ".shared.b16 {%0,%1,%2,%3}, [%4];") \
  X(stmatrix_1##NAME, "stmatrix.sync.aligned.m8n8.x1" TRANS ".shared.b16 [%4], {%0};")          \
  X(stmatrix_2##NAME, "stmatrix.sync.aligned.m8n8.x2" TRANS ".shared.b16 [%4], {%0,%1};")       \
  X(stmatrix_4##NAME, "stmatrix.sync.aligned.m8n8.x4" TRANS ".shared.b16 [%4], {%0,%1,%2,%3};")

#define ENUMERATOR(NAME, PTX) NAME,
enum Instruction { INSTRUCTIONS(ENUMERATOR) };

struct Pattern {
  Instruction instruction;
  int addresses[32];
};

struct Batch {
  Pattern patterns[2];
};

// The compiler cannot know that `sink` is null, so it keeps the whole of each load.
__global__ void run(const __grid_constant__ Batch batch, unsigned* sink) {
  extern __shared__ __align__(1024) char tile[];
  unsigned sum = threadIdx.x;
#pragma unroll 1
  for (const Pattern& pattern : batch.patterns) {
    const int offset = pattern.addresses[threadIdx.x];
    const unsigned address = unsigned(__cvta_generic_to_shared(tile)) + offset;
    unsigned a = sum, b = sum + 1, c = sum + 2, d = sum + 3;
    switch (pattern.instruction) {
#define CASE(NAME, PTX)                                                                 \
  case NAME:                                                                            \
    if (offset >= 0)                                                                    \
      asm volatile(PTX : "+r"(a), "+r"(b), "+r"(c), "+r"(d) : "r"(address) : "memory"); \
    break;
      INSTRUCTIONS(CASE)
    }
    sum += a ^ b ^ c ^ d;
    __syncwarp();
  }
  if (sink) *sink = sum;
}

int main(int, char** arguments) {
#define ENTRY(NAME, PTX) {#NAME, NAME},
  const std::map<std::string, Instruction> instructions{INSTRUCTIONS(ENTRY)};
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(std::stoi(arguments[2]));
  std::ifstream file(arguments[1]);
  cudaError_t status = cudaSuccess;
  while (status == cudaSuccess && file >> std::ws && !file.eof() &&
         std::chrono::steady_clock::now() < deadline) {
    Batch batch;
    for (Pattern& pattern : batch.patterns) {
      std::string name;
      file >> name;
      pattern.instruction = instructions.at(name);
      for (int& address : pattern.addresses) file >> address;
    }
    run<<<1, 32, SHARED_BYTES>>>(batch, nullptr);
    status = cudaGetLastError();
    if (status == cudaSuccess) status = cudaDeviceSynchronize();
  }
  if (status != cudaSuccess) std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}
