// y[row] = sum of x[row], padded to 128 values in shared memory. FAULTY never writes the padding.
extern "C" __global__ void padded_sum(const float* x, float* y, int cols) {
  __shared__ float row[128];
  const int t = threadIdx.x;
  if (t < cols) row[t] = x[blockIdx.x * cols + t];
#ifndef FAULTY
  else
    row[t] = 0.0f;
#endif
  __syncthreads();
  if (t == 0) {
    float total = 0.0f;
#pragma unroll 4
    for (int i = 0; i < 128; ++i) total += row[i];
    y[blockIdx.x] = total;
  }
}
