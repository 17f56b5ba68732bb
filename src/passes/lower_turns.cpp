#include <algorithm>

#include "passes/analysis.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// Whether a warpgroup could, during its turn, wait for the other.
bool waits_in_turn(const Region& body) {
  bool is_in_turn = false;
  return any_within(body, [&](const Operation& operation) {
    const Op op = operation.op;
    if (op == Op::take_turn || op == Op::pass_turn) is_in_turn = op == Op::take_turn;
    return is_in_turn && (op == Op::acquire || op == Op::sync_role || op == Op::sync_named ||
                          op == Op::sync_cluster || op == Op::barrier_wait);
  });
}

}  // namespace

// Warpgroup g waits at barrier g, where the other arrives. The second starts by arriving, so the first goes
// first.
void lower_turns(Function& function) {
  if (!contains(function.body, Op::take_turn)) return;
  const bool has_turns = function.compute.count == 2 * kWarpsPerWarpgroup &&
                         contains(function.body, Op::mma_async) && !waits_in_turn(function.body);
  const auto warpgroup = [](Builder& builder) { return builder.index(Op::warp_index) >> 2; };
  const auto take = [&](Builder& builder) {
    builder.effect(Op::sync_named, {warpgroup(builder) + kFirstTurnBarrier}, 2 * kWarpgroupSize);
  };
  const auto pass = [&](Builder& builder) {
    builder.effect(Op::arrive_named, {(warpgroup(builder) ^ 1) + kFirstTurnBarrier}, 2 * kWarpgroupSize);
  };
  SourceLocation where;
  rewrite(function, function.body, Op::take_turn, [&](Builder& builder, const Operation& turn) {
    where = turn.where;
    if (has_turns) take(builder);
  });
  rewrite(function, function.body, Op::pass_turn, [&](Builder& builder, const Operation& /*turn*/) {
    if (has_turns) pass(builder);
  });
  if (!has_turns) return;

  Region body = std::exchange(function.body, {});
  Builder builder(function, function.body, where);
  builder.when(equal(warpgroup(builder), 1), [&] { pass(builder); });
  for (Operation& operation : body) builder.append(std::move(operation));
  builder.when(equal(warpgroup(builder), 0), [&] { take(builder); });  // No arrival may be left over.
}

}  // namespace smalt::passes
