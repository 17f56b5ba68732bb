#include <fmt/core.h>

#include <bit>
#include <utility>

#include "emulator/decode/builder.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

struct BarrierOperands {
  bool waits = true;
  bool is_aligned = false;
  NamedBarrier::Reduction reduction = NamedBarrier::Reduction::none;
  Register result;
  Register number;
  Register count;
  Register vote;
};

/// The manual lets warps meet at different instructions only when they give a count, or none is `.aligned`.
void check_same_instruction(Warp& warp, LaneMask lanes, const NamedBarrier& barrier) {
  // The inlined copies of a function's instruction share its line.
  if (warp.code.instructions[barrier.pc].line == warp.instruction().line) return;
  warp.launch.bend(Bend::aligned_barrier_apart, [&] {
    return warp.fault(
        FaultKind::illegal, lanes,
        "parts from the other warps of its block at an aligned barrier; they run " +
            warp.code.describe(barrier.pc),
        "make the condition around it the same for the whole block, or use barrier.sync on both sides");
  });
}

void arrive_at_barrier(Warp& warp, LaneMask lanes, const BarrierOperands& operands) {
  LaneMask here = lanes;
  for (const Path& path : warp.paths) here &= ~path.lanes;
  const uint32_t number = warp.read32(operands.number, first_lane(here));
  const uint32_t count = warp.read32(operands.count, first_lane(here));
  Block& block = warp.block;
  if (number >= block.named_barriers.size() || count % kWarpSize != 0 || (count == 0 && !operands.waits)) {
    warp.fail(FaultKind::illegal, lanes, fmt::format("names barrier {} for {} threads", number, count),
              "use a barrier from 0 to 15 and a multiple of 32 threads");
  }
  NamedBarrier& barrier = block.named_barriers[number];
  if ((barrier.arrived_warps >> warp.index & 1) != 0) {
    warp.fail(FaultKind::illegal, lanes,
              "arrives a second time before the completion of " + barrier.describe());
  }
  const auto warps_of = [&](uint32_t expected) { return expected != 0 ? expected : block.warps.size(); };
  if (barrier.arrived > 0 && (warps_of(count / kWarpSize) != warps_of(barrier.expected) ||
                              operands.reduction != barrier.reduction)) {
    warp.fail(FaultKind::illegal, lanes,
              "disagrees in its count or reduction with the others at " + barrier.describe());
  }
  if (barrier.arrived > 0 && barrier.pc != warp.pc && count == 0 && barrier.expected == 0 &&
      (operands.is_aligned || barrier.is_aligned) && warp.is_checked) {
    check_same_instruction(warp, lanes, barrier);
  }
  barrier.pc = warp.pc;
  barrier.is_aligned = operands.is_aligned;
  barrier.expected = count / kWarpSize;
  barrier.reduction = operands.reduction;
  barrier.voters += std::popcount(lanes);
  barrier.votes += std::popcount(lanes & warp.truth(operands.vote));
  barrier.arrived_warps |= 1U << warp.index;
  ++barrier.arrived;
  if (warp.is_checked) warp.order.release(lanes, barrier.clock, Carry::everything);
  if (operands.waits) {
    barrier.waiters.push_back({&warp, lanes, operands.result});
    warp.suspend(lanes, barrier, Resume::next);
  }
  barrier.complete_if_due(block.live_warps);
}

void decode_barrier(Decoder& decoder) {
  decoder.take("cta");
  const bool is_aligned = decoder.take("aligned") || decoder.opcode().starts_with("bar.");
  const int kind = decoder.require_one_of({"sync", "arrive", "red"});
  const bool reduces = kind == 2;
  const Type& word = type_named("u32");
  BarrierOperands operands{.waits = kind != 1, .is_aligned = is_aligned};
  if (reduces) {
    operands.reduction = static_cast<NamedBarrier::Reduction>(decoder.require_one_of({"popc", "and", "or"}));
    operands.result = decoder.result(decoder.take_type("u32 pred"));
  }
  operands.number = decoder.demand(word);
  operands.count =
      decoder.operands_left() > (reduces ? 1 : 0) ? decoder.demand(word) : decoder.constant(0, 32);
  if (reduces) operands.vote = decoder.demand(type_named("pred"));
  Instruction& instruction = decoder.instruction();
  instruction.gather = Gather::warp;
  instruction.synchronizes = true;
  instruction.meets_anywhere = !is_aligned && !reduces;
  decoder.perform([operands](Warp& warp, LaneMask lanes) { arrive_at_barrier(warp, lanes, operands); });
}

void prepare_cluster_barrier(Decoder& decoder) {
  decoder.require_architecture(90);
  decoder.instruction().meets_anywhere = !decoder.take("aligned");
  decoder.instruction().gather = Gather::warp;
  decoder.instruction().synchronizes = true;
}

void decode_cluster_arrive(Decoder& decoder) {
  prepare_cluster_barrier(decoder);
  const bool releases = decoder.take_one_of({"release", "relaxed"}) != 1;
  decoder.perform([releases](Warp& warp, LaneMask lanes) {
    ClusterBarrier& barrier = warp.block.cluster.barrier;
    if (warp.cluster_arrivals != warp.cluster_waits) {
      warp.fail(FaultKind::illegal, lanes,
                "arrives at the cluster's barrier again, with no barrier.cluster.wait between");
    }
    if (warp.is_checked && releases) warp.order.release(lanes, barrier.gathering, Carry::everything);
    if (warp.is_checked && !releases) warp.order.release_relaxed(lanes, barrier.gathering, Scope::cluster);
    ++warp.cluster_arrivals;
    ++barrier.arrived;
    barrier.complete_if_due(warp.block.cluster);
  });
}

