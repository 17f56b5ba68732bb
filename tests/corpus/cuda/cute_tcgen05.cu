// c[i] = d + a b^T for each form of tcgen05.mma at the end of this file, by two blocks with half of the rows
// each. CuTe makes every descriptor, and says where each element lies in shared and tensor memory.
#include <cutlass/arch/barrier.h>

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cute/tensor.hpp>

using namespace cute;
using namespace cute::UMMA;

constexpr int kRows = 256;
constexpr int kColumns = 128;
constexpr int kDepth = DEPTH;
// Of tensor memory.
constexpr int kOperandColumn = 256;
constexpr int kScaleColumn = 64;
constexpr int kOperandColumns = 128;

struct Storage {
  alignas(1024) uint8_t a[64 << 10];
  alignas(1024) uint8_t b[64 << 10];
  uint32_t operands[kOperandColumns][128];  // On their way to tensor memory.
  uint64_t done;
  uint32_t address;
};

struct Problem {
  const float *a, *b, *d;
  const int* picks;
  const float *a_scales, *b_scales;
  float* c;
  Storage& shared;
  int phase;
};

__device__ void synchronize() {
  asm volatile("tcgen05.fence::before_thread_sync;");
  cluster_sync();
  asm volatile("tcgen05.fence::after_thread_sync;");
}

__device__ auto as_vector(auto& tensor) { return make_tensor(tensor.data(), make_layout(tensor.layout())); }

template <typename Visit>
__device__ void spread(int count, Visit visit) {
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += 128) visit(i);
}

template <typename T>
__device__ uint32_t bits_of(float x) {
  if constexpr (is_same_v<T, int8_t>)
    return uint8_t(int(rintf(24 * fminf(fmaxf(x, -5), 5))));
  else if constexpr (is_same_v<T, uint8_t>)
    return rintf(48 * fminf(fabsf(x), 5));
  else if constexpr (is_same_v<T, float_ue8m0_t>)
    return 127 + int(rintf(x));
  else if constexpr (is_same_v<T, float_ue4m3_t>)
    return T(fabsf(x)).raw();
  else
    return T(x).raw() & (~0U >> (32 - sizeof_bits_v<T>));
}

// Narrow elements go in runs of 16: two to a byte, or in a run of 16 bytes that ends in padding.
template <typename T, int kPerUnit, typename Tile, typename Value>
__device__ void fill(Tile tile, Value value) {
  constexpr int kBits = sizeof_bits_v<T>;
  constexpr int kRun = kBits < 8 ? 16 : 1;
  const int runs = size<1>(tile) * kPerUnit / kRun;
  spread(size<0>(tile) * runs, [&](int i) {
    const int line = i / runs, k = i % runs * kRun;
    unsigned __int128 run = 0;
#pragma unroll 1
    for (int j = kRun - 1; j >= 0; --j) run = run << kBits | bits_of<T>(value(line, k + j));
    memcpy(&tile(line, k / kPerUnit), &run, kRun * kBits / 8);
  });
}

// Sets bits of the image of tensor memory. `offset` is from a fragment's layout, in bits.
__device__ void place(Storage& shared, int column, int64_t offset, uint32_t bits) {
  const int bit = offset % TMEM::DP_b::value;
  atomicOr(&shared.operands[column + bit / 32][offset / TMEM::DP_b::value], bits << bit % 32);
}

template <typename Fragment>
__device__ auto scales_at(Problem& p, int column, auto lines, auto per_step, auto block, auto steps,
                          const float* values) {
  auto scales =
      make_tensor<Fragment>(make_shape(make_shape(lines, make_shape(block, per_step)), _1{}, steps));
  scales.data() = p.shared.address + kOperandColumn + column;
  spread(size<0, 0>(scales) * per_step * steps, [&](int i) {
    const int copy = i / (per_step * steps), index = i % (per_step * steps);
    place(p.shared, column,
          8 * scales.layout()(make_coord(copy, index % per_step * block), 0, index / per_step),
          bits_of<typename decltype(scales)::value_type>(values[copy % lines * kDepth + index]));
  });
  return scales;
}

