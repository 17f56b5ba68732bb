#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "layout/fragments.h"
#include "passes/passes.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"
#include "support/target_limits.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// In registers a thread.
struct Budget {
  int warpgroups;
  int compute_registers;
  int loader_registers;
  int accumulator_registers;  ///< The most with which ptxas keeps the main loop in registers.
};

// In order of preference. Two warpgroups keep the tensor cores busy with the most registers each. With three,
// a wgmma must fit the 128 registers that threads start with. With one, there is nothing to gain from the
// loader.
constexpr Budget kBudgets[] = {{2, 232, 40, 192}, {2, 240, 24, 208}, {3, 160, 32, 96}, {1, 255, 0, 208}};
constexpr int kMaxTileRegisters = 512;

struct Demand {
  int64_t row_factor = 0;  ///< Divides every accumulator's rows.
  int64_t elements = 0;    ///< Of the accumulators that are in use at once.
  Shape largest;
  SourceLocation where;
};

/// Accumulators that one pipeline feeds are all in use throughout it.
Demand accumulator_demand(const Function& function) {
  Demand demand;
  walk(function.body, [&](const Operation& loop) {
    if (loop.op != Op::pipeline) return;
    std::set<ValueId> cells;
    int64_t elements = 0;
    walk(loop.body, [&](const Operation& mma) {
      if (mma.op != Op::mma || !cells.insert(mma.operands[0]).second) return;
      const Shape& shape = function[mma.operands[0]].type.shape;
      demand.row_factor = std::gcd(demand.row_factor, shape[0]);
      elements += element_count(shape);
      if (elements > demand.elements) demand = {demand.row_factor, elements, shape, mma.where};
    });
  });
  return demand;
}

Budget choose_budget(const Demand& demand) {
  const auto capacity = [](const Budget& budget) { return budget.warpgroups * budget.accumulator_registers; };
  Budget roomiest{};
  for (const Budget& budget : kBudgets) {
    if (demand.row_factor % (budget.warpgroups * layout::kWgmmaRows) != 0) continue;
    if (capacity(budget) > capacity(roomiest)) roomiest = budget;
    const int64_t registers = demand.elements / (budget.warpgroups * kWarpgroupSize);
    if (registers <= budget.accumulator_registers) return budget;
  }
  const int threads = roomiest.warpgroups * kWarpgroupSize;
  const int available = roomiest.accumulator_registers;
  const int64_t room = int64_t{available} * threads - (demand.elements - element_count(demand.largest));
  const int64_t columns = room / demand.largest[0] / 8 * 8;
  fail(ErrorCode::registers_exceeded, demand.where,
       fmt::format(
           "with this one of {}, the accumulators take {} registers in each of {} threads, but {} are free",
           shape_text(demand.largest), demand.elements / threads, threads, available),
       columns > 0 ? fmt::format("make it {} or smaller", shape_text({demand.largest[0], columns}))
                   : "use fewer or smaller accumulators");
}

/// The operation with the largest tile in registers, if there is any tile.
const Operation* largest_tile(const Function& function) {
  const Operation* largest = nullptr;
  int64_t most = 1;
  walk(function.body, [&](const Operation& operation) {
    if (operation.result == kNoValue || function[operation.result].type.storage == Storage::shared) return;
    const int64_t elements = element_count(function[operation.result].type.shape);
    if (elements > most) largest = &operation;
    most = std::max(most, elements);
  });
  return largest;
}

}  // namespace

void plan_warps(Function& function) {
  const Operation* largest = largest_tile(function);
  const Shape shape = largest != nullptr ? function[largest->result].type.shape : Shape{};
  if (const Demand demand = accumulator_demand(function); demand.elements > 0) {
    const Budget budget = choose_budget(demand);
    function.compute_warps = budget.warpgroups * kWarpsPerWarpgroup;
    function.compute_registers = budget.compute_registers;
    function.loader_registers = budget.loader_registers;
  } else {
    constexpr int kElementsPerThread = 32;
    const uint64_t warps = ceil_div(element_count(shape), kElementsPerThread * kWarpSize);
    function.compute_warps =
        std::clamp<int>(std::bit_ceil(warps), kWarpsPerWarpgroup, 4 * kWarpsPerWarpgroup);
  }

  const int threads = function.compute_warps * kWarpSize;
  if (largest != nullptr && element_count(shape) > int64_t{kMaxTileRegisters} * threads) {
    fail(ErrorCode::registers_exceeded, largest->where,
         fmt::format("a tile of {} puts {} elements in each of {} threads, but the limit is {}",
                     shape_text(shape), ceil_div(element_count(shape), threads), threads, kMaxTileRegisters),
         fmt::format("loop over tiles of at most {} elements", kMaxTileRegisters * threads));
  }
}

}  // namespace smalt::passes
