// y[i] is the i-th operation on the rows of x, two elements at a time, by the CUDA headers' functions: first
// in f16 and then in bf16.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <typename Pair>
__device__ void compute(const float2* x, float2* y, int count, float tiny) {
  const Pair a(x[0].x, x[0].y), b(x[count].x, x[count].y), c(x[2 * count].x, x[2 * count].y);
  // A tiny addend decides a product that lies halfway between two numbers, unless the sum is rounded twice.
  const Pair results[] = {__hadd2_rn(a, b), __hsub2_rn(a, b), __hmul2_rn(a, b), __hfma2(a, b, c),
                          __hfma2(a, b, __hmul2_rn(c, Pair(tiny, tiny)))};
  for (const Pair& result : results) {
    *y = {float(result.x), float(result.y)};
    y += count;
  }
}

extern "C" __global__ void paired_arithmetic(const float2* x, float2* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int count = gridDim.x * blockDim.x;
  compute<__half2>(x + i, y + i, count, 0x1p-22f);
  compute<__nv_bfloat162>(x + i, y + 5 * count + i, count, 0x1p-70f);
}
