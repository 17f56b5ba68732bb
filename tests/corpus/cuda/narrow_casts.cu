// y[i] is x after a trip through the i-th of the narrow formats, by the CUDA headers' conversions.
#include <cuda_bf16.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

extern "C" __global__ void narrow_casts(const float2* x, float2* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int count = gridDim.x * blockDim.x;
  const float2 wide = {4 * x[i].x, 4 * x[i].y};  // Enough to pass the largest numbers.
  y[i] = float2(__nv_fp4x2_e2m1(wide));
  y[count + i] = float2(__nv_fp6x2_e2m3(wide));
  y[2 * count + i] = float2(__nv_fp6x2_e3m2(wide));
  const auto power_of_two = [&](cudaRoundMode mode) {
    return __bfloat1622float2(__nv_cvt_e8m0x2_to_bf162raw(
        __nv_cvt_float2_to_e8m0x2({fabsf(wide.x), fabsf(wide.y)}, __NV_SATFINITE, mode)));
  };
  y[3 * count + i] = power_of_two(cudaRoundZero);
  y[4 * count + i] = power_of_two(cudaRoundPosInf);
}
