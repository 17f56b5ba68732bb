#include "emulator/numeric/warp_kernels.h"

#include "emulator/numeric/lane_math.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "emulator/numeric/warp_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace smalt::emulator::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Function>
HWY_INLINE void widen_each(const Lanes* HWY_RESTRICT words, size_t count, int bits, float* HWY_RESTRICT out,
                           Function widen) {
  for (int shift = 0; shift < 32; shift += bits) {
    for (size_t index = 0; index < count; ++index, out += kWarpSize) {
      for (int lane = 0; lane < kWarpSize; ++lane) out[lane] = widen(words[index][lane] >> shift);
    }
  }
}

/// Widens `f16`s with the host's own conversion. Where there is none, Highway's loses infinities and NaNs.
HWY_INLINE void widen_halves(const Lanes* HWY_RESTRICT words, size_t count, float* HWY_RESTRICT out) {
  const HWY_CAPPED(int32_t, kWarpSize) integers;
  const hn::Rebind<uint16_t, decltype(integers)> shorts;
  const hn::Rebind<hwy::float16_t, decltype(integers)> halves;
  const hn::RebindToFloat<decltype(integers)> floats;
  const auto store = [&](auto bits, float* to) HWY_ATTR {
    const auto low = hn::DemoteTo(shorts, hn::And(bits, hn::Set(integers, 0xffff)));
    hn::StoreU(hn::PromoteTo(floats, hn::BitCast(halves, low)), floats, to);
  };
  for (size_t index = 0; index < count; ++index, out += kWarpSize) {
    HWY_UNROLL(4)
    for (size_t lane = 0; lane < kWarpSize; lane += hn::Lanes(integers)) {
      const auto both = hn::Load(integers, reinterpret_cast<const int32_t*>(&words[index][lane]));
      store(both, out + lane);
      store(hn::ShiftRight<16>(both), out + count * kWarpSize + lane);
    }
  }
}