template <typename Fragment>
constexpr Major kMajor = Major::K;
template <Major kWhich>
constexpr Major kMajor<smem_desc<kWhich>> = kWhich;
template <Major kWhich>
constexpr Major kMajor<sparse_smem_desc<kWhich>> = kWhich;

// `Load` and `Store` move the accumulator. `Copy` brings an A that is in tensor memory there from shared
// memory.
template <typename Mma, template <typename> typename AtomA, template <typename> typename AtomB,
          typename Load = SM100_TMEM_LOAD_32dp32b4x, typename Store = SM100_TMEM_STORE_32dp32b4x,
          typename Copy = void>
__device__ void run(Problem& p) {
  using Traits = typename MMA_Atom<Mma>::Traits;
  using B = typename Traits::ValTypeB;
  using D = typename Traits::ValTypeD;
  constexpr bool kIsSparse = requires { typename Traits::FrgTypeE; };
  constexpr bool kIsScaled = requires { typename Traits::FrgTypeSFA; };
  constexpr bool kIsInTensorMemory = std::is_base_of_v<tmem_frg_base, typename Traits::FrgTypeA>;
  constexpr int kBlocks = size(typename Traits::ThrID{});
  constexpr int kM = size<0>(typename Traits::Shape_MNK{}) / kBlocks;
  constexpr int kK = size<2>(typename Traits::Shape_MNK{});
  constexpr int kShrink = kIsSparse ? 2 : 1;
  constexpr int kPerUnit = kK / kShrink == 64 ? 2 : 1;
  using A = conditional_t<kIsSparse, B, typename Traits::ValTypeA>;
  using Unit = uint_bit_t<256 * kShrink * kPerUnit / kK>;
  constexpr auto steps = Int<kDepth / kK>{};
  const int rank = block_rank_in_cluster();

  const auto tile = [](uint8_t* bytes, auto atom, auto lines, auto depth) {
    return make_tensor(make_smem_ptr(reinterpret_cast<Unit*>(bytes)),
                       tile_to_shape(atom, make_shape(lines, depth)));
  };
  const auto by_step = [&](auto whole) {
    return tiled_divide(whole, make_shape(size<0>(whole), size<1>(whole) / steps));
  };
  Tensor a = tile(p.shared.a, AtomA<Unit>{}, Int<kM>{}, Int<kDepth / kShrink / kPerUnit>{});
  Tensor b = tile(p.shared.b, AtomB<Unit>{}, Int<kColumns / kBlocks>{}, Int<kDepth / kPerUnit>{});
  // With 64 rows, the second of two accumulators lies in the lanes that the first leaves free.
  Tensor both = make_tensor<typename Traits::FrgTypeC>(Shape<Shape<Int<kM>, Int<kColumns>>, _2, _1>{});
  both.data() = p.shared.address;
  Tensor sums = both(_, Int<!kIsInTensorMemory>{}, _0{});
  constexpr float kUnit = is_integral<D>::value ? 1000 : 1;

#pragma unroll 1
  for (int row = rank * kM; row < kRows; row += 2 * kM) {
    spread(kOperandColumns * 128, [&](int i) { p.shared.operands[i / 128][i % 128] = 0; });
    __syncthreads();
    // Of each four units, a row keeps the two that its pick names. Half a tf32 is a unit, and so are two
    // e2m1.
    constexpr int kChunk = sizeof(Unit) == 4 ? 2 : 4 * kPerUnit;
    const auto positions = [&](int m, int k) {
      const int pick = abs(p.picks[(row + m) * kDepth + k / kChunk]);
      return (kChunk == 2 ? 0xe4 >> pick % 2 * 4 : 0xed9c84 >> pick % 6 * 4) & 15;
    };
    const auto stored_a = [&](int m, int k) {
      if (kIsSparse) {
        const int first = 2 * k / kChunk * kChunk;
        k = first + (positions(m, first) >> k / kPerUnit % (kChunk / 2 / kPerUnit) * 2 & 3) * kChunk / 4 +
            k % kPerUnit;
      }
      return p.a[(row + m) * kDepth + k];
    };
    fill<A, kPerUnit>(a, stored_a);
    fill<B, kPerUnit>(b, [&](int n, int k) { return p.b[(rank % kBlocks * size<0>(b) + n) * kDepth + k]; });

    auto left = [&] {
      if constexpr (kIsInTensorMemory) {
        Tensor held = make_tensor<typename Traits::FrgTypeA>(shape(by_step(a)));
        held.data() = p.shared.address + kOperandColumn;
        spread(is_void_v<Copy> ? size<0, 0>(held) * kDepth : 0, [&](int i) {
          const int m = i / kDepth, k = i % kDepth;
          place(p.shared, 0, sizeof_bits_v<A> * held.layout()(make_coord(m, k % kK), 0, k / kK),
                bits_of<A>(stored_a(m % kM, k)));
        });
        return held;
      } else {
        return make_tensor<smem_desc<kMajor<typename Traits::FrgTypeA>>>(by_step(a));
      }
    }();
    auto metadata = [&] {
      if constexpr (kIsSparse) {
        Tensor held =
            make_tensor<typename Traits::FrgTypeE>(make_shape(Shape<Int<kM>, Int<kK>>{}, _1{}, steps));
        held.data() = p.shared.address + kOperandColumn;
        spread(kM * kDepth / kChunk, [&](int i) {
          const int m = i * kChunk / kDepth, k = i * kChunk % kDepth;
          place(p.shared, 0, int64_t{held.layout()(make_coord(m, k % kK), 0, k / kK)} * 4 / kChunk,
                positions(m, k));
        });
        return held;
      } else {
        return 0;
      }
    }();
    auto scales = [&] {
      if constexpr (kIsScaled) {
        constexpr auto block = Int<Traits::SFVecSize>{};
        return make_tuple(
            scales_at<typename Traits::FrgTypeSFA>(p, kScaleColumn, Int<kM>{}, Int<kK>{} / block, block,
                                                   steps, p.a_scales + row * kDepth),
            scales_at<typename Traits::FrgTypeSFB>(p, kScaleColumn + 32, Int<kColumns>{}, Int<kK>{} / block,
                                                   block, steps, p.b_scales));
      } else {
        return 0;
      }
    }();
    __syncthreads();
#pragma unroll 1
    for (int column = 0; column < kOperandColumns; ++column) {
      SM100_TMEM_STORE_32dp32b1x::copy(
          p.shared.operands[column][threadIdx.x],
          p.shared.address + kOperandColumn + column + (threadIdx.x / 32 * 32 << 16));
    }
    // Calls `move(registers, tensor memory, offsets)` for each instruction's part of the accumulator.
    const auto for_each_part = [&](auto operation, auto move) {
      Tensor offsets =
          make_tensor(counting_iterator<int>(row * kColumns), Shape<Int<kM>, Int<kColumns>>{}, LayoutRight{});
      Tensor matrix = both(make_coord(_, _), Int<!kIsInTensorMemory>{}, _0{});
      auto parts = make_tmem_copy(operation, matrix);
      auto mine = parts.get_slice(threadIdx.x);
      constexpr bool kLoads = is_same_v<decltype(operation), Load>;
      Tensor cells =
          group_modes<1, 3>(conditional_return<kLoads>(mine.partition_S(matrix), mine.partition_D(matrix)));
      Tensor places =
          group_modes<1, 3>(conditional_return<kLoads>(mine.partition_D(offsets), mine.partition_S(offsets)));
      Tensor values = make_tensor<D>(shape(places(_, 0)));
#pragma unroll 1
      for (int part = 0; part < size<1>(cells); ++part) move(parts, values, cells(_, part), places(_, part));
    };
    for_each_part(Store{}, [&](auto parts, auto& values, auto cells, auto places) {
      for (int i = 0; i < size(values); ++i) values(i) = D(kUnit * p.d[places(i)]);
      parts.call(as_vector(values), as_vector(cells));
    });
    cutlass::arch::fence_view_async_tmem_store();
    cutlass::arch::fence_view_async_shared();
    synchronize();

    if (threadIdx.x < 32 && rank % kBlocks == 0) {
      if constexpr (!is_void_v<Copy>) {
        auto parts = make_utccp_copy(Copy{}, left);
        Tensor twice = by_step(a).compose(
            make_layout(
                Layout<Shape<Shape<Int<kM>, Int<128 / kM>>, Int<kK>>, Stride<Stride<_1, _0>, Int<kM>>>{}),
            _, _);
        Tensor source = get_utccp_smem_desc_tensor<Copy>(parts.get_slice(0).partition_S(twice));
        if (elect_one_sync()) copy(parts, source, parts.get_slice(0).partition_D(left));
      }
      Tensor right = make_tensor<smem_desc<kMajor<typename Traits::FrgTypeB>>>(by_step(b));
#pragma unroll 1
      for (int step = 0; step < steps; ++step) {
        const auto product = [&] {
          if constexpr (kIsSparse && kIsScaled) {
            return Traits{}.with(ScaleOut::One, metadata(_, 0, step), get<0>(scales)(_, 0, step),
                                 get<1>(scales)(_, 0, step));
          } else if constexpr (kIsScaled) {
            return Traits{}.with(ScaleOut::One, get<0>(scales)(_, 0, step), get<1>(scales)(_, 0, step));
          } else if constexpr (kIsSparse) {
            return Traits{}.with(metadata(_, 0, step));
          } else {
            return Traits{};
          }
        }();
        mma_unpack(product, sums, left(_, 0, step), right(_, 0, step), sums);
      }
      if constexpr (kBlocks == 2) cutlass::arch::umma_arrive_multicast_2x1SM(&p.shared.done, 0b11);
      if constexpr (kBlocks == 1) cutlass::arch::umma_arrive(&p.shared.done);
    }
    wait_barrier(p.shared.done, p.phase++ % 2);
    asm volatile("tcgen05.fence::after_thread_sync;");
    for_each_part(Load{}, [&](auto parts, auto& values, auto cells, auto places) {
      parts.call(as_vector(cells), as_vector(values));
      for (int i = 0; i < size(values); ++i) p.c[places(i)] = float(values(i)) / kUnit;
    });
    cutlass::arch::fence_view_async_tmem_load();
    synchronize();
  }
  p.c += kRows * kColumns;
}

