// Transposes a matrix with a generated kernel, and checks it. It needs CUDA's runtime alone.
//
//   ./transpose [ROWS COLUMNS]

#include <cuda_runtime.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

// From transpose.cu. The layouts' symbols become parameters, in alphabetical order.
extern "C" cudaError_t launch_transpose(const void* src, void* dst, int M, int N,
                                        cudaStream_t stream);

namespace {

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

// Zero if the text is no positive int.
int extent(const char* text) {
  char* end;
  const long long value = std::strtoll(text, &end, 10);
  return *end || value < 1 || value > INT_MAX ? 0 : static_cast<int>(value);
}

}  // namespace

int main(int argc, char** argv) {
  const int rows = argc == 3 ? extent(argv[1]) : 1000;
  const int columns = argc == 3 ? extent(argv[2]) : 777;
  if ((argc != 1 && argc != 3) || !rows || !columns) {
    std::fprintf(stderr, "usage: %s [ROWS COLUMNS]\n", argv[0]);
    return 2;
  }
  const size_t count = static_cast<size_t>(rows) * columns, bytes = count * sizeof(unsigned);

  void *src, *dst;
  cudaStream_t stream;
  check(cudaMalloc(&src, bytes));
  check(cudaMalloc(&dst, bytes));
  check(cudaStreamCreate(&stream));

  // No two elements are alike, so any misplaced one shows.
  std::vector<unsigned> matrix(count), result(count);
  std::iota(matrix.begin(), matrix.end(), 1u);
  check(cudaMemcpyAsync(src, matrix.data(), bytes, cudaMemcpyHostToDevice, stream));
  check(cudaMemsetAsync(dst, 0, bytes, stream));
  check(launch_transpose(src, dst, rows, columns, stream));
  check(cudaMemcpyAsync(result.data(), dst, bytes, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));

  check(cudaStreamDestroy(stream));
  check(cudaFree(src));
  check(cudaFree(dst));

  size_t wrong = 0;
  for (size_t i = 0; i < count; ++i) wrong += result[i % columns * rows + i / columns] != matrix[i];
  std::printf("Transposed %d x %d: %zu of %zu elements are wrong.\n", rows, columns, wrong, count);
  return wrong != 0;
}