HWY_INLINE float widen_e4m3(uint32_t bits) {
  // In an f16's fields it is too small by the difference of the exponent biases.
  const float value = widen_f16((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
  return (bits & 0x7f) == 0x7f ? as_float(0x7fffffff) : value;
}

HWY_FLATTEN void widen(const Type& type, const Lanes* words, size_t count, float* out) {
  const int bits = type.bits;
  const int unused = 32 - bits;
  const uint32_t mask = type.mask();
  if (type.is_signed()) {
    widen_each(words, count, bits, out,
               [=](uint32_t x) { return static_cast<int32_t>(x << unused) >> unused; });
  } else if (!type.is_float()) {
    widen_each(words, count, bits, out, [=](uint32_t x) { return static_cast<int32_t>(x & mask); });
  } else if (type.exponent_bits == 8) {
    // The tensor core ignores the low 13 bits of a tf32.
    widen_each(words, count, bits, out, [=](uint32_t x) { return as_float(x << unused & 0xffffe000); });
  } else if (type.exponent_bits == 5 && bits == 16 && HWY_TARGET <= HWY_AVX2) {
    widen_halves(words, count, out);
  } else if (type.exponent_bits == 5) {
    widen_each(words, count, bits, out, [=](uint32_t x) { return widen_f16(x << (unused - 16)); });
  } else if (type.exponent_bits < 4) {
    const int width = type.exponent_bits + type.fraction_bits;
    const int shift = 10 - type.fraction_bits;
    const float scale = 1 << (16 - (1 << (type.exponent_bits - 1)));
    widen_each(words, count, bits, out, [=](uint32_t x) {
      return widen_f16((x >> width & 1) << 15 | (x & ((1U << width) - 1)) << shift) * scale;
    });
  } else {
    widen_each(words, count, bits, out, [](uint32_t x) { return widen_e4m3(x); });
  }
}

using Floats = HWY_CAPPED(float, kWarpSize);

/// For each lane from `lane` on, the value of the `kMember`th lane of its quad.
template <int kMember>
HWY_INLINE hn::Vec<Floats> from_quad(const float* values, size_t lane) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(Floats(), values[lane / 4 * 4 + kMember]);
#else
  return hn::Broadcast<kMember>(hn::LoadU(Floats(), values + lane));
#endif
}

template <int kTiles, int kMember>
HWY_INLINE void accumulate_step(const float* a, const WideColumns& b, size_t lane, hn::Vec<Floats>* sums) {
  const auto upper = from_quad<kMember>(a, lane);
  const auto lower = from_quad<kMember>(a + kWarpSize, lane);
  const float* row = b.values + kMember * b.k_stride + lane % 4;
  HWY_UNROLL(8)
  for (int column = 0; column < 2 * kTiles; ++column) {
    const int tile = column / 2;
    const int odd = column % 2;
    const auto quad = hn::LoadDup128(Floats(), row + odd * b.odd_stride + 4 * tile);
    sums[4 * tile + odd] = hn::MulAdd(upper, quad, sums[4 * tile + odd]);
    sums[4 * tile + 2 + odd] = hn::MulAdd(lower, quad, sums[4 * tile + 2 + odd]);
  }
}

/// Keeps `4 * kTiles` vectors of accumulators in host registers through the whole depth.
template <int kTiles>
HWY_INLINE void accumulate_tiles(const float* a, const WideColumns& b, int depth,
                                 Lanes* const* accumulators) {
  const hn::RebindToUnsigned<Floats> words;
  for (size_t lane = 0; lane < kWarpSize; lane += hn::Lanes(words)) {
    hn::Vec<Floats> sums[4 * kTiles];
    HWY_UNROLL(16)
    for (int index = 0; index < 4 * kTiles; ++index) {
      sums[index] = hn::BitCast(Floats(), hn::Load(words, accumulators[index]->data() + lane));
    }
    WideColumns rows = b;
    for (const float* quads = a; quads < a + depth * kWarpSize / 2; quads += 2 * kWarpSize) {
      accumulate_step<kTiles, 0>(quads, rows, lane, sums);
      accumulate_step<kTiles, 1>(quads, rows, lane, sums);
      accumulate_step<kTiles, 2>(quads, rows, lane, sums);
      accumulate_step<kTiles, 3>(quads, rows, lane, sums);
      rows.values += 4 * rows.k_stride;
    }
    HWY_UNROLL(16)
    for (int index = 0; index < 4 * kTiles; ++index) {
      hn::Store(hn::BitCast(words, sums[index]), words, accumulators[index]->data() + lane);
    }
  }
}

void accumulate(const float* a, WideColumns b, int depth, int columns, Lanes* const* accumulators) {
  constexpr int kTiles = HWY_TARGET == HWY_AVX2 ? 2 : 4;  // AVX2 has only 16 registers.
  for (; columns >= 8 * kTiles; columns -= 8 * kTiles, b.values += 4 * kTiles, accumulators += 4 * kTiles) {
    accumulate_tiles<kTiles>(a, b, depth, accumulators);
  }
  for (; columns > 0; columns -= 8, b.values += 4, accumulators += 4) {
    accumulate_tiles<1>(a, b, depth, accumulators);
  }
}

HWY_FLATTEN void accumulate_fragments(const FragmentOperands& operands, Lanes* const* accumulators) {
  constexpr int kMostElements = 8;
  std::array<Lanes, 2> rows;
  for (int index = 0; index < operands.b_count; ++index) {
    HWY_UNROLL(32)
    for (int word = 0; word < kWarpSize; ++word) {
      rows[index][word] = (*operands.b[index])[word % 4 * 8 + word / 4 % 2 * 4 + word / 8];
    }
  }
  alignas(64) std::array<float, kMostElements * 4 * kWarpSize> left;
  alignas(64) std::array<float, kMostElements * 2 * kWarpSize> right;
  std::array<Lanes, 4> fragments;
  for (int index = 0; index < 2 * operands.b_count; ++index) fragments[index] = *operands.a[index];
  widen(*operands.a_type, fragments.data(), 2 * operands.b_count, left.data());
  widen(*operands.b_type, rows.data(), operands.b_count, right.data());
  const int depth = 4 * operands.b_count * 32 / operands.a_type->bits;
  accumulate_tiles<1>(left.data(), {right.data(), 8, 4}, depth, accumulators);
}

template <size_t kColumns>
HWY_INLINE void accumulate_columns(const StripOperands& operands, size_t depth, size_t first) {
  const HWY_CAPPED(float, 16) floats;
  const hn::RebindToUnsigned<decltype(floats)> words;
  constexpr size_t kWidth = hn::MaxLanes(floats);
  constexpr size_t kVectors = 16 / kWidth;
  const auto place = [&](size_t index) {
    return operands.sums + (first + index / kVectors) * operands.lane_stride + index % kVectors * kWidth;
  };
  hn::Vec<decltype(floats)> sums[kColumns * kVectors];
  HWY_UNROLL(16)
  for (size_t index = 0; index < kColumns * kVectors; ++index)
    sums[index] = hn::BitCast(floats, hn::LoadU(words, place(index)));
  const float* a = operands.a;
  const float* b = operands.b + first;
  for (size_t k = 0; k < depth; ++k, a += operands.lane_stride, b += operands.b_stride) {
    HWY_UNROLL(16)
    for (size_t index = 0; index < kColumns * kVectors; ++index) {
      sums[index] = hn::MulAdd(hn::LoadU(floats, a + index % kVectors * kWidth),
                               hn::Set(floats, b[index / kVectors]), sums[index]);
    }
  }
  HWY_UNROLL(16)
  for (size_t index = 0; index < kColumns * kVectors; ++index)
    hn::StoreU(hn::BitCast(words, sums[index]), words, place(index));
}

void accumulate_rows(StripOperands operands, size_t depth, size_t columns) {
  for (size_t first = 0; first < columns; first += 4) accumulate_columns<4>(operands, depth, first);
}

void transpose(const Lanes& matrix, Lanes& result) {
  // Interleaving the two halves turns an element's index by one bit, and three turns swap row and column.
  constexpr int kHalf = 32;
  using Elements = std::array<uint16_t, 2 * kHalf>;
  auto elements = __builtin_bit_cast(Elements, matrix);
  HWY_UNROLL(3)
  for (int turn = 0; turn < 3; ++turn) {
    const auto before = elements;
    for (int index = 0; index < kHalf; ++index) {
      elements[2 * index] = before[index];
      elements[2 * index + 1] = before[kHalf + index];
    }
  }
  result = __builtin_bit_cast(Lanes, elements);
}

/// The manual's rule for `shfl`, with the lane that it wants as a function of the lane's own and the
/// selector.
template <typename Want>
HWY_INLINE LaneMask choose_each(const Lanes& selectors, const Lanes& limits, bool goes_up,
                                Lanes& HWY_RESTRICT chosen, Want want) {
  LaneMask in_range = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int segment = limits[lane] >> 8 & 31;
    const int last = (lane & segment) | (limits[lane] & 31 & ~segment);
    const int other = want(lane, static_cast<int>(selectors[lane] & 31), segment);
    const bool is_valid = (goes_up ? other - last : last - other) >= 0;
    chosen[lane] = is_valid ? other : lane;
    in_range |= (is_valid ? 1U : 0U) << lane;
  }
  return in_range;
}