using f16 = half_t;
using bf16 = bfloat16_t;
using tf32 = tfloat32_t;
using e4m3 = float_e4m3_t;
using e5m2 = float_e5m2_t;
using e3m2 = cutlass::detail::float_e3m2_unpacksmem_t;
using e2m3 = cutlass::detail::float_e2m3_unpacksmem_t;
using padded_e2m1 = cutlass::detail::float_e2m1_unpacksmem_t;
using e2m1 = float_e2m1_t;
using ue8m0 = float_ue8m0_t;
using ue4m3 = float_ue4m3_t;
constexpr int N = kColumns;
constexpr Major K = Major::K;
constexpr Major MN = Major::MN;
template <typename Operation, typename A, typename B, typename D, int kM, Major kA, Major kB>
using Bytes =
    MMA_Traits<Operation, A, B, D, C<kM>, C<N>, integral_constant<Major, kA>, integral_constant<Major, kB>,
               integral_constant<ScaleIn, ScaleIn::One>, integral_constant<ScaleIn, ScaleIn::One>>;

// CuTe has the layouts of a scaled product with 64 rows in each block of a pair, but not its instruction.
struct ShortPair {};
template <>
struct cute::MMA_Traits<ShortPair>
    : MMA_Traits<SM100_MMA_MXF8F6F4_2x1SM_SS<e4m3, e4m3, float, ue8m0, 256, N, K, K>> {
  using Shape_MNK = Shape<_128, Int<N>, _32>;
  using FrgTypeSFB = tmem_sf_frg<ue8m0, 32, 2, false, TmemAllocMode::ScaleFactorDuplicated2by2>;
  __device__ MMA_Traits() {
    idesc_ = make_instr_desc_block_scaled<e4m3, e4m3, float, ue8m0, 128, N, Major::K, Major::K>();
  }
};

