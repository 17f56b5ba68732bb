// y[row][lane] = one of CUDA's integer, rounding and warp functions, for the rows of `intrinsics` in
// references.py.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

__device__ __noinline__ int choose(unsigned which, int v) {
  switch (which) {
    case 0: return v + 1;
    case 1: return v * 3;
    case 2: return v ^ 5;
    case 3: return -v;
    case 4: return v * v;
    default: return 7;
  }
}

extern "C" __global__ void intrinsics(const int* x, int* y) {
  constexpr unsigned kAll = 0xffffffff;
  const int lane = threadIdx.x;
  const int v = x[lane];
  const unsigned u = v * 2654435761u;
  const unsigned w = __shfl_xor_sync(kAll, u, 1);
  const unsigned long long uw = static_cast<unsigned long long>(u) << 32 | w;
  const unsigned long long wu = static_cast<unsigned long long>(w) << 32 | u;
  unsigned in_local_memory[32];
#pragma unroll 1
  for (int other = 0; other < 32; ++other) in_local_memory[other] = __shfl_sync(kAll, u, other);

  int row = 0;
  const auto put = [&](int value) { y[32 * row++ + lane] = value; };
  put(__popc(u));
  put(__clz(u >> lane));
  put(__brev(u));
  put(__byte_perm(u, w, 0x4361));
  put(__umulhi(u, w));
  put(__mulhi(u, w));
  put(__funnelshift_r(u, w, lane));
  put(static_cast<int>(u) / (v | 1));
  put(uw % (w | 1));
  put(__umul64hi(uw, wu) >> 16);
  put(__dp4a(static_cast<int>(u), static_cast<int>(w), v));
  put(static_cast<short>(u) / static_cast<signed char>(w | 1));
  put(__float2int_rd(v / 8.0f));
  put(__double2int_ru(v / 8.0));
  put(__half2int_rn(__float2half(v / 8.0f)));
  put(static_cast<unsigned>(__uint2float_rz(u >> 1)));
  put(static_cast<unsigned>(__ll2float_ru(u >> 2)));
  put(static_cast<unsigned>(__fmaf_rz(u >> 17, w >> 17, lane)));
  put(static_cast<unsigned>(nvcuda::wmma::__float_to_tf32(u >> 8)));
  put(__half2int_rz(__float2half_rz(u >> 17)));
  put(__high2float(__hmul2(__floats2half2_rn(1, v), __float2half2_rn(7))));
  put(__bfloat162float(__hmax(__int2bfloat16_rn(3 * v), __float2bfloat16(-4000))));
  put(__shfl_up_sync(kAll, v, 3, 16));
  put(__shfl_down_sync(kAll, v, 5));
  put(__shfl_sync(kAll, v, u % 8, 8));
  put(__ballot_sync(kAll, v > 0));
  put(__match_any_sync(kAll, v & 3));
  put(__reduce_add_sync(kAll, v));
  put(__reduce_min_sync(0x55555555u << lane % 2, v));
  put(2 * __any_sync(kAll, v > 900) + __all_sync(kAll, v > -900));
  put(in_local_memory[u % 32]);
  put(choose(u % 6, v));
}
