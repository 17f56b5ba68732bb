#pragma once

#include <cstddef>
#include <cstdint>

#include "emulator/lanes.h"
#include "emulator/numeric/types.h"

/// The vector loops behind tensor-core instructions and clocks, chosen for the host at run time.
namespace smalt::emulator {

/// Sets `out[i]` to element `index` of `words[i]`, for `count` words. The type has at most 32 bits.
void widen_elements(const Type& type, const uint32_t* words, size_t count, int index, float* out);

/// Adds the product of a 16 x `depth` and a `depth` x `columns` matrix to one warp's accumulator fragments,
/// in place, so that no accumulator is ever transposed.
///
///     a[k][half][lane]  is A(8 * half + lane / 4, k)
///     b[odd][k][pair]   is B(k, 2 * pair + odd)
///     accumulators[4 * tile + 2 * half + odd][lane] is D(8 * half + lane / 4, 8 * tile + 2 * (lane % 4) +
///     odd)
void accumulate_product(const float* a, const float* b, int depth, int columns, Lanes* const* accumulators);

/// `into[i] = max(into[i], from[i])` for `count` words, a multiple of 32.
void raise_to(uint32_t* into, const uint32_t* from, size_t count);

/// The lanes whose word is at least `threshold`.
LaneMask lanes_reaching(const uint32_t* words, uint32_t threshold);

}  // namespace smalt::emulator
