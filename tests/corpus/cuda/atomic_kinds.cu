// Folds x with every kind of atomic. The last block to finish writes the results to y.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ int total, least = 1 << 30, most = -(1 << 30), all_bits = -1, any_bits, odd_bits, by_swaps;
__device__ unsigned wrapped, finished_blocks;
__device__ unsigned long long wide_total;
__device__ double real_total;
__device__ half half_ones;
__device__ nv_bfloat16 bfloat_ones;

extern "C" __global__ void atomic_kinds(const int* x, int* y) {
  __shared__ int block_total;
  const int v = x[blockIdx.x * blockDim.x + threadIdx.x];
  if (threadIdx.x == 0) block_total = 0;
  __syncthreads();
  atomicAdd_block(&block_total, v);
  atomicMin(&least, v);
  atomicMax_system(&most, v);
  atomicAnd(&all_bits, v | 0x5555);
  atomicOr(&any_bits, v & 0x3333);
  atomicXor(&odd_bits, v);
  atomicInc(&wrapped, 49);
  for (int seen = 0, expected = 1; seen != expected;) {
    expected = seen;
    seen = atomicCAS(&by_swaps, expected, expected + v);
  }
  atomicAdd(&wide_total, static_cast<long long>(v));
  atomicAdd(&real_total, v);
  atomicAdd(&half_ones, __int2half_rn(v & 1));
  atomicAdd(&bfloat_ones, __int2bfloat16_rn(v & 1));
  __syncthreads();
  if (threadIdx.x != 0) return;

  atomicAdd(&total, block_total);
  __threadfence();
  if (atomicAdd(&finished_blocks, 1) != gridDim.x - 1) return;
  __threadfence();
  int count = 0;
  for (int result : {total, least, most, all_bits, any_bits, odd_bits, int(wrapped), by_swaps,
                     int(wide_total), int(real_total), int(half_ones), int(bfloat_ones)}) {
    y[count++] = result;
  }
}
