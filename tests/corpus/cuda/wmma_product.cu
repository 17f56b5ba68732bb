// c[variant] = a b^T for 32 x 32 matrices by one warp, once for each of several forms of wmma.
#include <mma.h>

using namespace nvcuda::wmma;
constexpr int kSize = 32;

template <int kM, int kN, int kK, typename Type, typename Element>
__device__ void product(const Element* a, const Element* b, float* c) {
#pragma unroll 1
  for (int tile = 0; tile < kSize / kM * kSize / kN; ++tile) {
    const int row = tile / (kSize / kN) * kM;
    const int column = tile % (kSize / kN) * kN;
    fragment<accumulator, kM, kN, kK, float> sums;
    fill_fragment(sums, 0);
#pragma unroll 1
    for (int k = 0; k < kSize; k += kK) {
      fragment<matrix_a, kM, kN, kK, Type, row_major> left;
      fragment<matrix_b, kM, kN, kK, Type, col_major> right;
      load_matrix_sync(left, a + row * kSize + k, kSize);
      load_matrix_sync(right, b + column * kSize + k, kSize);
      mma_sync(sums, left, right, sums);
    }
    store_matrix_sync(c + row * kSize + column, sums, kSize, mem_row_major);
  }
}

extern "C" __global__ void wmma_product(const half* a, const half* b, float* c) {
  constexpr int kElements = kSize * kSize;
  product<16, 16, 16, half>(a, b, c);
  product<32, 8, 16, half>(a, b, c + kElements);
  product<8, 32, 16, half>(a, b, c + 2 * kElements);

  // A tf32 holds every f16.
  __shared__ __align__(32) float widened[2][kElements];
#pragma unroll 1
  for (int i = threadIdx.x; i < kElements; i += blockDim.x) {
    widened[0][i] = a[i];
    widened[1][i] = b[i];
  }
  __syncwarp();
  product<16, 16, 8, precision::tf32>(widened[0], widened[1], c + 3 * kElements);
}
