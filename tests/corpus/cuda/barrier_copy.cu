// y[row] = x[row] reversed. Half of the row is staged under a cuda::barrier and half by a pipeline.
#include <cuda_pipeline.h>

#include <cuda/annotated_ptr>
#include <cuda/barrier>

extern "C" __global__ void barrier_copy(const float* x, float* y) {
  __shared__ __align__(16) float row[128];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const int t = threadIdx.x;
  const float* source = x + blockIdx.x * 128;
  if (t == 0) init(&barrier, blockDim.x);
  __syncthreads();
  if (t < 64) cuda::memcpy_async(&row[t], source + t, cuda::aligned_size_t<4>(4), barrier);
  if (t >= 96) {
    __pipeline_memcpy_async(&row[2 * t - 128], source + 2 * t - 128, 8);
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }
  barrier.arrive_and_wait();
  cuda::annotated_ptr<float, cuda::access_property> target(
      y, cuda::access_property(cuda::access_property::streaming(), gridDim.x / 4.0f));
  target[blockIdx.x * 128 + t] = row[127 - t];
}
