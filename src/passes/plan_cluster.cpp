#include <algorithm>

#include "passes/pair_products.h"
#include "passes/passes.h"
#include "passes/stages.h"
#include "support/arithmetic.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// Finds what two blocks share when their tiles differ only along `axis`.
class Sharing {
 public:
  struct SharedView {
    Operation* acquire;
    size_t index;
  };

  Sharing(Function& function, const std::vector<RingFacts>& rings, int axis)
      : function_(function), axis_(axis), differs_(function.values.size()) {
    do {
      has_spread_ = false;
      spread(function.body, false);
    } while (has_spread_);

    // Handing back a stage that ordinary loads have read would take a fence at cluster scope on every step.
    std::vector<bool> can_share;
    for (const RingFacts& ring : rings)
      can_share.push_back(!ring.has_thread_copies && !ring.has_ordinary_reads);
    walk(function.body, [&](const Operation& acquire) {
      if (acquire.op == Op::acquire && differs_[acquire.result]) can_share[acquire.as<Fetch>().ring] = false;
    });
    walk(function.body, [&](Operation& acquire) {
      if (acquire.op != Op::acquire || !can_share[acquire.as<Fetch>().ring]) return;
      for (size_t index = 0; index < acquire.operands.size(); ++index) {
        if (differs_[acquire.operands[index]]) continue;
        const Type& type = function[acquire.operands[index]].type;
        views.push_back({&acquire, index});
        bytes += element_count(type.shape) * byte_size(type.dtype);
      }
    });
  }

  std::vector<SharedView> views;
  int64_t bytes = 0;
  bool are_in_step =
      true;  ///< Whether both blocks reach the same fetches and products, on the same parts of stages.

 private:
  bool has_differing_operand(const Operation& operation) const {
    return std::ranges::any_of(operation.operands, [&](ValueId operand) { return differs_[operand]; });
  }

  /// A stage differs only if the blocks might not both get to it.
  void spread(const Region& region, bool control_differs) {
    control_differs |= std::ranges::any_of(region, [&](const Operation& exit) {
      return exit.op == Op::break_unless && has_differing_operand(exit);
    });
    for (const Operation& operation : region) {
      const bool differs =
          control_differs || (operation.op != Op::acquire && has_differing_operand(operation)) ||
          operation.op == Op::block_index || (operation.op == Op::tile_index && operation.number() == axis_);
      if (operation.op == Op::acquire || operation.op == Op::mma) are_in_step &= !control_differs;
      for (size_t side = 1; operation.op == Op::mma && side <= 2; ++side)
        are_in_step &= !function_[operation.operands[side]].view || !differs_[operation.operands[side]];
      const ValueId changed = operation.op == Op::write ? operation.operands[0] : operation.result;
      if (differs && changed != kNoValue && !differs_[changed]) has_spread_ = differs_[changed] = true;
      spread(operation.body, differs);
    }
  }

  const Function& function_;
  int axis_;
  std::vector<bool> differs_;
  bool has_spread_ = false;
};

}  // namespace

void plan_cluster(Function& function) {
  LaunchPlan& plan = function.launch;
  if (!plan.grid || plan.grid->most_cluster_blocks == 1 || plan.cluster_blocks > 1 ||
      !function.limits().has_multicast() || !contains(function.body, Op::acquire))
    return;
  const std::vector<RingFacts> rings = ring_facts(function, Origins(function));
  std::vector<Sharing::SharedView> shared;
  int64_t most = 0;
  bool are_in_step = false;
  for (int axis = 0; axis < std::ssize(plan.grid->axes) && contains(function.body, Op::tiles); ++axis) {
    const Sharing sharing(function, rings, axis);
    if (sharing.bytes <= most) continue;
    most = sharing.bytes;
    shared = sharing.views;
    are_in_step = sharing.are_in_step;
    plan.grid->cluster_axis = axis;
    plan.cluster_blocks = plan.grid->most_cluster_blocks;
  }
  for (const auto& [acquire, index] : shared)
    std::get<Fetch>(acquire->attribute).multicast_views |= 1U << index;
  if (are_in_step && function.accumulator_lanes == layout::Lanes::all) pair_products(function);
}

}  // namespace smalt::passes
