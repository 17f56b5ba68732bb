#include "support/float_format.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace smalt {
namespace {

constexpr int kDoubleFraction = 52;
constexpr int kDoubleBias = 1023;

/// Rounds to a 16-bit IEEE format with `fraction_bits` stored bits of significand.
uint32_t encode_half(double value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const uint64_t infinity = 0x7fffU >> fraction_bits << fraction_bits;
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint32_t sign = bits >> 63 << 15;
  if (std::isnan(value)) return sign | 0x7fffU;

  const int exponent = static_cast<int>(bits >> kDoubleFraction & 0x7ff) - kDoubleBias + bias;
  const int dropped = kDoubleFraction - fraction_bits + std::max(1 - exponent, 0);
  if (dropped > kDoubleFraction + 1) return sign;
  const uint64_t hidden_one = uint64_t{1} << kDoubleFraction;
  const uint64_t significand = (bits & (hidden_one - 1)) | hidden_one;
  const uint64_t odd = significand >> dropped & 1;
  const uint64_t rounded = (significand + (uint64_t{1} << (dropped - 1)) - 1 + odd) >> dropped;
  // The hidden one adds into the exponent field, which also absorbs a carry out of the fraction.
  const uint64_t magnitude = (static_cast<uint64_t>(std::max(exponent - 1, 0)) << fraction_bits) + rounded;
  return sign | std::min(magnitude, infinity);
}

double decode_f16(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7fff;
  const bool is_finite = magnitude < 0x7c00;
  // Placed in an f32's fields, a finite f16 is too small by the difference of the two exponent biases.
  const auto widened = std::bit_cast<float>(magnitude << 13 | (is_finite ? 0 : 0x7f800000));
  return static_cast<double>(widened) * ((bits & 0x8000) != 0 ? -0x1p112 : 0x1p112);
}

}  // namespace

uint32_t encode_float(double value, DType dtype) {
  if (dtype == f32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  return encode_half(value, dtype == f16 ? 10 : 7);
}

double decode_float(uint32_t bits, DType dtype) {
  if (dtype == f16) return decode_f16(bits);
  return std::bit_cast<float>(dtype == bf16 ? bits << 16 : bits);
}

}  // namespace smalt
