#pragma once

#include <cstdint>
#include <string_view>

namespace smalt::emulator {

/// A PTX type. A packed one, such as `f16x2`, has `count` elements with the first in the lowest bits.
struct Type {
  enum class Kind : uint8_t { predicate, untyped, unsigned_integer, signed_integer, floating };
  /// What the largest exponent of a float format means.
  enum class Specials : uint8_t { ieee, nan_only, none };

  std::string_view name;
  Kind kind;
  uint8_t bits;  ///< Of one element.
  uint8_t count = 1;
  uint8_t exponent_bits = 0;
  uint8_t fraction_bits = 0;
  Specials specials = Specials::ieee;

  constexpr bool is_float() const { return kind == Kind::floating; }
  constexpr bool is_signed() const { return kind == Kind::signed_integer; }
  constexpr int total_bits() const { return bits * count; }
  constexpr int bytes() const { return total_bits() / 8; }
  constexpr uint64_t mask() const { return ~uint64_t{0} >> (64 - bits); }

  /// Element `index` of `packed`, extended to 64 bits as its signedness asks.
  constexpr uint64_t element(uint64_t packed, int index = 0) const {
    const uint64_t top = packed >> (index * bits) << (64 - bits);
    return is_signed() ? static_cast<int64_t>(top) >> (64 - bits) : top >> (64 - bits);
  }
};

/// Null when `name`, without its dot, is no type.
const Type* find_type(std::string_view name);
/// For a name that is known to be a type.
const Type& type_named(std::string_view name);

enum class Rounding : uint8_t { nearest_even, toward_zero, down, up, nearest_away };

/// The exact value of one element of a float type.
double to_real(const Type& type, uint64_t bits);

/// One element of a float type, rounded once. Every NaN becomes the canonical one. With `stays_finite`, what
/// is too large becomes the largest number.
uint64_t from_real(const Type& type, double value, Rounding rounding = Rounding::nearest_even,
                   bool stays_finite = false);

/// The larger or the smaller of two numbers. It ignores a NaN, and takes -0 to be below +0.
double extreme(double a, double b, bool is_larger);

/// One element, with a subnormal replaced by the zero of its sign.
uint64_t flush_subnormal(const Type& type, uint64_t bits);

}  // namespace smalt::emulator
