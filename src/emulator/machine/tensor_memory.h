#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "emulator/checks/tensor_history.h"
#include "emulator/machine/memory.h"
#include "emulator/machine/signal.h"

namespace smalt::emulator {

/// A warp reaches one quarter of the lanes.
inline constexpr uint32_t kQuarters = kTensorLanes / kWarpSize;

/// A bit for each lane of tensor memory.
using TensorLanes = std::array<LaneMask, kQuarters>;

constexpr TensorLanes lanes_of_strips(uint32_t strips) {
  TensorLanes lanes{};
  for (int strip : each_bit(strips)) lanes[strip / 2] |= lane_range(strip % 2 * kStripLanes, kStripLanes);
  return lanes;
}

/// A column's lanes lie side by side, so that a warp's register is a run of cells.
constexpr uint32_t cell_index(uint32_t lane, uint32_t column) { return column * kTensorLanes + lane; }

struct TensorAddress {
  explicit constexpr TensorAddress(uint32_t bits = 0) : lane(bits >> 16), column(bits & 0xffff) {}

  uint32_t lane;
  uint32_t column;
};

/// A block's tensor memory. Its signal is that columns have been freed.
class TensorMemory : public Signal {
 public:
  struct Allocation {
    TensorArea area;
    uint32_t pc;
  };

  /// Counts the allocations and deallocations that the block has begun, for the other block of its pair.
  struct PairSteps : Signal {
    std::string describe() const override;
  };

  explicit TensorMemory(Block& owner);

  std::string describe() const override;
  void start();

  /// The first column, or nothing while there is no room. Throws a `Fault` for a request that breaks a rule.
  std::optional<uint32_t> allocate(const Warp& warp, uint32_t width);
  void deallocate(const Warp& warp, uint32_t address, uint32_t width);
  /// Throws a `Fault` for columns that the block still holds.
  void check_exit() const;

  /// Throws a `Fault` unless the area is allocated and, with the checks on, the access is in order.
  void visit(Warp& warp, const TensorArea& area, const TensorAccess& access);
  /// The lanes in which some cell of the area holds no defined value.
  TensorLanes undefined_lanes(const TensorArea& area) const;

  uint32_t* column(uint32_t index) { return &cells[cell_index(0, index)]; }

  /// Only to name a cell in a report.
  Region region;
  /// Empty, like the next, unless the kernel uses tensor memory.
  std::vector<uint32_t> cells;
  /// By column. Like a register, a cell may hold an undefined value until something uses it.
  std::vector<TensorLanes> defined;
  TensorHistory history;
  PairSteps pair_steps;
  bool may_allocate = true;

 private:
  std::vector<Allocation> allocations_;
  std::bitset<kTensorColumns> held_;
  uint32_t last_width_ = kTensorColumns;
};

}  // namespace smalt::emulator
