#include <algorithm>

#include "ir/builder.h"
#include "passes/passes.h"
#include "support/target_limits.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// Drops the effects of other roles. What only they needed is then dead code.
void keep_role(Region& region, Role role) {
  std::erase_if(region, [role](const Operation& operation) {
    return info(operation.op).kind == OpKind::effect && operation.role != role;
  });
  for (Operation& operation : region) keep_role(operation.body, role);
}

Region copy_for_loader(Function& function) {
  Region copy = function.body;
  keep_role(copy, Role::loader);
  std::unordered_map<ValueId, ValueId> renamed;
  walk(copy, [&](Operation& operation) {
    if (operation.result == kNoValue) return;
    const ValueId fresh = function.add_value(function[operation.result]);
    renamed[std::exchange(operation.result, fresh)] = fresh;
  });
  replace_uses(copy, renamed);
  return copy;
}

void append_all(Builder& builder, Region region) {
  for (Operation& operation : region) builder.append(std::move(operation));
}

}  // namespace

void split_roles(Function& function) {
  function.launch.threads = function.compute_warps * kWarpSize;
  if (function.setup.empty()) return;  // No pipeline, so nothing to load.
  function.launch.threads += kWarpgroupSize;
  const bool has_cluster = function.launch.cluster_blocks() > 1;
  const bool moves_registers = function.loader_registers != 0;
  if (moves_registers) {
    function.registers_at_launch = limits_of(function.target).registers / function.launch.threads / 8 * 8;
  }

  Region loader = copy_for_loader(function);
  Region compute = std::exchange(function.body, {});
  keep_role(compute, Role::compute);
  Builder builder(function, function.body, function.setup.front().where);
  // A block must outlive its partner's last arrival on its barriers.
  const auto finish = [&] {
    if (has_cluster) builder.effect(Op::sync_cluster, {}, 1);
  };

  builder.when(equal(builder.index(Op::thread_index), 0), [&] {
    append_all(builder, std::exchange(function.setup, {}));
    if (has_cluster) builder.effect(Op::fence_barrier_init);
  });
  if (has_cluster) {
    builder.effect(Op::sync_cluster, {}, 0);
  } else {
    builder.effect(Op::sync_block);
  }

  const Scalar warp = builder.index(Op::warp_index);
  builder.when(builder.integer(function.compute_warps) <= warp, [&] {
    if (moves_registers) builder.effect(Op::give_registers, {}, function.loader_registers);
    builder.when(equal(warp, function.compute_warps), [&] {
      builder.when(builder.value(Op::elect, {boolean}), [&] { append_all(builder, std::move(loader)); });
    });
    finish();
    builder.effect(Op::exit);
  });
  if (moves_registers) builder.effect(Op::take_registers, {}, function.compute_registers);
  append_all(builder, std::move(compute));
  finish();
}

}  // namespace smalt::passes
