#include <algorithm>
#include <bit>

#include "passes/analysis.h"
#include "passes/passes.h"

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

Region copy_for(Function& function, Role role) {
  const auto needed = needed_by(function, [role](const Operation& operation) {
    return info(operation.op).kind == OpKind::effect && operation.role == role;
  });
  std::unordered_map<ValueId, ValueId> renamed;
  const std::function<Region(const Region&)> copy = [&](const Region& region) {
    Region copied;
    for (const Operation& original : region) {
      if (!needed.contains(&original)) continue;
      const ValueId result = original.result == kNoValue
                                 ? kNoValue
                                 : renamed[original.result] = function.add_value(function[original.result]);
      copied.push_back({original.op, original.operands, result, original.attribute, original.role,
                        original.where, copy(original.body)});
    }
    return copied;
  };
  Region copied = copy(function.body);
  replace_uses(copied, renamed);
  return copied;
}

void append_all(Builder& builder, Region region) {
  for (Operation& operation : region) builder.append(std::move(operation));
}

void add_loader(Function& function) {
  Region loader = copy_for(function, Role::loader);
  Region issuer = copy_for(function, Role::issuer);
  Region compute = std::exchange(function.body, {});
  keep_role(compute, Role::compute);
  if (function.loader_registers != 0)
    function.registers_at_launch = function.limits().registers / function.launch.threads / 8 * 8;
  if (function.loader_registers == 0) function.compute.registers = 0;

  Builder builder(function, function.body, function.setup.back().where);
  builder.control({Op::role,
                   {},
                   kNoValue,
                   Warps{function.compute.count, kWarpsPerWarpgroup, function.loader_registers},
                   Role::compute,
                   builder.where()},
                  [&] {
                    if (function.loader == Loader::one_thread)
                      return builder.one_thread(false, [&] { append_all(builder, std::move(loader)); });
                    const bool has_copies_in_flight = contains(loader, Op::cp_async);
                    append_all(builder, std::move(loader));
                    if (!has_copies_in_flight) return;
                    builder.effect(Op::cp_async_commit);
                    builder.effect(Op::cp_async_wait, {}, 0);
                  });
  if (function.accumulator_lanes) {
    const Warps warps{function.compute.count + kWarpsPerWarpgroup, kWarpsPerWarpgroup, kIssuerRegisters};
    builder.control({Op::role, {}, kNoValue, warps, Role::compute, builder.where()}, [&] {
      builder.when(
          function.is_collective ? equal(builder.index(Op::cluster_rank), 0) : builder.integer(1, boolean),
          [&] { builder.one_thread(false, [&] { append_all(builder, std::move(issuer)); }); });
    });
  }
  builder.control({Op::role, {}, kNoValue, function.compute, Role::compute, builder.where()},
                  [&] { append_all(builder, std::move(compute)); });
}

/// The author's own barrier also hands ordinary stores over to TMA and wgmma.
void fence_authors_barriers(Function& function) {
  const bool has_async_reads = any_within(function.body, [](const Operation& operation) {
    return operation.op == Op::wgmma || operation.op == Op::tma_store || operation.op == Op::tma_load ||
           operation.op == Op::tcgen05_mma || operation.op == Op::tcgen05_copy;
  });
  if (!function.has_authors_stores || !has_async_reads) return;
  rewrite(function, function.body, Op::sync_role, [](Builder& builder, Operation& sync) {
    if (sync.number() != 0) builder.effect(Op::fence_async_proxy);
    builder.append(std::move(sync));
  });
}

/// A power of two of them, from 32.
int64_t allocated_columns(const Function& function) {
  return static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(function.tensor_columns(), 32)));
}

void in_first_warp(Builder& builder, const std::function<void()>& fill) {
  builder.when(equal(builder.index(Op::warp_index), 0), fill);
}

void start_block(Builder& builder) {
  Function& function = builder.function();
  const bool has_cluster = function.launch.cluster_blocks > 1;
  const bool has_barriers = !function.setup.empty();
  builder.when(equal(builder.index(Op::thread_index), 0), [&] {
    append_all(builder, std::exchange(function.setup, {}));
    if (has_cluster && has_barriers) builder.effect(Op::fence_barrier_init);
  });
  if (has_cluster) builder.effect(Op::sync_cluster, {}, 0);
  if (function.tensor_buffers.empty()) return has_cluster ? void() : builder.effect(Op::sync_block);

  // A pair allocates together, so both blocks must have started.
  const ValueId slot = builder.index(
      Op::shared_address, function.add_shared_buffer({"tensor memory's address", builder.where(), 4, 4}));
  in_first_warp(builder, [&] { builder.effect(Op::tensor_allocate, {slot}, allocated_columns(function)); });
  builder.effect(Op::tcgen05_fence_before);
  function.is_collective ? builder.effect(Op::sync_cluster, {}, 1) : builder.effect(Op::sync_block);
  builder.effect(Op::tcgen05_fence_after);
  builder.effect(Op::tensor_locate, {slot});
}

/// A block must outlive the others' last access to its shared memory, and tensor memory its own last use.
void end_role(Builder& builder, const Warps& warps) {
  const Function& function = builder.function();
  const bool has_tensor_memory = !function.tensor_buffers.empty();
  if (function.launch.cluster_blocks > 1) {
    builder.effect(Op::sync_cluster, {}, 1);
  } else if (has_tensor_memory) {
    builder.effect(Op::sync_block);
  }
  if (!has_tensor_memory || warps.first != 0) return;
  builder.effect(Op::tcgen05_fence_after);
  in_first_warp(builder, [&] { builder.effect(Op::tensor_free, {}, allocated_columns(function)); });
}

}  // namespace

void split_roles(Function& function) {
  fence_authors_barriers(function);
  if (function.loader != Loader::none) add_loader(function);
  const SourceLocation where = function.setup.empty() ? function.where : function.setup.front().where;
  for_each_role(function, [&](Region& region, const Warps& warps) {
    Builder builder(function, region, where);
    end_role(builder, warps);
  });
  if (function.setup.empty() && function.launch.cluster_blocks == 1 && function.tensor_buffers.empty())
    return;

  Region body = std::exchange(function.body, {});
  Builder builder(function, function.body, where);
  start_block(builder);
  append_all(builder, std::move(body));
}

}  // namespace smalt::passes
