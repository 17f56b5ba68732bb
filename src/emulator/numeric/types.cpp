#include "emulator/numeric/types.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace smalt::emulator {
namespace {

using enum Type::Kind;
using enum Type::Specials;

constexpr auto kTypes = std::to_array<Type>({
    {"pred", predicate, 1},
    {"b8", untyped, 8},
    {"b16", untyped, 16},
    {"b32", untyped, 32},
    {"b64", untyped, 64},
    {"u4", unsigned_integer, 4},
    {"u8", unsigned_integer, 8},
    {"u16", unsigned_integer, 16},
    {"u32", unsigned_integer, 32},
    {"u64", unsigned_integer, 64},
    {"u16x2", unsigned_integer, 16, 2},
    {"s4", signed_integer, 4},
    {"s8", signed_integer, 8},
    {"s16", signed_integer, 16},
    {"s32", signed_integer, 32},
    {"s64", signed_integer, 64},
    {"s16x2", signed_integer, 16, 2},
    {"f16", floating, 16, 1, 5, 10},
    {"f16x2", floating, 16, 2, 5, 10},
    {"bf16", floating, 16, 1, 8, 7},
    {"bf16x2", floating, 16, 2, 8, 7},
    {"tf32", floating, 32, 1, 8, 10},
    {"f32", floating, 32, 1, 8, 23},
    {"f32x2", floating, 32, 2, 8, 23},
    {"f64", floating, 64, 1, 11, 52},
    {"e4m3", floating, 8, 1, 4, 3, nan_only},
    {"e4m3x2", floating, 8, 2, 4, 3, nan_only},
    {"e5m2", floating, 8, 1, 5, 2},
    {"e5m2x2", floating, 8, 2, 5, 2},
    {"e3m2", floating, 8, 1, 3, 2, none},
    {"e3m2x2", floating, 8, 2, 3, 2, none},
    {"e2m3", floating, 8, 1, 2, 3, none},
    {"e2m3x2", floating, 8, 2, 2, 3, none},
    {"e2m1", floating, 4, 1, 2, 1, none},
    {"e2m1x2", floating, 4, 2, 2, 1, none},
    {"ue8m0", floating, 8, 1, 8, 0, nan_only},
    {"ue8m0x2", floating, 8, 2, 8, 0, nan_only},
});

constexpr int kDoubleFraction = 52;
constexpr int kDoubleBias = 1023;

/// The fields of a float format. `tf32` leaves `padding` unused bits below them, and the six-bit formats
/// leave two above.
struct Fields {
  explicit Fields(const Type& type)
      : fraction(type.fraction_bits),
        padding(type.bits > 8 ? type.bits - 1 - type.exponent_bits - fraction : 0),
        sign(padding + fraction + type.exponent_bits),
        bias((1 << (type.exponent_bits - 1)) - 1),
        all_ones((uint64_t{1} << (type.exponent_bits + fraction)) - 1),
        largest(type.specials == ieee ? (all_ones >> fraction << fraction) - 1
                                      : all_ones - (type.specials == nan_only ? 1 : 0)) {}

  int fraction;
  int padding;
  int sign;  ///< The position of its bit.
  int bias;
  uint64_t all_ones;
  uint64_t largest;  ///< The magnitude of the largest number.
};

/// `ue8m0` has neither a sign nor a zero, and rounds only up or down.
uint64_t to_exponent(const Fields& fields, double magnitude, bool rounds_up, bool stays_finite) {
  if (magnitude <= std::ldexp(1, -fields.bias)) return 0;
  const int below = std::ilogb(std::min(magnitude, 0x1p200));
  const uint64_t exponent = below + fields.bias + (rounds_up && magnitude > std::ldexp(1, below) ? 1 : 0);
  return std::min(exponent, stays_finite ? fields.largest : fields.all_ones);
}

}  // namespace

const Type* find_type(std::string_view name) {
  const auto* found =
      std::find_if(kTypes.begin(), kTypes.end(), [&](const Type& type) { return type.name == name; });
  return found != kTypes.end() ? found : nullptr;
}

const Type& type_named(std::string_view name) { return *find_type(name); }

double to_real(const Type& type, uint64_t bits) {
  if (type.bits == 64) return std::bit_cast<double>(bits);
  if (type.fraction_bits == 23) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  const Fields fields(type);
  const uint64_t magnitude = bits >> fields.padding & fields.all_ones;
  const double sign = (bits >> fields.sign & 1) != 0 ? -1 : 1;
  if (magnitude > fields.largest) {
    return type.specials == ieee && magnitude == fields.largest + 1 ? sign * INFINITY : NAN;
  }
  if (fields.fraction == 0)
    return std::bit_cast<double>((magnitude + kDoubleBias - fields.bias) << kDoubleFraction);
  const uint64_t exponent = std::max<uint64_t>(magnitude >> fields.fraction, 1);
  const uint64_t significand = magnitude - ((exponent - 1) << fields.fraction);
  const uint64_t unit = (exponent + kDoubleBias - fields.bias - fields.fraction) << kDoubleFraction;
  return sign * static_cast<double>(significand) * std::bit_cast<double>(unit);
}

uint64_t from_real(const Type& type, double value, Rounding rounding, bool stays_finite) {
  const Fields fields(type);
  if (std::isnan(value)) return fields.all_ones << fields.padding;
  const auto bits = std::bit_cast<uint64_t>(value);
  if (type.bits == 64) return bits;
  if (fields.fraction == 0)
    return to_exponent(fields, std::abs(value), rounding == Rounding::up, stays_finite);

  const bool is_negative = std::signbit(value);
  const uint64_t sign = uint64_t{is_negative} << fields.sign;
  if (value == 0) return sign;
  const bool rounds_away = rounding == (is_negative ? Rounding::down : Rounding::up);
  const bool rounds_to_nearest = rounding == Rounding::nearest_even || rounding == Rounding::nearest_away;

  const int exponent = static_cast<int>(bits >> kDoubleFraction & 0x7ff) - kDoubleBias + fields.bias;
  const int dropped = std::min(kDoubleFraction - fields.fraction + std::max(1 - exponent, 0), 60);
  const uint64_t hidden_one = uint64_t{1} << kDoubleFraction;
  const uint64_t significand = (bits & (hidden_one - 1)) | hidden_one;
  const uint64_t half = uint64_t{1} << (dropped - 1);
  uint64_t increment = rounds_away ? 2 * half - 1 : 0;
  if (rounding == Rounding::nearest_even) increment = half - 1 + (significand >> dropped & 1);
  if (rounding == Rounding::nearest_away) increment = half;
  uint64_t magnitude = (static_cast<uint64_t>(std::max(exponent - 1, 0)) << fields.fraction) +
                       ((significand + increment) >> dropped);
  if (magnitude > fields.largest) {
    const bool overflows =
        !stays_finite && type.specials != none && (rounds_to_nearest || rounds_away || std::isinf(value));
    magnitude = fields.largest + (overflows ? 1 : 0);
  }
  return sign | magnitude << fields.padding;
}

double extreme(double a, double b, bool is_larger) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  return (a == b ? std::signbit(b) : a > b) == is_larger ? a : b;
}

uint64_t flush_subnormal(const Type& type, uint64_t bits) {
  const uint64_t sign = uint64_t{1} << (type.bits - 1);
  return (bits & (sign - 1)) >> (type.bits - 1 - type.exponent_bits) == 0 ? bits & sign : bits;
}

}  // namespace smalt::emulator
