// y[row] = x[row] reversed. Each row goes once round a cluster of four, by another means at each step.
#include <cooperative_groups.h>

#include <cuda/ptx>

namespace ptx = cuda::ptx;
constexpr int kWidth = 128;

extern "C" __global__ void __cluster_dims__(4, 1, 1) cluster_ring(const float* x, float* y) {
  __shared__ __align__(16) float stops[4][kWidth];
  __shared__ uint64_t barriers[2];
  const auto cluster = cooperative_groups::this_cluster();
  const auto next = [&](auto* address) {
    return cluster.map_shared_rank(address, (cluster.block_rank() + 1) % 4);
  };
  const auto wait = [&](uint64_t* barrier) {
    while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, barrier, 0)) continue;
  };
  const int t = threadIdx.x;
  const unsigned bytes = sizeof(stops[0]);
  cudaGridDependencySynchronize();
  if (t < 2) {
    ptx::mbarrier_init(&barriers[t], 1);
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barriers[t], bytes);
  }
  y[blockIdx.x * kWidth + t] = 0;
  cluster.sync();

  next(stops[0])[kWidth - 1 - t] = x[blockIdx.x * kWidth + t];
  cluster.sync();
  ptx::st_async(next(&stops[1][t]), stops[0][t], next(&barriers[0]));
  wait(&barriers[0]);
  ptx::fence_proxy_async();
  __syncthreads();
  if (t == 0)
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_shared, next(stops[2]), stops[1], bytes,
                       next(&barriers[1]));
  wait(&barriers[1]);
  cluster.sync();
  stops[3][t] = cluster.map_shared_rank(stops[2], (cluster.block_rank() + 3) % 4)[t];
  ptx::fence_proxy_async();
  cluster.sync();

  if (t != 0) return;
  ptx::cp_reduce_async_bulk(ptx::space_global, ptx::space_shared, ptx::op_add, y + blockIdx.x * kWidth,
                            stops[3], bytes);
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}
