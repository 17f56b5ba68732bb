// y[row] = x[row] reversed, staged by a bulk copy. FAULTY expects twice the bytes that it copies.
extern "C" __global__ void bulk_reverse(const float* x, float* y) {
  __shared__ alignas(16) float row[128];
  __shared__ unsigned long long barrier;
  const unsigned bytes = sizeof(row);
#ifdef FAULTY
  const unsigned expected = 2 * bytes;
#else
  const unsigned expected = bytes;
#endif
  const unsigned bar = __cvta_generic_to_shared(&barrier);
  const unsigned destination = __cvta_generic_to_shared(row);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(bar) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(bar), "r"(expected)
                 : "memory");
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
            destination),
        "l"(__cvta_generic_to_global(x + blockIdx.x * 128)), "r"(bytes), "r"(bar)
        : "memory");
  }
  for (unsigned done = 0; !done;) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
        : "=r"(done)
        : "r"(bar)
        : "memory");
  }
  y[blockIdx.x * 128 + threadIdx.x] = row[127 - threadIdx.x];
}
