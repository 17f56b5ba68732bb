// c[variant] = a b^T by one warp, once for each of several forms of mma.sync and ldmatrix.
#include <cute/tensor.hpp>

using namespace cute;
using M = _16;
using N = _16;

template <typename Thread, typename Sums, typename Out>
__device__ void store(const Thread& thread, const Sums& sums, Out*& c) {
  Tensor target = thread.partition_C(make_tensor(make_gmem_ptr(c), Shape<M, N>(), LayoutRight()));
  for (int i = 0; i < size(sums); ++i) target(i) = sums(i);
  c += M() * N();
}

#ifdef INTEGERS
using K = _64;

// Keeps as many of each value's low bits as the fragment's type has.
template <typename From, typename To>
__device__ void narrow(const From& from, To& to) {
  constexpr int kBits = sizeof_bits_v<typename To::value_type>;
  Tensor words = recast<uint32_t>(to);
  clear(words);
#pragma unroll
  for (int i = 0; i < size(from); ++i)
    words(i * kBits / 32) |= (from(i) & ((1u << kBits) - 1)) << i * kBits % 32;
}

template <typename Operation>
__device__ void variant(const int8_t* a, const int8_t* b, int*& c) {
  TiledMMA mma = make_tiled_mma(Operation());
  ThrMMA thread = mma.get_slice(threadIdx.x);
  Tensor from_a = thread.partition_A(make_tensor(make_gmem_ptr(a), Shape<M, K>(), LayoutRight()));
  Tensor from_b = thread.partition_B(make_tensor(make_gmem_ptr(b), Shape<N, K>(), LayoutRight()));
  Tensor left = make_tensor<typename MMA_Traits<Operation>::ValTypeA>(shape(from_a));
  Tensor right = make_tensor<typename MMA_Traits<Operation>::ValTypeB>(shape(from_b));
  narrow(from_a, left);
  narrow(from_b, right);
  Tensor sums = partition_fragment_C(mma, Shape<M, N>());
  clear(sums);
  gemm(mma, left, right, sums);
  store(thread, sums, c);
}

extern "C" __global__ void cute_mma(const int8_t* a, const int8_t* b, int* c) {
  variant<SM80_8x8x16_S32S8S8S32_TN>(a, b, c);
  variant<SM80_16x8x16_S32U8U8S32_TN>(a, b, c);
  variant<SM80_16x8x32_S32S8U8S32_TN_SATURATE>(a, b, c);
  variant<SM80_8x8x32_S32S4S4S32_TN>(a, b, c);
  // CuTe 4.2 lays out B of m16n8k32 for 4 bits with threads 4 apart along K, not the manual's 8, so that is
  // left out.
  variant<SM80_16x8x64_S32U4U4S32_TN>(a, b, c);
  variant<SM80_16x8x64_S32S4U4S32_TN>(a, b, c);
}

#else
using K = _32;

template <typename Operation, typename LoadA, typename LoadB, typename Order>
__device__ void variant(const half_t* a, const half_t* b, float*& c) {
  __shared__ __align__(16) half_t shared[2][M() * K()];
  Tensor sa = make_tensor(make_smem_ptr(shared[0]), Shape<M, K>(), Order());
  Tensor sb = make_tensor(make_smem_ptr(shared[1]), Shape<N, K>(), Order());
#pragma unroll 1
  for (int row = 0; row < M(); ++row) {
    sa(row, threadIdx.x) = a[row * K() + threadIdx.x];
    sb(row, threadIdx.x) = b[row * K() + threadIdx.x];
  }
  __syncwarp();

  TiledMMA mma = make_tiled_mma(Operation());
  ThrMMA thread = mma.get_slice(threadIdx.x);
  Tensor left = thread.partition_fragment_A(sa);
  Tensor right = thread.partition_fragment_B(sb);
  const auto load = [](auto tiled, const auto& from, auto& to) {
    ThrCopy loader = tiled.get_slice(threadIdx.x);
    copy(tiled, loader.partition_S(from), loader.retile_D(to));
  };
  load(make_tiled_copy_A(Copy_Atom<LoadA, half_t>(), mma), sa, left);
  load(make_tiled_copy_B(Copy_Atom<LoadB, half_t>(), mma), sb, right);
  Tensor sums = partition_fragment_C(mma, Shape<M, N>());
  clear(sums);
  gemm(mma, left, right, sums);
  store(thread, sums, c);
}

extern "C" __global__ void cute_mma(const half_t* a, const half_t* b, float* c) {
  variant<SM80_16x8x8_F32F16F16F32_TN, SM75_U32x2_LDSM_N, SM75_U32x1_LDSM_N, LayoutRight>(a, b, c);
  variant<SM80_16x8x8_F32F16F16F32_TN, SM75_U16x4_LDSM_T, SM75_U16x2_LDSM_T, LayoutLeft>(a, b, c);
  variant<SM80_16x8x16_F32F16F16F32_TN, SM75_U32x4_LDSM_N, SM75_U32x2_LDSM_N, LayoutRight>(a, b, c);
  variant<SM80_16x8x16_F32F16F16F32_TN, SM75_U16x8_LDSM_T, SM75_U16x4_LDSM_T, LayoutLeft>(a, b, c);
}
#endif
