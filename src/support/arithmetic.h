#pragma once

#include <smalt/shape.h>

#include <cstdint>

namespace smalt {

/// For a non-negative `value` and a positive `divisor`.
constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

/// The largest power of two that divides `value` and is at most `limit`, itself a power of two.
constexpr int64_t power_of_two_factor(int64_t value, int64_t limit) {
  const int64_t bits = value | limit;
  return bits & -bits;
}

inline int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (int64_t extent : shape) count *= extent;
  return count;
}

}  // namespace smalt
