// c[variant] = a b^T by wgmma, once for each of several layouts in shared memory, and stored through
// stmatrix.
#define CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED
#include <cute/tensor.hpp>

using namespace cute;
using Element = ELEMENT;
using M = _64;
using N = Int<COLUMNS>;
using K = _128;

template <typename From, typename To>
__device__ void copy_by_block(const From& from, To&& to) {
#pragma unroll 1
  for (int i = threadIdx.x; i < size(from); i += blockDim.x) to(i) = from(i);
}

template <GMMA::Major kMajor, template <typename> typename AtomA, template <typename> typename AtomB,
          typename Store, typename OutputOrder>
__device__ void variant(const Element* a, const Element* b, Element*& c) {
  extern __shared__ __align__(1024) Element shared[];
  Tensor sa = make_tensor(make_smem_ptr(shared), tile_to_shape(AtomA<Element>(), Shape<M, K>()));
  Tensor sb = make_tensor(make_smem_ptr(shared + size(sa)), tile_to_shape(AtomB<Element>(), Shape<N, K>()));
  Tensor sc = make_tensor(make_smem_ptr(shared + size(sa) + size(sb)), Shape<M, N>(), OutputOrder());
  copy_by_block(make_tensor(make_gmem_ptr(a), Shape<M, K>(), LayoutRight()), sa);
  copy_by_block(make_tensor(make_gmem_ptr(b), Shape<N, K>(), LayoutRight()), sb);
  tma_store_fence();
  __syncthreads();

  TiledMMA mma =
      make_tiled_mma(GMMA::ss_op_selector<Element, Element, float, Shape<M, N, K>, kMajor, kMajor>());
  ThrMMA thread = mma.get_slice(threadIdx.x);
  Tensor sums = partition_fragment_C(mma, Shape<M, N>());
  clear(sums);
  warpgroup_fence_operand(sums);
  warpgroup_arrive();
  gemm(mma, thread.partition_fragment_A(sa), thread.partition_fragment_B(sb), sums);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);

  Tensor rounded = make_tensor<Element>(shape(sums));
  transform(sums, rounded, [](float sum) { return Element(sum); });
  TiledCopy store = make_tiled_copy_C(Copy_Atom<Store, Element>(), mma);
  ThrCopy storer = store.get_slice(threadIdx.x);
  copy(store, storer.retile_S(rounded), storer.partition_D(sc));
  __syncthreads();
  copy_by_block(sc, make_tensor(make_gmem_ptr(c), Shape<M, N>(), LayoutRight()));
  c += size(sc);
}

extern "C" __global__ void cute_wgmma(const Element* a, const Element* b, Element* c) {
  using namespace GMMA;
#if COLUMNS == 128
  variant<Major::K, Layout_K_INTER_Atom, Layout_K_INTER_Atom, SM90_U32x1_STSM_N, LayoutRight>(a, b, c);
  variant<Major::K, Layout_K_SW32_Atom, Layout_K_SW32_Atom, SM90_U32x2_STSM_N, LayoutRight>(a, b, c);
  variant<Major::K, Layout_K_SW64_Atom, Layout_K_SW64_Atom, SM90_U32x4_STSM_N, LayoutRight>(a, b, c);
  variant<Major::K, Layout_K_SW128_Atom, Layout_K_SW128_Atom, SM90_U32x4_STSM_N, LayoutRight>(a, b, c);
  variant<Major::MN, Layout_MN_INTER_Atom, Layout_MN_INTER_Atom, SM90_U16x2_STSM_T, LayoutLeft>(a, b, c);
  variant<Major::MN, Layout_MN_SW32_Atom, Layout_MN_SW32_Atom, SM90_U16x4_STSM_T, LayoutLeft>(a, b, c);
  variant<Major::MN, Layout_MN_SW64_Atom, Layout_MN_SW64_Atom, SM90_U16x8_STSM_T, LayoutLeft>(a, b, c);
  variant<Major::MN, Layout_MN_SW128_Atom, Layout_MN_SW128_Atom, SM90_U16x8_STSM_T, LayoutLeft>(a, b, c);
#elif COLUMNS % 16 == 0
  variant<Major::K, Layout_K_SW64_Atom, Layout_K_SW128_Atom, SM90_U32x4_STSM_N, LayoutRight>(a, b, c);
  variant<Major::MN, Layout_MN_SW128_Atom, Layout_MN_SW32_Atom, SM90_U16x8_STSM_T, LayoutLeft>(a, b, c);
#else
  variant<Major::K, Layout_K_INTER_Atom, Layout_K_SW128_Atom, SM90_U32x2_STSM_N, LayoutRight>(a, b, c);
  variant<Major::MN, Layout_MN_SW64_Atom, Layout_MN_INTER_Atom, SM90_U16x4_STSM_T, LayoutLeft>(a, b, c);
#endif
}
