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
HWY_INLINE void widen_each(const uint32_t* HWY_RESTRICT words, size_t count, int shift,
                           float* HWY_RESTRICT out, Function widen) {
  for (size_t index = 0; index < count; ++index) out[index] = widen(words[index] >> shift);
}

HWY_INLINE float widen_e4m3(uint32_t bits) {
  // In an f16's fields it is too small by the difference of the exponent biases.
  const float value = widen_f16((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
  return (bits & 0x7f) == 0x7f ? as_float(0x7fffffff) : value;
}

HWY_FLATTEN void widen(const Type& type, const uint32_t* words, size_t count, int index, float* out) {
  const int shift = index * type.bits;
  const int unused = 32 - type.bits;
  const uint32_t mask = type.mask();
  if (type.is_signed()) {
    widen_each(words, count, shift, out,
               [=](uint32_t x) { return static_cast<int32_t>(x << unused) >> unused; });
  } else if (!type.is_float()) {
    widen_each(words, count, shift, out, [=](uint32_t x) { return static_cast<int32_t>(x & mask); });
  } else if (type.exponent_bits == 8) {
    // The tensor core ignores the low 13 bits of a tf32.
    widen_each(words, count, shift, out, [=](uint32_t x) { return as_float(x << unused & 0xffffe000); });
  } else if (type.exponent_bits == 5) {
    widen_each(words, count, shift, out, [=](uint32_t x) { return widen_f16(x << (unused - 16)); });
  } else {
    widen_each(words, count, shift, out, [](uint32_t x) { return widen_e4m3(x); });
  }
}

/// Keeps `4 * kTiles` vectors of accumulators in host registers through the whole depth.
template <int kTiles>
HWY_INLINE void accumulate_tiles(const float* a, const float* b, int depth, int pairs,
                                 Lanes* const* accumulators) {
  const HWY_CAPPED(float, kWarpSize) floats;
  const hn::RebindToUnsigned<decltype(floats)> words;
  for (size_t lane = 0; lane < kWarpSize; lane += hn::Lanes(floats)) {
    hn::Vec<decltype(floats)> sums[4 * kTiles];
    HWY_UNROLL(16)
    for (int index = 0; index < 4 * kTiles; ++index) {
      sums[index] = hn::BitCast(floats, hn::Load(words, accumulators[index]->data() + lane));
    }
    for (int k = 0; k < depth; ++k) {
      const auto upper = hn::LoadU(floats, a + 2 * k * kWarpSize + lane);
      const auto lower = hn::LoadU(floats, a + (2 * k + 1) * kWarpSize + lane);
      HWY_UNROLL(8)
      for (int column = 0; column < 2 * kTiles; ++column) {
        const int tile = column / 2;
        const int odd = column % 2;
        const auto quad = hn::LoadDup128(floats, b + (odd * depth + k) * pairs + 4 * tile + lane % 4);
        sums[4 * tile + odd] = hn::MulAdd(upper, quad, sums[4 * tile + odd]);
        sums[4 * tile + 2 + odd] = hn::MulAdd(lower, quad, sums[4 * tile + 2 + odd]);
      }
    }
    HWY_UNROLL(16)
    for (int index = 0; index < 4 * kTiles; ++index) {
      hn::Store(hn::BitCast(words, sums[index]), words, accumulators[index]->data() + lane);
    }
  }
}

void accumulate(const float* a, const float* b, int depth, int columns, Lanes* const* accumulators) {
  constexpr int kTiles = HWY_TARGET == HWY_AVX2 ? 2 : 4;  // AVX2 has only 16 registers.
  const int tiles = columns / 8;
  int tile = 0;
  for (; tile + kTiles <= tiles; tile += kTiles) {
    accumulate_tiles<kTiles>(a, b + 4 * tile, depth, columns / 2, accumulators + 4 * tile);
  }
  for (; tile < tiles; ++tile)
    accumulate_tiles<1>(a, b + 4 * tile, depth, columns / 2, accumulators + 4 * tile);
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
HWY_EXPORT(raise);
HWY_EXPORT(reaching);

void widen_elements(const Type& type, const uint32_t* words, size_t count, int index, float* out) {
  HWY_DYNAMIC_DISPATCH(widen)(type, words, count, index, out);
}

void accumulate_product(const float* a, const float* b, int depth, int columns, Lanes* const* accumulators) {
  HWY_DYNAMIC_DISPATCH(accumulate)(a, b, depth, columns, accumulators);
}

void raise_to(uint32_t* into, const uint32_t* from, size_t count) {
  HWY_DYNAMIC_DISPATCH(raise)(into, from, count);
}

LaneMask lanes_reaching(const uint32_t* words, uint32_t threshold) {
  return HWY_DYNAMIC_DISPATCH(reaching)(words, threshold);
}

}  // namespace smalt::emulator
#endif
