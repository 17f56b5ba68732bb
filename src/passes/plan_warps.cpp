#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <span>

#include "layout/fragments.h"
#include "passes/passes.h"
#include "passes/stages.h"
#include "passes/wgmma_rules.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// In registers a thread.
struct Budget {
  int warpgroups;
  int compute_registers;
  int loader_registers;       ///< 0 if none move between the roles.
  int accumulator_registers;  ///< The most with which ptxas keeps the main loop in registers.
};

// In order of preference. Two warpgroups keep the tensor cores busy with the most registers each. With three,
// a wgmma must fit the 128 registers that threads start with. With one, there is nothing to gain from the
// loader.
constexpr Budget kTmaBudgets[] = {{2, 232, 40, 192}, {2, 240, 24, 208}, {3, 160, 32, 96}, {1, 255, 0, 208}};
constexpr Budget kCopyingBudgets[] = {
    {2, 208, 88, 168}, {2, 232, 40, 192}, {3, 144, 80, 96}, {1, 255, 0, 208}};
constexpr Budget kEqualBudgets[] = {{2, 168, 0, 128}, {1, 255, 0, 208}};
constexpr Budget kLoaderlessBudgets[] = {{2, 255, 0, 208}, {3, 168, 0, 96}, {1, 255, 0, 208}};

/// The accumulators that are in use together when most are.
struct Demand {
  int64_t words = 0;
  int64_t row_factor = 0;  ///< Divides every accumulator's rows.
  std::vector<const Operation*> products;
};

int64_t words_of(const Type& type) { return element_count(type.shape) * byte_size(type.dtype) / 4; }

/// An accumulator is in use from its declaration to the last statement of that scope which touches it.
void measure(const Function& function, const Region& region, Demand outer, Demand& most) {
  std::map<ValueId, std::pair<const Operation*, size_t>> lives;  // A product, and the last statement.
  for (size_t index = 0; index < region.size(); ++index) {
    if (region[index].op == Op::variable) lives[region[index].result] = {};
    any_within(region[index], [&](const Operation& use) {
      const auto life = use.operands.empty() ? lives.end() : lives.find(use.operands[0]);
      if (life != lives.end()) life->second = {is_product(use.op) ? &use : life->second.first, index};
      return false;
    });
  }
  std::erase_if(lives, [](const auto& life) { return life.second.first == nullptr; });
  for (size_t index = 0; index < region.size(); ++index) {
    if (const auto life = lives.find(region[index].result); life != lives.end()) {
      const Type& type = function[life->first].type;
      outer.words += words_of(type);
      outer.products.push_back(life->second.first);
      most.row_factor = std::gcd(most.row_factor, type.shape[0]);
      if (outer.words > most.words) most = {outer.words, most.row_factor, outer.products};
    }
    if (!region[index].body.empty()) measure(function, region[index].body, outer, most);
    std::erase_if(outer.products, [&](const Operation* product) {
      const auto life = lives.find(product->operands[0]);
      const bool has_ended = life != lives.end() && life->second.second == index;
      if (has_ended) outer.words -= words_of(function[life->first].type);
      return has_ended;
    });
  }
}

void check_accumulators(const Function& function, const Demand& demand, int threads, int available) {
  if (demand.words <= int64_t{available} * threads) return;
  const auto type_of = [&](const Operation* product) { return function[product->operands[0]].type; };
  const Operation* largest = std::ranges::max(
      demand.products, {}, [&](const Operation* product) { return words_of(type_of(product)); });
  std::string users;
  for (const Operation* product : demand.products) {
    users += fmt::format("{}{} for the {} at {}", users.empty() ? "" : ", ",
                         ceil_div(words_of(type_of(product)), threads), shape_text(type_of(product).shape),
                         to_string(product->where));
  }
  const Type type = type_of(largest);
  const int64_t room = int64_t{available} * threads - (demand.words - words_of(type));
  const int64_t columns = room * 4 / byte_size(type.dtype) / type.shape[0] / 8 * 8;
  fail(ErrorCode::registers_exceeded, largest->where,
       fmt::format("the accumulators take {} registers in each of {} threads ({}), but {} are free",
                   ceil_div(demand.words, threads), threads, users, available),
       columns > 0 ? fmt::format("make this one {} or smaller", shape_text({type.shape[0], columns}))
                   : "use fewer or smaller accumulators");
}

std::span<const Budget> budgets_for(const Function& function, const Origins& origins) {
  if (!contains(function.body, Op::acquire)) return kLoaderlessBudgets;
  if (!function.limits().has_tma()) return kEqualBudgets;
  const bool has_copies = std::ranges::any_of(ring_facts(function, origins), &RingFacts::has_thread_copies);
  return has_copies ? std::span<const Budget>(kCopyingBudgets) : kTmaBudgets;
}

