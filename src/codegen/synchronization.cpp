#include <algorithm>

#include "codegen/emitter.h"

namespace smalt::codegen {
namespace {

using ir::Op;

struct Spelling {
  Op op;
  std::string_view text;  ///< {0} is the operand and {1} the attribute.
  int version = 0;
  std::string_view if_flagged;  ///< Another form, for when the attribute is not 0.
};

constexpr Spelling kSpellings[] = {
    {Op::sync_warp, "bar.warp.sync -1"},
    {Op::sync_block, "barrier.sync 0"},  // Not the aligned form, since each role may have its own.
    {Op::sync_named, "bar.sync {0}, {1}"},
    {Op::arrive_named, "bar.arrive {0}, {1}"},
    {Op::fence_async_proxy, "fence.proxy.async.shared::cta"},
    {Op::fence_barrier_init, "fence.mbarrier_init.release.cluster"},
    {Op::barrier_init, "mbarrier.init.shared.b64 [{0}], {1}"},
    {Op::barrier_arrive, "mbarrier.arrive.shared.b64 _, [{0}]", 71},
    // Handing back a stage whose reads wgmma.wait_group has already completed has nothing to release to the
    // other block. Cluster scope would put a device-wide memory barrier in the main loop.
    {Op::barrier_arrive_remote, "mbarrier.arrive.shared::cluster.b64 _, [{0}]", 0,
     "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [{0}]"},
    {Op::barrier_expect, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{0}], {1}"},
    {Op::cp_async_arrive, "cp.async.mbarrier.arrive.noinc.shared.b64 [{0}]", 0,
     "cp.async.mbarrier.arrive.shared.b64 [{0}]"},
    {Op::cp_async_commit, "cp.async.commit_group"},
    {Op::cp_async_wait, "cp.async.wait_group {1}"},
    {Op::prefetch_tensor_map, "prefetch.tensormap [{0}]"},
    {Op::acquire_tensor_map, "fence.proxy.tensormap::generic.acquire.gpu [{0}], 128", 83},
    {Op::tma_commit, "cp.async.bulk.commit_group"},
    {Op::tma_wait_read, "cp.async.bulk.wait_group.read {1}"},
    {Op::tma_wait, "cp.async.bulk.wait_group {1}"},
    {Op::wgmma_fence, "wgmma.fence.sync.aligned"},
    {Op::wgmma_commit, "wgmma.commit_group.sync.aligned"},
    {Op::wgmma_wait, "wgmma.wait_group.sync.aligned {1}"},
    {Op::tensor_wait_stores, "tcgen05.wait::st.sync.aligned"},
    {Op::tcgen05_fence_before, "tcgen05.fence::before_thread_sync"},
    {Op::tcgen05_fence_after, "tcgen05.fence::after_thread_sync"},
    {Op::wait_for_prior_kernel, "griddepcontrol.wait"},
    {Op::launch_next_kernel, "griddepcontrol.launch_dependents"},
};

Term poll(Emitter& emitter, const ir::Operation& operation, bool may_suspend) {
  Writer& out = emitter.out;
  const Term is_complete = out.fresh(Term::Kind::predicate);
  out.require_version(71);
  out.emit("mbarrier.{}_wait.parity{}.shared.b64 {}, [{}], {}", may_suspend ? "try" : "test",
           std::array{"", ".acquire.cluster", ".relaxed.cluster"}.at(operation.number()), is_complete,
           emitter.scalar(operation.operands[0]), emitter.scalar(operation.operands[1]));
  return is_complete;
}

void barrier_wait(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  const bool may_suspend = emitter.function.limits().has_tma();
  const int retry = out.fresh_label();
  out.place_label(retry);
  const Term is_complete = poll(emitter, operation, may_suspend);
  if (!may_suspend)
    out.emit("@!{} nanosleep.u32 20", is_complete);  // Leaves the issue slots to the warps at work.
  out.emit("@!{} bra $L{}", is_complete, retry);
}

}  // namespace

bool emit_synchronization(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  if (operation.op == Op::barrier_arrive_remote && operation.number() == ir::kRelaxedInCluster) {
    out.emit("mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [{}]",
             emitter.scalar(operation.operands[0]));
    return true;
  }
  if (const Spelling* spelling = std::ranges::find(kSpellings, operation.op, &Spelling::op);
      spelling != std::end(kSpellings)) {
    out.require_version(spelling->version);
    out.emit(fmt::runtime(operation.number() != 0 && !spelling->if_flagged.empty() ? spelling->if_flagged
                                                                                   : spelling->text),
             operation.operands.empty() ? Term() : emitter.scalar(operation.operands[0]), operation.number());
    return true;
  }
  switch (operation.op) {
    case Op::barrier_wait: barrier_wait(emitter, operation); break;
    case Op::barrier_test: emitter.define(operation.result, poll(emitter, operation, false)); break;
    case Op::sync_role: emitter.sync_role(); break;
    case Op::sync_cluster:
      out.emit("barrier.cluster.arrive.{}", operation.number() != 0 ? "release" : "relaxed");
      out.emit("barrier.cluster.wait");
      break;
    default: return false;
  }
  return true;
}

}  // namespace smalt::codegen
