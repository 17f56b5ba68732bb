// y[row] = x[row] reversed. One warpgroup fills a buffer and the other drains it, in turns, by named
// barriers.
constexpr int kWidth = 128;
constexpr int kChunks = 4;
enum Barrier { kFilled = 1, kDrained = 2 };

__device__ void arrive(Barrier barrier) { asm volatile("bar.arrive %0, 256;" ::"r"(barrier) : "memory"); }
__device__ void wait(Barrier barrier) { asm volatile("bar.sync %0, 256;" ::"r"(barrier) : "memory"); }

extern "C" __global__ void ping_pong(const float* x, float* y) {
  __shared__ float buffer[kWidth];
  const int t = threadIdx.x % kWidth;
  const int start = blockIdx.x * kWidth * kChunks;
  const int chunks = __syncthreads_count(threadIdx.x < kChunks);
  for (int chunk = 0; chunk < chunks; ++chunk) {
    if (threadIdx.x < kWidth) {
      if (chunk > 0) wait(kDrained);
      // Neighbours exchange their values through the buffer first.
      buffer[t] = x[start + chunk * kWidth + t];
      __syncwarp();
      const float neighbours = buffer[t ^ 1];
      __syncwarp();
      buffer[t] = neighbours;
      arrive(kFilled);
    } else {
      wait(kFilled);
      y[start + (kChunks - 1 - chunk) * kWidth + t] = buffer[(kWidth - 1 - t) ^ 1];
      if (chunk + 1 < chunks) arrive(kDrained);
    }
  }
}
