#include "passes/analysis.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

void sweep(Region& region, const std::unordered_set<const Operation*>& needed) {
  Region kept;
  kept.reserve(region.size());
  for (Operation& operation : region) {
    if (!needed.contains(&operation)) continue;
    sweep(operation.body, needed);
    kept.push_back(std::move(operation));
  }
  region = std::move(kept);
}

}  // namespace

void remove_dead_code(Function& function) {
  // A loop that polls a barrier is a wait, though nothing uses its result.
  const auto needed = needed_by(function, [](const Operation& operation) {
    return info(operation.op).kind == OpKind::effect || operation.op == Op::barrier_test;
  });
  sweep(function.setup, needed);
  sweep(function.body, needed);

  std::vector<bool> is_used(function.values.size());
  walk(function.body, [&](const Operation& operation) {
    for (ValueId operand : operation.operands) is_used[operand] = true;
  });
  walk(function.body, [&](Operation& operation) {
    if (operation.op == Op::atomic_at && operation.result != kNoValue && !is_used[operation.result])
      operation.result = kNoValue;
  });
}

}  // namespace smalt::passes
