#include <algorithm>
#include <map>

#include "ir/operand_rules.h"
#include "passes/passes.h"
#include "passes/stages.h"
#include "support/arithmetic.h"

namespace smalt::passes {
namespace {

using namespace ir;
using layout::Lanes;

bool is_mma(const Operation& operation) { return operation.op == Op::mma; }

/// Whether one thread can find its own way to every product.
bool can_issue_ahead(const Function& function) {
  std::unordered_set<ValueId> views;
  walk(function.body, [&](const Operation& product) {
    for (size_t side = 1; is_mma(product) && side <= 2; ++side) {
      if (function[product.operands[side]].view) views.insert(product.operands[side]);
    }
  });
  const auto needed = needed_by(function, [&](const Operation& operation) {
    return views.contains(operation.result) || any_within(operation.body, is_mma);
  });
  return std::ranges::all_of(
      needed, [&](const Operation* each) { return lone_thread_obstacle(function, *each).empty(); });
}

class Selection {
 public:
  explicit Selection(const Function& function)
      : function_(function), origins_(function), stages_(stages_of_values(function)) {
    const bool has_64_rows = any_within(function.body, [&](const Operation& product) {
      return is_mma(product) && function[product.operands[0]].type.shape[0] % layout::kTensorLanes != 0;
    });
    lanes = has_64_rows || function.compute.count == kWarpsPerWarpgroup ? Lanes::halves : Lanes::all;
  }

  bool is_readable(ValueId factor, int depth_axis) const {
    if (!function_[factor].view || !stages_.contains(factor)) return false;
    const View view = origins_.view(factor);
    // An instruction's rows start on a panel.
    const bool splits_panel = depth_axis == 1 && view.contiguous_axis(function_) == 0 &&
                              view.form.shared->panel_elements() > layout::TensorLayout{lanes}.band_rows();
    return !splits_panel && operand_obstacle(function_, view, depth_axis).empty();
  }

  bool fits() const {
    std::map<ValueId, int64_t> columns;
    const bool has_misfit = any_within(function_.body, [&](const Operation& product) {
      if (!is_mma(product)) return is_product(product.op) || product.op == Op::pin_layout;
      const Type& sum = function_[product.operands[0]].type;
      const Type& left = function_[product.operands[1]].type;
      const int64_t operand =
          is_readable(product.operands[1], 1) ? 0 : left.shape[1] * bit_size(left.dtype) / 32;
      int64_t& most = columns[product.operands[0]];
      most = std::max(most, layout::TensorLayout{lanes, 1, sum.shape[1] + operand}.columns(sum.shape[0]));
      return sum.shape[0] % 64 != 0 || sum.dtype == f16 || bit_size(left.dtype) < 8 ||
             !is_readable(product.operands[2], 0) ||
             sum.shape[1] % tcgen05_column_step(function_, origins_.view(product.operands[2]), false) != 0;
    });
    int64_t total = 0;
    for (const auto& [cell, count] : columns) total += count;
    return !has_misfit && total <= layout::kTensorColumns;
  }

  Lanes lanes;

 private:
  const Function& function_;
  Origins origins_;
  std::unordered_map<ValueId, ValueId> stages_;
};

}  // namespace

// It is all or nothing, since tiles from tensor memory and from mma_sync have different layouts.
void select_tcgen05(Function& function) {
  if (!function.limits().has_tcgen05() || !contains(function.body, Op::mma) ||
      !function.tensor_buffers.empty() || is_synchronized_by_author(function))
    return;
  const Selection selection(function);
  const int warps = (selection.lanes == Lanes::all ? 2 : 1) * kWarpsPerWarpgroup;
  if ((function.compute.count != 0 && function.compute.count != warps) || !selection.fits() ||
      !can_issue_ahead(function))
    return;

  function.accumulator_lanes = selection.lanes;
  function.compute.count = warps;
  rewrite(function, function.body, Op::mma, [&](Builder& builder, Operation& product) {
    if (ValueId& left = product.operands[1]; function[left].view && !selection.is_readable(left, 1))
      left = builder.value(Op::load, {function[left].type.dtype, function[left].type.shape}, {left});
    builder.append(std::move(product));
  });
}

}  // namespace smalt::passes