void plan_for_products(Function& function, const Demand& demand) {
  const Origins origins(function);
  const bool has_wgmma = any_within(function.body, [&](const Operation& product) {
    return is_product(product.op) && product.op != Op::mma_sync &&
           product_obstacle(function, origins, product, {0, kWarpsPerWarpgroup}).empty();
  });
  const auto capacity = [](const Budget& budget) {
    return int64_t{budget.warpgroups} * kWarpgroupSize * budget.accumulator_registers;
  };
  const std::span<const Budget> budgets = budgets_for(function, origins);
  Budget best{};
  for (const Budget& budget : budgets) {
    // Warps that do not each have rows of their own can still share the columns of an mma_sync.
    const bool divides =
        demand.row_factor % (budget.warpgroups * layout::kWgmmaRows) == 0 ||
        (!has_wgmma &&
         (budget.warpgroups == 1 || (budget.warpgroups == 2 && demand.words > capacity(budgets.back()))));
    const bool is_allowed = function.compute.count == 0
                                ? divides || budget.warpgroups == 1
                                : function.compute.count == budget.warpgroups * kWarpsPerWarpgroup;
    if (is_allowed && capacity(best) < demand.words && capacity(budget) > capacity(best)) best = budget;
  }
  if (best.warpgroups == 0) return;
  check_accumulators(function, demand, best.warpgroups * kWarpgroupSize, best.accumulator_registers);
  function.compute = {0, best.warpgroups * kWarpsPerWarpgroup, best.compute_registers};
  function.loader_registers = best.loader_registers;
}

/// The operation with the largest tile in registers, if there is any tile.
const Operation* largest_tile(const Function& function, const Region& region) {
  const Operation* largest = nullptr;
  int64_t most = 1;
  walk(region, [&](const Operation& operation) {
    if (operation.result == kNoValue || !function[operation.result].type.is_tile()) return;
    const int64_t elements = element_count(function[operation.result].type.shape);
    if (elements > most) largest = &operation;
    most = std::max(most, elements);
  });
  return largest;
}

/// The loader and the issuer have a warpgroup each, and the compute warps the rest of the registers.
void plan_for_issuer(Function& function) {
  constexpr int kThreeWarpgroups = 504;
  constexpr int kFourWarpgroups = 512;
  const bool has_copies =
      std::ranges::any_of(ring_facts(function, Origins(function)), &RingFacts::has_thread_copies);
  const int warpgroups = function.compute.count / kWarpsPerWarpgroup;
  function.loader_registers = has_copies ? 88 : 40;
  const int left =
      (warpgroups == 1 ? kThreeWarpgroups : kFourWarpgroups) - function.loader_registers - kIssuerRegisters;
  function.compute.registers = std::min(left / warpgroups / 8 * 8, 256);
}

void choose_warps(Function& function) {
  if (function.accumulator_lanes) return plan_for_issuer(function);
  walk(function.body, [&](const Operation& pin) {
    if (pin.op == Op::pin_layout && function.compute.count == 0)
      function.compute.count = pin.as<Pin>().layout->thread_count() / kWarpSize;
  });
  Demand demand;
  measure(function, function.body, {}, demand);
  if (demand.words > 0) plan_for_products(function, demand);
  if (function.compute.count != 0) return;

  constexpr int kElementsPerThread = 32;
  const Operation* largest = largest_tile(function, function.body);
  const uint64_t warps = largest == nullptr ? 1
                                            : ceil_div(element_count(function[largest->result].type.shape),
                                                       kElementsPerThread * kWarpSize);
  const int most_warpgroups =
      function.tensor_buffers.empty() ? 4 : 2;  // No layout of tensor memory has more.
  function.compute.count =
      std::clamp<int>(std::bit_ceil(warps), kWarpsPerWarpgroup, most_warpgroups * kWarpsPerWarpgroup);
}

}  // namespace

void plan_warps(Function& function) {
  constexpr int kMostRegisters = 255;
  constexpr int kOtherRegisters = 24;  // The fewest that a loop of products needs beside its accumulators.
  if (!contains(function.body, Op::role)) choose_warps(function);
  int block_warps = contains(function.body, Op::acquire) ? kWarpsPerWarpgroup : 0;
  if (function.accumulator_lanes) block_warps += kWarpsPerWarpgroup;
  for_each_role(function, [&](Region& /*region*/, const Warps& warps) { block_warps += warps.count; });
  function.launch.threads = block_warps * kWarpSize;
  if (function.launch.threads > function.limits().threads) {
    fail(ErrorCode::limit_exceeded, function.where,
         fmt::format("the block would have {} warps, any loader's included, but the limit is {}", block_warps,
                     function.limits().threads / kWarpSize),
         "ask for fewer warps");
  }
  const int equal_share = std::min<int>(
      function.limits().registers / (round_up(block_warps, 4) * kWarpSize) / 8 * 8, kMostRegisters);

  for_each_role(function, [&](Region& region, const Warps& warps) {
    const int threads = warps.count * kWarpSize;
    Demand demand;
    if (!function.accumulator_lanes) measure(function, region, {}, demand);
    check_accumulators(function, demand, threads,
                       (warps.registers != 0 ? warps.registers : equal_share) - kOtherRegisters);
    const Operation* largest = largest_tile(function, region);
    if (const Shape shape = largest != nullptr ? function[largest->result].type.shape : Shape();
        largest != nullptr && element_count(shape) > int64_t{kMaxTileRegisters} * threads) {
      fail(
          ErrorCode::registers_exceeded, largest->where,
          fmt::format("a tile of {} puts {} elements in each of {} threads, but the limit is {}",
                      shape_text(shape), ceil_div(element_count(shape), threads), threads, kMaxTileRegisters),
          fmt::format("loop over tiles of at most {} elements", kMaxTileRegisters * threads));
    }
  });
}

}  // namespace smalt::passes
