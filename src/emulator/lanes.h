#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "support/target_limits.h"

namespace smalt::emulator {

/// A bit for each lane of a warp.
using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = 0xffffffff;

template <typename T>
using PerLane = std::array<T, kWarpSize>;

/// One 32-bit register of a warp. A 64-bit register is two of them, the low halves first, and a predicate
/// keeps its `LaneMask` in the first word.
struct alignas(64) Lanes : PerLane<uint32_t> {};

constexpr LaneMask lane_bit(int lane) { return LaneMask{1} << lane; }
constexpr int first_lane(LaneMask lanes) { return std::countr_zero(lanes); }
/// Unlike `std::has_single_bit`, this is no library call where the host may lack `popcnt`.
constexpr bool is_one_lane(LaneMask lanes) { return lanes != 0 && (lanes & (lanes - 1)) == 0; }
constexpr LaneMask lane_range(int first, int count) {
  return static_cast<LaneMask>(((uint64_t{1} << count) - 1) << first);
}

/// The positions of the set bits of a mask, lowest first: `for (int lane : each_bit(lanes))`.
class SetBits {
 public:
  explicit constexpr SetBits(uint64_t mask) : mask_(mask) {}
  constexpr SetBits begin() const { return *this; }
  static constexpr SetBits end() { return SetBits(0); }
  constexpr int operator*() const { return std::countr_zero(mask_); }
  constexpr void operator++() { mask_ &= mask_ - 1; }
  constexpr bool operator==(const SetBits&) const = default;

 private:
  uint64_t mask_;
};

constexpr SetBits each_bit(uint64_t mask) { return SetBits(mask); }

/// For hot loops: a whole warp gets a loop that the compiler can unroll.
template <typename Visit>
[[gnu::always_inline]] inline void for_each_lane(LaneMask lanes, Visit visit) {
  if (lanes != kAllLanes) {
    for (int lane : each_bit(lanes)) visit(lane);
    return;
  }
#pragma GCC unroll 4
  for (int lane = 0; lane < kWarpSize; ++lane) visit(lane);
}

/// The lanes that hold `value`. It is quick when all do.
inline LaneMask lanes_holding(const PerLane<uint32_t>& values, uint32_t value) {
  uint32_t differences = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) differences |= values[lane] ^ value;
  if (differences == 0) return kAllLanes;
  LaneMask holders = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) holders |= values[lane] == value ? lane_bit(lane) : 0;
  return holders;
}

}  // namespace smalt::emulator
