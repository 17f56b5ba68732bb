// c = a b^T on a 2 x 2 cluster. Each block loads half of its two tiles and multicasts them; CuTe's TMA
// partitioning chooses the halves and the masks. One elected lane loads while a warpgroup multiplies.
#include <cutlass/arch/barrier.h>
#include <cutlass/arch/reg_reconfig.h>

#include <cute/arch/cluster_sm90.hpp>
#include <cute/tensor.hpp>

using namespace cute;
using Square = Shape<_64, _64>;
using Whole = Layout<Shape<_128, _192>, Stride<_192, _1>>;
using Stage = decltype(tile_to_shape(GMMA::Layout_K_SW128_Atom<half_t>(), Square()));
using Load =
    decltype(make_tma_atom(SM90_TMA_LOAD_MULTICAST(), make_tensor(make_gmem_ptr<half_t>(nullptr), Whole()),
                           Stage(), Square(), _2()));
using Full = cutlass::arch::ClusterTransactionBarrier;
using Empty = cutlass::arch::ClusterBarrier;
constexpr int kStages = 2;
constexpr int kSteps = 3;
constexpr int kBlocks = 4;

// CuTe's host code makes a map's box of this tile, with its last axis divided among the two loading blocks.
using MapTile = decltype(Load::aux_params_)::TmaGmemBasis;
static_assert(size<0>(MapTile{}) == 64 && size<1>(MapTile{}) == 64);

__device__ auto stage_of(int operand, int step) {
  extern __shared__ __align__(1024) half_t shared[];
  return make_tensor(make_smem_ptr(shared + (step % kStages * 2 + operand) * size(Stage())), Stage());
}

// Blocks along `kAxis` of the cluster share the tile.
template <int kAxis>
__device__ void load(const Load& tma, int operand, int step, uint64_t& full) {
  const Layout<Shape<_2, _2>> cluster;
  const auto place = cluster.get_flat_coord(block_rank_in_cluster());
  Tensor tile =
      local_tile(tma.get_tma_tensor(shape(Whole())), Square(), make_coord(get<1 - kAxis>(place), step));
  auto [from, to] = tma_partition(tma, get<kAxis>(place), Layout<_2>(),
                                  group_modes<0, 2>(stage_of(operand, step)), group_modes<0, 2>(tile));
  copy(tma.with(full, create_tma_multicast_mask<kAxis>(cluster, place)), from, to);
}

extern "C" __global__ void __cluster_dims__(2, 2, 1) __launch_bounds__(256, 2)
    cute_multicast(const __grid_constant__ Load a, const __grid_constant__ Load b, float* c) {
  __shared__ uint64_t full[kStages];
  __shared__ uint64_t empty[kStages];
  if (threadIdx.x == 0) {
    prefetch_tma_descriptor(a.get_tma_descriptor());
    for (int stage = 0; stage < kStages; ++stage) {
      Full::init(&full[stage], 1);
      Empty::init(&empty[stage], kBlocks);
    }
    cutlass::arch::fence_barrier_init();
  }
  cluster_arrive_relaxed();
  cluster_wait();

  if (threadIdx.x >= 128) {
    cutlass::arch::warpgroup_reg_dealloc<40>();
    if (threadIdx.x < 160 && elect_one_sync()) {
#pragma unroll 1
      for (int step = 0; step < kSteps; ++step) {
        Empty::wait(&empty[step % kStages], (step / kStages & 1) ^ 1);
        Full::arrive_and_expect_tx(&full[step % kStages], 2 * size(Stage()) * sizeof(half_t));
        load<1>(a, 0, step, full[step % kStages]);
        load<0>(b, 1, step, full[step % kStages]);
      }
    }
  } else {
    cutlass::arch::warpgroup_reg_alloc<216>();
    TiledMMA mma = make_tiled_mma(SM90_64x64x16_F32F16F16_SS<GMMA::Major::K, GMMA::Major::K>());
    ThrMMA thread = mma.get_slice(threadIdx.x);
    Tensor sums = partition_fragment_C(mma, Square());
    clear(sums);
#pragma unroll 1
    for (int step = 0; step < kSteps; ++step) {
      Full::wait(&full[step % kStages], step / kStages & 1);
      warpgroup_fence_operand(sums);
      warpgroup_arrive();
      gemm(mma, thread.partition_fragment_A(stage_of(0, step)),
           thread.partition_fragment_B(stage_of(1, step)), sums);
      warpgroup_commit_batch();
      warpgroup_wait<0>();
      warpgroup_fence_operand(sums);
      Empty::arrive(&empty[step % kStages], threadIdx.x, threadIdx.x < kBlocks);
    }
    Tensor whole = make_tensor(make_gmem_ptr(c), Shape<_128, _128>(), LayoutRight());
    copy(sums, thread.partition_C(local_tile(whole, Square(), make_coord(blockIdx.x, blockIdx.y))));
  }
  cluster_sync();
}