HWY_FLATTEN LaneMask choose(ShuffleMode mode, const Lanes& selectors, const Lanes& limits, Lanes& chosen) {
  const auto by = [&](auto want) {
    return choose_each(selectors, limits, mode == ShuffleMode::up, chosen, want);
  };
  switch (mode) {
    case ShuffleMode::up: return by([](int lane, int step, int /*segment*/) { return lane - step; });
    case ShuffleMode::down: return by([](int lane, int step, int /*segment*/) { return lane + step; });
    case ShuffleMode::butterfly: return by([](int lane, int flips, int /*segment*/) { return lane ^ flips; });
    default:
      return by([](int lane, int index, int segment) { return (lane & segment) | (index & ~segment); });
  }
}

void raise(uint32_t* into, const uint32_t* from, size_t count) {
  const HWY_CAPPED(uint32_t, kWarpSize) words;
  for (size_t index = 0; index < count; index += hn::Lanes(words)) {
    hn::StoreU(hn::Max(hn::LoadU(words, into + index), hn::LoadU(words, from + index)), words, into + index);
  }
}

LaneMask reaching(const uint32_t* words, uint32_t threshold) {
  LaneMask lanes = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) lanes |= (words[lane] >= threshold ? 1U : 0U) << lane;
  return lanes;
}

}  // namespace smalt::emulator::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalt::emulator {

HWY_EXPORT(widen);
HWY_EXPORT(accumulate);
HWY_EXPORT(accumulate_fragments);
HWY_EXPORT(accumulate_rows);
HWY_EXPORT(transpose);
HWY_EXPORT(choose);
HWY_EXPORT(raise);
HWY_EXPORT(reaching);

void widen_elements(const Type& type, const Lanes* words, size_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(widen)(type, words, count, out);
}

void accumulate_product(const float* a, const WideColumns& b, int depth, int columns,
                        Lanes* const* accumulators) {
  HWY_DYNAMIC_DISPATCH(accumulate)(a, b, depth, columns, accumulators);
}

void accumulate_product(const FragmentOperands& operands, Lanes* const* accumulators) {
  HWY_DYNAMIC_DISPATCH(accumulate_fragments)(operands, accumulators);
}

void accumulate_strip(const StripOperands& operands, size_t depth, size_t columns) {
  HWY_DYNAMIC_DISPATCH(accumulate_rows)(operands, depth, columns);
}

Lanes transposed(const Lanes& matrix) {
  Lanes result;
  HWY_DYNAMIC_DISPATCH(transpose)(matrix, result);
  return result;
}

LaneMask choose_lanes(ShuffleMode mode, const Lanes& selectors, const Lanes& limits, Lanes& chosen) {
  return HWY_DYNAMIC_DISPATCH(choose)(mode, selectors, limits, chosen);
}

void raise_to(uint32_t* into, const uint32_t* from, size_t count) {
  HWY_DYNAMIC_DISPATCH(raise)(into, from, count);
}

LaneMask lanes_reaching(const uint32_t* words, uint32_t threshold) {
  return HWY_DYNAMIC_DISPATCH(reaching)(words, threshold);
}

}  // namespace smalt::emulator
#endif
