// y[row] = x[0] + ... + x[row]. The last block does the first row, so every block waits for one that starts
// later.
#include <cstdio>
#include <cuda/atomic>

__device__ int finished_rows;

extern "C" __global__ void chained_blocks(const float* x, float* y) {
  const int row = gridDim.x - 1 - blockIdx.x;
  const int at = row * blockDim.x + threadIdx.x;
  cuda::atomic_ref<int, cuda::thread_scope_device> finished(finished_rows);
  if (threadIdx.x == 0) {
    for (unsigned pause = 8; finished.load(cuda::memory_order_acquire) < row; pause = min(2 * pause, 256u))
      __nanosleep(pause);
  }
  __syncthreads();
  y[at] = x[at] + (row > 0 ? y[at - blockDim.x] : 0);
  __syncthreads();
  if (threadIdx.x != 0) return;
  printf("row %d of %lld is %s: %5.1f%%\n", row, static_cast<long long>(gridDim.x), "done",
         100.0 * (row + 1) / gridDim.x);
  finished.store(row + 1, cuda::memory_order_release);
}
