// Runs one shared-memory instruction for each line of standard input, in a launch of its own:
// the instruction's name, then the byte address of each of 32 lanes (negative if inactive).
#include <cstdio>
#include <iostream>
#include <map>
#include <string>

struct Lanes { int address[32]; };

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

// The registers come from global memory and go back to it, so that no access is dead.
#define KERNEL(NAME, PTX)                                                             \
  __global__ void NAME(const __grid_constant__ Lanes lanes, uint4* registers) {       \
    extern __shared__ __align__(1024) char tile[];                                    \
    const int offset = lanes.address[threadIdx.x];                                    \
    const unsigned address = unsigned(__cvta_generic_to_shared(tile)) + offset;       \
    uint4 r = registers[threadIdx.x];                                                 \
    if (offset >= 0)                                                                  \
      asm volatile(PTX : "+r"(r.x), "+r"(r.y), "+r"(r.z), "+r"(r.w) : "r"(address) : "memory"); \
    registers[threadIdx.x] = r;                                                       \
  }
INSTRUCTIONS(KERNEL)

int main() {
#define ENTRY(NAME, PTX) {#NAME, NAME},
  const std::map<std::string, void (*)(Lanes, uint4*)> kernels{INSTRUCTIONS(ENTRY)};
  uint4* registers = nullptr;
  cudaMalloc(&registers, 32 * sizeof(uint4));
  std::string name;
  while (std::cin >> name) {
    Lanes lanes;
    for (int& address : lanes.address) std::cin >> address;
    kernels.at(name)<<<1, 32, SHARED_BYTES>>>(lanes, registers);
  }
  cudaDeviceSynchronize();
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}
