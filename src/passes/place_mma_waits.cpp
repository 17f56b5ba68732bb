#include <algorithm>
#include <set>

#include "ir/builder.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// Whether a step's products may still be running during the next step: there is a stage to move on to, and
/// nothing else in the loop touches their accumulators or waits for products of its own.
bool can_overlap(const Operation& pipeline) {
  std::set<ValueId> accumulators;
  for (const Operation& operation : pipeline.body) {
    if (operation.op == Op::mma) accumulators.insert(operation.operands[0]);
    if (contains(operation.body, Op::mma)) return false;
  }
  bool is_touched = false;
  walk(pipeline.body, [&](const Operation& operation) {
    is_touched |= accumulators.contains(operation.result) ||
                  (operation.op == Op::read && accumulators.contains(operation.operands[0]));
  });
  return pipeline.number() > 1 && !accumulators.empty() && !is_touched;
}

void place(Function& function, Region& region, bool overlaps) {
  Region placed;
  SourceLocation last_mma;
  const auto finish_group = [&](int pending) {
    Builder builder(function, placed, last_mma);
    builder.effect(Op::wgmma_commit);
    builder.effect(Op::wgmma_wait, {}, pending);
  };
  for (Operation& operation : region) {
    const bool is_mma = operation.op == Op::mma;
    if (!operation.body.empty())
      place(function, operation.body, operation.op == Op::pipeline && can_overlap(operation));
    if (is_mma) {
      last_mma = operation.where;
      Builder(function, placed, last_mma).effect(Op::wgmma_fence);
    }
    placed.push_back(std::move(operation));
    if (is_mma && !overlaps) finish_group(0);
  }
  if (overlaps) finish_group(1);  // lower_pipelines sees this, and waits for the last group after the loop.
  region = std::move(placed);
}

}  // namespace

void place_mma_waits(Function& function) { place(function, function.body, false); }

}  // namespace smalt::passes
