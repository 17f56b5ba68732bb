#include <algorithm>

#include "codegen/emitter.h"
#include "support/target_limits.h"

namespace smalt::codegen {
namespace {

using ir::Op;

struct Spelling {
  Op op;
  std::string_view text;  ///< {0} is the operand and {1} the attribute.
};

constexpr Spelling kSpellings[] = {
    {Op::sync_warp, "bar.warp.sync -1"},
    {Op::sync_block, "bar.sync 0"},
    {Op::take_registers, "setmaxnreg.inc.sync.aligned.u32 {1}"},
    {Op::give_registers, "setmaxnreg.dec.sync.aligned.u32 {1}"},
    {Op::fence_async_proxy, "fence.proxy.async.shared::cta"},
    {Op::fence_barrier_init, "fence.mbarrier_init.release.cluster"},
    {Op::barrier_init, "mbarrier.init.shared::cta.b64 [{0}], {1}"},
    {Op::barrier_arrive, "mbarrier.arrive.shared::cta.b64 _, [{0}]"},
    // This hands back a stage whose reads wgmma.wait_group has already completed, so it has nothing to
    // release to the other block. Cluster scope would put a device-wide memory barrier in the main loop.
    {Op::barrier_arrive_remote, "mbarrier.arrive.shared::cluster.b64 _, [{0}]"},
    {Op::barrier_expect, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{0}], {1}"},
    {Op::prefetch_tensor_map, "prefetch.tensormap [{0}]"},
    {Op::tma_commit, "cp.async.bulk.commit_group"},
    {Op::tma_wait_read, "cp.async.bulk.wait_group.read {1}"},
    {Op::wgmma_fence, "wgmma.fence.sync.aligned"},
    {Op::wgmma_commit, "wgmma.commit_group.sync.aligned"},
    {Op::wgmma_wait, "wgmma.wait_group.sync.aligned {1}"},
};

void barrier_wait(Writer& out, Term barrier, Term parity) {
  const Term is_complete = out.fresh(Term::Kind::predicate);
  const int retry = out.fresh_label();
  out.place_label(retry);
  out.emit("mbarrier.try_wait.parity.shared::cta.b64 {}, [{}], {}", is_complete, barrier, parity);
  out.emit("@!{} bra $L{}", is_complete, retry);
}

}  // namespace

bool emit_synchronization(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  const Term operand = operation.operands.empty() ? Term() : emitter.scalar(operation.operands[0]);
  if (const Spelling* spelling = std::ranges::find(kSpellings, operation.op, &Spelling::op);
      spelling != std::end(kSpellings)) {
    const int64_t* number = std::get_if<int64_t>(&operation.attribute);
    out.emit(fmt::runtime(spelling->text), Term(operand), number != nullptr ? *number : 0);
    return true;
  }
  switch (operation.op) {
    case Op::barrier_wait: barrier_wait(out, operand, emitter.scalar(operation.operands[1])); break;
    case Op::sync_compute: out.emit("bar.sync 1, {}", emitter.function.compute_warps * kWarpSize); break;
    case Op::sync_cluster:
      out.emit("barrier.cluster.arrive.{}", operation.number() != 0 ? "release" : "relaxed");
      out.emit("barrier.cluster.wait");
      break;
    case Op::elect:
      emitter.define(operation.result, out.fresh(Term::Kind::predicate));
      out.emit("elect.sync _|{}, -1", emitter.scalar(operation.result));
      break;
    default: return false;
  }
  return true;
}

}  // namespace smalt::codegen
