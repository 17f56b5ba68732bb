// y += x^T for 8 x 8 matrices, by forms that nvcc emits only from inline PTX.
#include <cuda_fp16.h>

#include <cute/arch/copy_sm75.hpp>

extern "C" __global__ void cute_movmatrix(const __half2* x, __half2* y) {
  __shared__ __align__(16) __half2 staged[32];
  __shared__ uint64_t barrier;
  const uint32_t at = __cvta_generic_to_shared(&barrier);
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 8;" ::"r"(at) : "memory");
  __syncthreads();
  if (threadIdx.x >= 56) {
    const int row = 4 * (threadIdx.x - 56);
    const uint32_t to = __cvta_generic_to_shared(&staged[row]);
    uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(to), "l"(x + row),
                 "l"(policy));
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(at) : "memory");
  }
  if (threadIdx.x >= 32) return;
  for (int done = 0; done == 0;) {
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(at)
                 : "memory");
  }
  uint32_t transposed;
  cute::SM75_U32x1_MOVM_T::copy(reinterpret_cast<uint32_t&>(staged[threadIdx.x]), transposed);
  asm volatile("red.global.add.noftz.f16x2 [%0], %1;" ::"l"(y + threadIdx.x), "r"(transposed) : "memory");
}
