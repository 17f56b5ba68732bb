#include <smalt/hardware.h>

#include "lang/operands.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Trace;

constexpr int kMostPerPhase = (1 << 20) - 1;

void on_barrier(Op op, const Barrier& barrier, SourceLocation where, ir::Attribute attribute = {}) {
  Trace& trace = Trace::at(where);
  const ir::ValueId address = trace.use(barrier.address());
  trace.builder().effect(op, {address}, std::move(attribute));
}

std::vector<ir::ValueId> with_parity(Trace& trace, const Barrier& barrier, const Operand& parity) {
  const ir::ValueId phase = lang::index_of(trace, parity, "a parity");
  const ir::ValueId address = trace.use(barrier.address());
  ir::Builder builder = trace.builder();
  return {address, builder.expr(phase) & 1};
}

void named(Op op, int number, int warps, SourceLocation where) {
  Trace& trace = Trace::at(where);
  trace.check_all_threads("a named barrier");
  ir::Builder builder = trace.builder();
  builder.effect(
      op,
      {builder.integer(ir::kFirstAuthorsBarrier +
                       lang::in_range(trace, number, 0, ir::kFirstTurnBarrier - ir::kFirstAuthorsBarrier - 1,
                                      "a named barrier's number"))},
      lang::in_range(trace, warps, 1, kWarpSize, "a named barrier's count of warps") * kWarpSize);
}

void require_clusters(const Trace& trace, std::string_view what) {
  lang::require_feature(trace, &TargetLimits::has_tma, what, "communicate through a tensor, with semaphores");
}

}  // namespace

void sync_threads(SourceLocation where) {
  Trace& trace = Trace::at(where);
  trace.check_all_threads("sync_threads()");
  trace.builder().effect(Op::sync_role, {}, 1);
}

void sync_cluster(SourceLocation where) {
  Trace& trace = Trace::at(where);
  require_clusters(trace, "sync_cluster()");
  trace.check_all_threads("sync_cluster()");
  trace.builder().effect(Op::sync_cluster, {}, 1);
}

void sync_named(int number, int warps, SourceLocation where) { named(Op::sync_named, number, warps, where); }
void arrive_named(int number, int warps, SourceLocation where) {
  named(Op::arrive_named, number, warps, where);
}

void fence_async_proxy(SourceLocation where) {
  Trace& trace = Trace::at(where);
  if (trace.function().limits().has_tma())
    trace.builder().effect(Op::fence_async_proxy);  // Others have no such proxy.
}

Barriers::Barriers(int count, int arrivals, SourceLocation where) : count_(count) {
  constexpr int kMostBarriers = 1024;
  Trace& trace = Trace::at(where);
  lang::in_range(trace, count, 1, kMostBarriers, "the number of barriers");
  lang::in_range(trace, arrivals, 1, kMostPerPhase, "a barrier's count of arrivals");
  ir::Function& function = trace.function();
  const int buffer = function.add_shared_buffer(
      {"the barriers", trace.where(), count * ir::kBarrierBytes, ir::kBarrierBytes});
  ir::Builder setup(function, function.setup, trace.where());
  const ir::Expr first = setup.index(Op::shared_address, buffer);
  for (int index = 0; index < count; ++index)
    setup.effect(Op::barrier_init, {first + index * ir::kBarrierBytes}, arrivals);
  first_ = trace.wrap(trace.builder().index(Op::shared_address, buffer));
}

Barrier Barriers::operator[](Operand index) const {
  Trace& trace = Trace::at(index.where());
  const ir::ValueId position = lang::index_of(trace, index, "a barrier's index");
  lang::in_range(trace, trace.function()[position].constant.value_or(0), 0, count_ - 1,
                 "the barrier's index");
  const ir::ValueId first = trace.use(first_);
  ir::Builder builder = trace.builder();
  return Barrier(trace.wrap(builder.expr(first) + builder.expr(position) * ir::kBarrierBytes));
}

void Barrier::arrive(SourceLocation where) const { on_barrier(Op::barrier_arrive, *this, where); }
void Barrier::arrive_after_cp_async(SourceLocation where) const {
  on_barrier(Op::cp_async_arrive, *this, where);
}

void Barrier::arrive_expecting(int64_t bytes, SourceLocation where) const {
  const Trace& trace = Trace::at(where);
  lang::require_feature(trace, &TargetLimits::has_tma, "a barrier that counts bytes",
                        "use cp_async() and arrive_after_cp_async()");
  on_barrier(Op::barrier_expect, *this, where,
             lang::in_range(trace, bytes, 0, kMostPerPhase, "the count of bytes"));
}

void Barrier::arrive_in(Operand cluster_rank, Handover handover) const {
  Trace& trace = Trace::at(cluster_rank.where());
  require_clusters(trace, "another block's barrier");
  std::vector<ir::ValueId> operands{trace.use(address_),
                                    lang::index_of(trace, cluster_rank, "a cluster rank")};
  ir::Builder builder = trace.builder();
  builder.effect(Op::barrier_arrive_remote, {builder.value(Op::map_shared, {}, std::move(operands))},
                 handover == Handover::stores ? 1 : 0);
}

void Barrier::wait(Operand parity, Handover from_other_blocks) const {
  Trace& trace = Trace::at(parity.where());
  if (from_other_blocks == Handover::stores) require_clusters(trace, "a handover between blocks");
  std::vector<ir::ValueId> operands = with_parity(trace, *this, parity);
  trace.builder().effect(Op::barrier_wait, std::move(operands),
                         from_other_blocks == Handover::stores ? 1 : 0);
}

Value Barrier::test(Operand parity) const {
  Trace& trace = Trace::at(parity.where());
  std::vector<ir::ValueId> operands = with_parity(trace, *this, parity);
  return trace.wrap(trace.builder().value(Op::barrier_test, {boolean}, std::move(operands)));
}

}  // namespace smalt
