#include "support/float_format.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace smalt {
namespace {

constexpr int kDoubleFraction = 52;
constexpr int kDoubleBias = 1023;

/// A float of 4 to 16 bits. Magnitudes are bit patterns.
struct Format {
  int sign_bit;
  int fraction_bits;
  int bias;
  uint64_t largest_finite;
  uint64_t on_overflow;
  bool has_infinity;
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return {15, 10, 15, 0x7bff, 0x7c00, true};
    case DType::bf16: return {15, 7, 127, 0x7f7f, 0x7f80, true};
    case DType::e5m2: return {7, 2, 15, 0x7b, 0x7b, true};
    case DType::e2m1: return {3, 1, 1, 7, 7, false};
    default: return {7, 3, 7, 0x7e, 0x7e, false};
  }
}

uint64_t encode_narrow(double value, const Format& format) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = bits >> 63 << format.sign_bit;
  if (std::isnan(value)) return sign | ((uint64_t{1} << format.sign_bit) - 1);

  const int exponent = static_cast<int>(bits >> kDoubleFraction & 0x7ff) - kDoubleBias + format.bias;
  const int dropped = kDoubleFraction - format.fraction_bits + std::max(1 - exponent, 0);
  if (dropped > kDoubleFraction + 1) return sign;
  const uint64_t hidden_one = uint64_t{1} << kDoubleFraction;
  const uint64_t significand = (bits & (hidden_one - 1)) | hidden_one;
  const uint64_t odd = significand >> dropped & 1;
  const uint64_t rounded = (significand + (uint64_t{1} << (dropped - 1)) - 1 + odd) >> dropped;
  // The hidden one adds into the exponent field, which also absorbs a carry out of the fraction.
  const uint64_t magnitude =
      (static_cast<uint64_t>(std::max(exponent - 1, 0)) << format.fraction_bits) + rounded;
  return sign | std::min(magnitude, format.on_overflow);
}

double decode_narrow(uint64_t bits, const Format& format) {
  const uint64_t magnitude = bits & ((uint64_t{1} << format.sign_bit) - 1);
  const double sign = (bits >> format.sign_bit & 1) != 0 ? -1 : 1;
  if (magnitude > format.largest_finite) {
    return format.has_infinity && magnitude == format.largest_finite + 1 ? sign * INFINITY : NAN;
  }
  // Placed in a double's fields, the number is too small by the difference of the two exponent biases.
  const auto scale =
      std::bit_cast<double>(static_cast<uint64_t>(2 * kDoubleBias - format.bias) << kDoubleFraction);
  return sign * scale * std::bit_cast<double>(magnitude << (kDoubleFraction - format.fraction_bits));
}

}  // namespace

uint64_t encode_float(double value, DType dtype) {
  if (dtype == f64) return std::bit_cast<uint64_t>(value);
  if (dtype == f32 || dtype == tf32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (dtype == e2m1x2) return static_cast<uint8_t>(std::clamp(value, 0.0, 255.0));
  if (dtype == ue8m0)
    return std::isnan(value) ? 255 : std::clamp(std::ilogb(std::abs(value)), -127, 127) + 127;
  return encode_narrow(value, format_of(dtype));
}

double decode_float(uint64_t bits, DType dtype) {
  if (dtype == f64) return std::bit_cast<double>(bits);
  if (dtype == f32 || dtype == tf32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (dtype == e2m1x2) return static_cast<double>(bits);
  if (dtype == ue8m0) return bits == 255 ? NAN : std::ldexp(1.0, static_cast<int>(bits) - 127);
  return decode_narrow(bits, format_of(dtype));
}

}  // namespace smalt
