#pragma once

#include <bit>
#include <cstdint>

/// Functions of one lane without branches or calls, so that loops over a warp become vector code.
namespace smalt::emulator {

[[gnu::always_inline]] inline float as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
[[gnu::always_inline]] inline uint32_t as_bits(float value) { return __builtin_bit_cast(uint32_t, value); }

/// 2^x within one unit in the last place, with the same bits on every host.
[[gnu::always_inline]] inline float exp2_of(float x) {
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the lowest bits.
  const double clamped = x < -160 ? -160 : (x > 160 ? 160 : x);
  const double shifted = clamped + kRounder;
  const double y = (clamped - (shifted - kRounder)) * 0.6931471805599453;
  const double tail = 1. / 24 + y * (1. / 120 + y * (1. / 720 + y * (1. / 5040 + y * (1. / 40320))));
  const double series = 1 + y * (1 + y * (1. / 2 + y * (1. / 6 + y * tail)));
  const uint64_t scale = (__builtin_bit_cast(uint64_t, shifted) + 1023) << 52;
  return static_cast<float>(series * __builtin_bit_cast(double, scale));
}

/// The low 16 bits of `bits`.
[[gnu::always_inline]] inline float widen_f16(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7fff;
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224U << 23 : 112U << 23);
  const uint32_t subnormal = as_bits(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  return as_float((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

[[gnu::always_inline]] inline uint32_t round_to_f16(float value) {
  const uint32_t magnitude = as_bits(value) & 0x7fffffff;
  const uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // The last place of 0.5 is that of a subnormal, so the addition does the rounding.
  const uint32_t subnormal = as_bits(as_float(magnitude) + 0.5F) - as_bits(0.5F);
  const uint32_t finite = magnitude < 113U << 23 ? subnormal : (normal < 0x7c00 ? normal : 0x7c00);
  return magnitude > 0x7f800000 ? 0x7fff : finite | (as_bits(value) >> 16 & 0x8000);
}

[[gnu::always_inline]] inline uint32_t round_to_bf16(float value) {
  const uint32_t bits = as_bits(value);
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace smalt::emulator