void decode_cluster_wait(Decoder& decoder) {
  prepare_cluster_barrier(decoder);
  decoder.take("acquire");
  decoder.perform([](Warp& warp, LaneMask lanes) {
    ClusterBarrier& barrier = warp.block.cluster.barrier;
    if (barrier.generation != warp.cluster_waits) return barrier.pass(warp, lanes);
    barrier.waiters.emplace_back(&warp, lanes);
    warp.suspend(lanes, barrier, Resume::next);
  });
}

/// Fences only matter to the checks: the emulator's memory is sequentially consistent.
void perform_fence(Decoder& decoder, std::function<void(WarpOrder&, LaneMask)> fence) {
  decoder.perform([fence = std::move(fence)](Warp& warp, LaneMask lanes) {
    if (warp.is_checked) fence(warp.order, lanes);
  });
}

void decode_fence(Decoder& decoder) {
  decoder.take_starting("sync_restrict::");
  const Ordering ordering = decoder.take_ordering({.acquires = true, .releases = true});
  if (ordering.scope == Scope::none) decoder.unsupported("expected a scope");
  decoder.builder().code().has_releases |= ordering.releases;
  perform_fence(decoder, [ordering](WarpOrder& order, LaneMask lanes) {
    order.fence(lanes, ordering.scope, ordering.acquires, ordering.releases);
  });
}

void decode_async_proxy_fence(Decoder& decoder) {
  decoder.require_architecture(90);
  const bool is_restricted = !decoder.take_starting("sync_restrict::").empty();
  if (is_restricted) decoder.take_ordering({});
  const Space space = is_restricted ? Space::shared : decoder.take_space();
  decoder.perform([space](Warp& warp, LaneMask lanes) {
    if (!warp.is_checked) return;
    if (window_of(space) == 0) warp.order.fence_proxy(lanes, kAsyncGlobal);
    if (space == Space::global) return;
    warp.order.fence_proxy(lanes, kAsyncShared);
    if (warp.code.has_try_cancel) warp.order.fence_reads(lanes);
  });
}

void change_budget(Warp& warp, LaneMask lanes, int budget, bool grows) {
  if (warp.launch.registers_per_thread == 0)
    return warp.warpgroup().join(warp, lanes);  // The assembler ignores it.
  const int growth = budget - warp.register_budget;
  if (grows ? growth < 0 : growth > 0) {
    warp.fail(FaultKind::illegal, lanes,
              fmt::format("{} its budget from {} registers to {}", grows ? "raises" : "lowers",
                          warp.register_budget, budget));
  }
  RegisterPool& pool = warp.block.register_pool;
  if (growth > pool.free) return warp.suspend(lanes, pool, Resume::retry);
  warp.warpgroup().join(warp, lanes);
  if (!std::exchange(warp.has_synchronized_since_budget, false) && warp.is_checked) {
    warp.launch.bend(Bend::budget_changed_twice, [&] {
      return warp.fault(FaultKind::illegal, lanes,
                        "changes its register budget again with no barrier since the last time",
                        "synchronise the warpgroup between the two");
    });
  }
  pool.free -= growth;
  ++pool.generation;
  warp.register_budget = budget;
}

void decode_setmaxnreg(Decoder& decoder) {
  decoder.require_architecture(90);
  const bool grows = decoder.require_one_of({"dec", "inc"}) == 1;
  const uint64_t budget = decoder.immediate();
  decoder.instruction().demands = {decoder.constant(budget, 32)};
  decoder.builder().code().has_setmaxnreg = true;
  decoder.instruction().gather = Gather::warp;
  decoder.perform([=](Warp& warp, LaneMask lanes) {
    if (budget < 24 || budget > 256 || budget % 8 != 0) {
      warp.fail(FaultKind::illegal, lanes, fmt::format("asks for {} registers", budget),
                "use a multiple of 8 from 24 to 256");
    }
    change_budget(warp, lanes, budget, grows);
  });
}

}  // namespace

void add_barriers_and_fences(InstructionSet& set) {
  set.add("bar", decode_barrier);
  set.add("barrier", decode_barrier);
  set.add("barrier.cluster.arrive", decode_cluster_arrive);
  set.add("barrier.cluster.wait", decode_cluster_wait);
  set.add("fence", decode_fence);
  set.add("membar", decode_fence);
  set.add("fence.proxy.async", decode_async_proxy_fence);
  set.add("fence.proxy.async::generic", decode_async_proxy_fence);
  set.add("fence.proxy.alias", [](Decoder& decoder) { perform_fence(decoder, [](WarpOrder&, LaneMask) {}); });
  set.add("fence.mbarrier_init.release.cluster",
          [](Decoder& decoder) { perform_fence(decoder, &WarpOrder::fence_barrier_init); });
  set.add("setmaxnreg.sync.aligned.u32", decode_setmaxnreg);
}

}  // namespace smalt::emulator
