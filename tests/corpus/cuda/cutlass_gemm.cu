// c = a b^T by one of CUTLASS's own kernels. As a program, this prints the launch that CUTLASS's host code
// makes.
#define CUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL
#include <cutlass/cutlass.h>

#include <cstdio>
#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/util/packed_stride.hpp>

using namespace cute;
using namespace cutlass;
using namespace cutlass::gemm;
using TileShape = Shape<Int<TILE_M>, Int<TILE_N>, Int<TILE_K>>;
using ClusterShape = Shape<Int<CLUSTER_M>, Int<CLUSTER_N>, _1>;
using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::ARCH, arch::OPERATORS, TileShape, ClusterShape, epilogue::collective::EpilogueTileAuto, float,
    float, void, layout::RowMajor, 8, half_t, layout::RowMajor, 8, epilogue::EPILOGUE>::CollectiveOp;
using Mainloop =
    collective::CollectiveBuilder<arch::ARCH, arch::OPERATORS, ELEMENT, layout::RowMajor, ALIGNMENT, ELEMENT,
                                  layout::ColumnMajor, ALIGNMENT, float, TileShape, ClusterShape,
                                  collective::StageCount<3>, SCHEDULE>::CollectiveOp;
using Gemm = kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop, Epilogue>;

extern "C" __global__ void __launch_bounds__(Gemm::MaxThreadsPerBlock, 1)
    cutlass_gemm(const __grid_constant__ Gemm::Params params) {
  extern __shared__ __align__(1024) char shared[];
  Gemm()(params, shared);
}

// Buffer i stands at this address plus i << 32, and tensor map i is a word of kMap + i and then zeros.
constexpr uint64_t kBuffer = 0x7b00'0000'0000;
constexpr uint64_t kMap = 0x7c00'0000'0000;

template <typename T>
void print_list(const char* name, const T* values, size_t count) {
  printf("\"%s\": [", name);
  for (size_t i = 0; i < count; ++i) printf("%s%llu", i > 0 ? ", " : "", (unsigned long long)values[i]);
  printf("], ");
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  static uint64_t count = 0;
  *map = {{kMap + count++}};
  printf("{");
  print_list("extents", extents, rank);
  print_list("byte_strides", strides, rank - 1);
  print_list("box", box, rank);
  printf("\"address\": %llu, \"type\": %d, \"swizzle\": %d}\n", (unsigned long long)address, type, swizzle);
  return CUDA_SUCCESS;
}

template <typename T>
void point_at(T*& pointer, uint64_t buffer) {
  pointer = reinterpret_cast<T*>(kBuffer + (buffer << 32));
}

int main() {
  static Gemm::Arguments args{GemmUniversalMode::kGemm, {SIZE_M, SIZE_N, SIZE_K, 1}};
  point_at(args.mainloop.ptr_A, 0);
  point_at(args.mainloop.ptr_B, 1);
  point_at(args.epilogue.ptr_D, 2);
  args.mainloop.dA = make_cute_packed_stride(args.mainloop.dA, {SIZE_M, SIZE_K, 1});
  args.mainloop.dB = make_cute_packed_stride(args.mainloop.dB, {SIZE_N, SIZE_K, 1});
  args.epilogue.dD = make_cute_packed_stride(args.epilogue.dD, {SIZE_M, SIZE_N, 1});
#ifdef SCALED
  point_at(args.mainloop.ptr_SFA, 3);
  point_at(args.mainloop.ptr_SFB, 4);
  args.mainloop.layout_SFA = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFA(args.problem_shape);
  args.mainloop.layout_SFB = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFB(args.problem_shape);
#endif
  args.hw_info.sm_count = 2;  // So that each persistent block gets several tiles.
  static const Gemm::Params params = Gemm::to_underlying_arguments(args, nullptr);
  const dim3 grid = Gemm::get_grid_shape(params);
  const dim3 block = Gemm::get_block_shape();
  const unsigned cluster[] = {CLUSTER_M, CLUSTER_N, 1};
  printf("{");
  print_list("grid", &grid.x, 3);
  print_list("block", &block.x, 3);
  print_list("cluster", cluster, 3);
  print_list("words", reinterpret_cast<const uint64_t*>(&params), sizeof(params) / sizeof(uint64_t));
  printf("\"shared_bytes\": %d}\n", int(Gemm::SharedStorageSize));
}