// The catalogue reads the comment after each form, and hands it to the reference.
// clang-format off
__device__ void run_all(Problem& p) {
#if defined(FORMS_DENSE)
  run<SM100_MMA_F16BF16_SS<f16, f16, float, 128, N, K, MN>, Layout_K_INTER_Atom, Layout_MN_INTER_Atom, SM100_TMEM_LOAD_16dp256b2x, SM100_TMEM_STORE_16dp64b2x>(p);  // f16 f16
  run<SM100_MMA_F16BF16_SS<bf16, bf16, float, 64, N, MN, K, ScaleIn::Neg>, Layout_MN_SW64_Atom, Layout_K_SW32_Atom, SM100_TMEM_LOAD_16dp128b2x, SM100_TMEM_STORE_16dp32b4x>(p);  // bf16 bf16 negated
  run<SM100_MMA_F16BF16_SS_SCALED<f16, f16, float, 128, N, K, K, 1>, Layout_K_SW64_Atom, Layout_K_SW128_Atom, SM100_TMEM_LOAD_16dp64b2x, SM100_TMEM_STORE_16dp256b2x>(p);  // f16 f16 halving
  run<SM100_MMA_TF32_SS<tf32, tf32, float, 128, N, MN, MN>, Layout_MN_SW128_32B_Atom, Layout_MN_SW128_32B_Atom, SM100_TMEM_LOAD_16dp32b4x, SM100_TMEM_STORE_16dp128b2x>(p);  // tf32 tf32
  run<SM100_MMA_S8_SS<int8_t, int8_t, int32_t, 128, N, MN, MN>, Layout_MN_SW32_Atom, Layout_MN_SW128_Atom>(p);  // i8 i8
  run<Bytes<SM100_MMA_F8F6F4_SS, e3m2, e2m3, float, 128, K, K>, Layout_K_SW128_Atom, Layout_K_SW128_Atom>(p);  // e3m2 e2m3
  run<Bytes<SM100_MMA_F8F6F4_SS, padded_e2m1, e5m2, float, 128, K, MN>, Layout_K_SW128_Atom, Layout_MN_SW64_Atom>(p);  // e2m1 e5m2
#elif defined(FORMS_HELD)
  run<SM100_MMA_F16BF16_TS<f16, f16, float, 64, N, K, K>, Layout_K_SW128_Atom, Layout_K_SW128_Atom, SM100_TMEM_LOAD_16dp256b1x, SM100_TMEM_STORE_16dp32b4x>(p);  // f16 f16
  run<SM100_MMA_TF32_TS<tf32, tf32, float, 128, N, K, K>, Layout_K_SW128_Atom, Layout_K_SW64_Atom, SM100_TMEM_LOAD_32dp32b4x, SM100_TMEM_STORE_32dp32b4x, SM100_UTCCP_128dp256bit_1cta>(p);  // tf32 tf32
  run<SM100_MMA_S8_TS<uint8_t, uint8_t, int32_t, 128, N, K, K>, Layout_K_INTER_Atom, Layout_K_SW32_Atom, SM100_TMEM_LOAD_32dp32b4x, SM100_TMEM_STORE_32dp32b4x, SM100_UTCCP_128dp128bit_1cta>(p);  // u8 u8
  run<SM100_MMA_F8F6F4_TS<e4m3, e5m2, float, 128, N, K, K>, Layout_K_SW128_Atom, Layout_K_SW128_Atom>(p);  // e4m3 e5m2
#elif defined(FORMS_HALF)
  run<SM100_MMA_F16BF16_SS<f16, f16, f16, 128, N, K, K>, Layout_K_SW128_Atom, Layout_K_SW128_Atom, SM100_TMEM_LOAD_32dp32b2x_16b, SM100_TMEM_STORE_16dp128b1x_16b>(p);  // f16 f16
  run<Bytes<SM100_MMA_F8F6F4_SS, e4m3, e4m3, f16, 64, K, K>, Layout_K_SW128_Atom, Layout_K_SW128_Atom, SM100_TMEM_LOAD_16dp256b1x_16b, SM100_TMEM_STORE_16dp32b2x_16b>(p);  // e4m3 e4m3
#elif defined(FORMS_PAIR)
  run<SM100_MMA_F16BF16_2x1SM_SS<f16, f16, float, 128, N, K, MN>, Layout_K_SW128_Atom, Layout_MN_SW128_Atom>(p);  // f16 f16
  run<SM100_MMA_F16BF16_2x1SM_TS<bf16, bf16, float, 128, N, K, K>, Layout_K_SW128_Atom, Layout_K_SW128_Atom>(p);  // bf16 bf16
  run<SM100_MMA_F16BF16_2x1SM_TS<f16, f16, float, 128, N, K, K>, Layout_K_INTER_Atom, Layout_K_SW128_Atom, SM100_TMEM_LOAD_32dp32b4x, SM100_TMEM_STORE_32dp32b4x, SM100_UTCCP_2x64dp128bitlw0213_2cta>(p);  // f16 f16
  run<SM100_MMA_F16BF16_2x1SM_SS_SPARSE<f16, f16, float, 256, N, K, K>, Layout_K_SW128_Atom, Layout_K_SW128_Atom>(p);  // f16 f16 sparse
  run<SM100_MMA_MXF8F6F4_2x1SM_SS<e5m2, e4m3, float, ue8m0, 256, N, K, K>, Layout_K_SW128_Atom, Layout_K_SW128_Atom>(p);  // e5m2 e4m3 ue8m0 32
  run<ShortPair, Layout_K_SW128_Atom, Layout_K_SW128_Atom>(p);  // e4m3 e4m3 ue8m0 32
#elif defined(FORMS_SPARSE)
  run<SM100_MMA_F16BF16_SS_SPARSE<bf16, bf16, float, 128, N, MN, MN>, Layout_MN_SW128_Atom, Layout_MN_SW64_Atom>(p);  // bf16 bf16 sparse
  run<SM100_MMA_TF32_SS_SPARSE<tf32, tf32, float, 128, N, K, K>, Layout_K_SW32_Atom, Layout_K_INTER_Atom>(p);  // tf32 tf32 sparse
  run<SM100_MMA_S8_SS_SPARSE<int8_t, int8_t, int32_t, 128, N, K, K>, Layout_K_SW64_Atom, Layout_K_SW64_Atom>(p);  // i8 i8 sparse
  run<SM100_MMA_MXF8F6F4_SS_SPARSE<e4m3, e4m3, float, ue8m0, 128, N, K, K>, Layout_K_SW64_Atom, Layout_K_SW128_Atom>(p);  // e4m3 e4m3 sparse ue8m0 64
#elif defined(FORMS_NIBBLES)
  run<SM100_MMA_MXF4_SS<e2m1, e2m1, float, ue4m3, 128, N, 16, K, K>, Layout_K_SW128_Atom, Layout_K_SW64_Atom>(p);  // e2m1 e2m1 ue4m3 16
  run<SM100_MMA_MXF4_SS<e2m1, e2m1, float, ue8m0, 128, N, 16, K, K>, Layout_K_SW32_Atom, Layout_K_SW128_Atom>(p);  // e2m1 e2m1 ue8m0 16
  run<SM100_MMA_MXF4NVF4_SS_SPARSE<e2m1, e2m1, float, ue4m3, 128, N, 32, K, K>, Layout_K_SW64_Atom, Layout_K_SW128_Atom>(p);  // e2m1 e2m1 sparse ue4m3 32
  run<SM100_MMA_MXF4NVF4_SS_SPARSE<e2m1, e2m1, float, ue8m0, 128, N, 64, K, K>, Layout_K_SW64_Atom, Layout_K_SW128_Atom>(p);  // e2m1 e2m1 sparse ue8m0 64
#endif
}
// clang-format on

extern "C" __global__ void cute_tcgen05(const float* a, const float* b, const float* d, const int* picks,
                                        const float* a_scales, const float* b_scales, float* c) {
  extern __shared__ Storage storage[];
  Problem problem{a, b, d, picks, a_scales, b_scales, c, storage[0]};
#ifdef FORMS_PAIR
  TMEM::Allocator2Sm allocator;
#else
  TMEM::Allocator1Sm allocator;
#endif
  if (threadIdx.x == 0) initialize_barrier(storage->done, 1);
  synchronize();
  if (threadIdx.x < 32) allocator.allocate(512, &storage->address);
  synchronize();
  run_all(problem);
  if (threadIdx.x < 32) allocator.free(storage->address, 512);
}
