#pragma once

#include <cstddef>
#include <cstdint>

#include "emulator/lanes.h"
#include "emulator/numeric/types.h"

/// The vector loops behind tensor-core instructions, shuffles and clocks, chosen for the host at run time.
namespace smalt::emulator {

/// Widens the first elements of all words of `count` registers, then the second ones, and so on. The type has
/// at most 32 bits.
void widen_elements(const Type& type, const Lanes* words, size_t count, float* out);

/// B(k, 2 * pair + odd) is `values[k * k_stride + odd * odd_stride + pair]`.
struct WideColumns {
  const float* values;
  ptrdiff_t k_stride;
  ptrdiff_t odd_stride;
};

/// Adds the product of a 16 x `depth` and a `depth` x `columns` matrix to one warp's accumulator fragments,
/// in place, so that no accumulator is ever transposed. With `row` for `8 * half + lane / 4`:
///
///     a[quad][half][lane]                            is A(row, 4 * quad + lane % 4)
///     accumulators[4 * tile + 2 * half + odd][lane]  is D(row, 8 * tile + 2 * (lane % 4) + odd)
void accumulate_product(const float* a, const WideColumns& b, int depth, int columns,
                        Lanes* const* accumulators);

/// The registers of an `mma` of 16 x 8. A has twice as many as B.
struct FragmentOperands {
  std::array<const Lanes*, 4> a;
  std::array<const Lanes*, 2> b;
  int b_count;
  const Type* a_type;
  const Type* b_type;
};

/// The accumulators may be among the operands.
void accumulate_product(const FragmentOperands& operands, Lanes* const* accumulators);

/// 16 rows of a product whose rows lie side by side: A(row, k) is `a[k * lane_stride + row]`, B(k, n) is
/// `b[k * b_stride + n]`, and the bits of D(row, n) are `sums[n * lane_stride + row]`.
struct StripOperands {
  const float* a;
  const float* b;
  uint32_t* sums;
  size_t lane_stride;
  size_t b_stride;
};

/// Adds A B to D. `columns` is a multiple of 4.
void accumulate_strip(const StripOperands& operands, size_t depth, size_t columns);

/// Of an 8 x 8 matrix of 16-bit elements.
Lanes transposed(const Lanes& matrix);

enum class ShuffleMode : uint8_t { up, down, butterfly, index };

/// The lane that each lane of a `shfl` reads. Returns the lanes whose choice was in range.
LaneMask choose_lanes(ShuffleMode mode, const Lanes& selectors, const Lanes& limits, Lanes& chosen);

/// `into[i] = max(into[i], from[i])` for `count` words, a multiple of 32.
void raise_to(uint32_t* into, const uint32_t* from, size_t count);

/// The lanes whose word is at least `threshold`.
LaneMask lanes_reaching(const uint32_t* words, uint32_t threshold);

}  // namespace smalt::emulator
