#include "emulator/machine/barriers.h"

#include <fmt/core.h>

#include <cstring>

#include "emulator/checks/accessor.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {

std::string NamedBarrier::describe() const {
  return fmt::format("barrier {}: {} of {} threads have arrived", number, arrived * kWarpSize,
                     expected != 0 ? std::to_string(expected * kWarpSize) : "the block's");
}

void NamedBarrier::clear() {
  arrived = arrived_warps = voters = votes = 0;
  waiters.clear();
  clock.clear();
}

void NamedBarrier::complete_if_due(uint32_t live_warps) {
  if (arrived == 0 || arrived < (expected != 0 ? expected : live_warps)) return;
  for (const auto& [warp, lanes, result] : waiters) {
    if (reduction == Reduction::count) warp->fill(result, lanes, votes);
    if (reduction == Reduction::all) warp->fill(result, lanes, votes == voters ? 1 : 0);
    if (reduction == Reduction::any) warp->fill(result, lanes, votes > 0 ? 1 : 0);
    if (warp->is_checked) warp->order.leave_barrier(lanes, clock);
    warp->has_synchronized_since_budget = true;
  }
  clear();
  ++generation;
}

std::string ClusterBarrier::describe() const {
  return fmt::format("the cluster's barrier: {} of {} warps have arrived", arrived, expected);
}

void ClusterBarrier::complete_if_due(Cluster& cluster) {
  if (arrived == 0 || arrived < expected) return;
  ReleaseGraph& graph = cluster.launch.releases;
  completed.join(gathering, Carry::everything, graph);
  for (const Block& block : cluster.blocks) completed.join(block.exit_clock, Carry::execution, graph);
  for (const auto& [warp, lanes] : waiters) pass(*warp, lanes);
  waiters.clear();
  arrived = 0;
  ++generation;
}

void ClusterBarrier::pass(Warp& warp, LaneMask lanes) const {
  ++warp.cluster_waits;
  warp.has_synchronized_since_budget = true;
  if (warp.is_checked) warp.order.leave_barrier(lanes, completed);
}

std::string RegisterPool::describe() const {
  return fmt::format("registers: the block's warps have given up {} that are not taken", free * kWarpSize);
}

std::string MBarrier::describe() const {
  return fmt::format("phase {} of the mbarrier at {}: {} of {} arrivals and {} bytes are outstanding", phase,
                     place.region->describe(place.offset), pending, expected, bytes);
}

Fault MBarrier::fault(FaultKind kind, uint32_t pc, const std::string& problem, std::string fix) const {
  const Code& code = place.region->owner->cluster.launch.code;
  return {kind, code.place(pc),
          fmt::format("{}\n  in {}\n  during {}", problem, code.describe(pc), describe()), std::move(fix)};
}

void MBarrier::initialize(uint32_t count) {
  is_valid = true;
  phase = observed_phases = 0;
  expected = pending = count;
  bytes = 0;
  waits_.clear();
  for (Clock& clock : gathering) clock.clear();
  for (Clock& clock : completed) clock.clear();
  ++generation;
}

void MBarrier::require_valid(uint32_t pc) const {
  if (!is_valid)
    throw fault(FaultKind::illegal, pc, "an asynchronous operation signals an mbarrier after mbarrier.inval");
}

uint64_t MBarrier::index_at(const Place& place) {
  uint64_t contents = 0;
  std::memcpy(&contents, place.data(), sizeof(contents));
  return contents - kMark;
}

void MBarrier::check_intact() const {
  Block& owner = *place.region->owner;
  if (!is_valid || index_at(place) < owner.mbarrier_count) return;
  for (const Stamp& write : recorded_accesses(place, kBytes, true)) {
    if (write.is_on_barrier) continue;
    owner.cluster.launch.bend(Bend::live_barrier_overwritten, [&] {
      return fault(FaultKind::illegal, write.pc, "a write puts the bytes of a valid mbarrier to another use",
                   "run mbarrier.inval first");
    });
  }
}

void MBarrier::note_wait(Warp& warp, LaneMask lanes) {
  Stamp wait = warp.stamp(lanes, false);
  wait.time = warp.order.pass_wait(lanes);
  std::erase_if(waits_, [&](const Stamp& other) { return other.unit == wait.unit; });
  waits_.push_back(wait);
}

void MBarrier::note_signal(const Warp& warp, LaneMask lanes) {
  if (warp.is_checked) warp.order.pass_on_waits(lanes, gathering[0].waits);
}

/// A wait can tell only the current phase from the one before, so one that comes a phase late never ends.
void MBarrier::check_waits_are_over() const {
  if (gathering[0].releases != 0 || gathering[1].releases != 0)
    return;  // Waits are not followed through memory.
  Launch& launch = place.region->owner->cluster.launch;
  for (const Stamp& wait : waits_) {
    const Agent waiter = waiter_of(wait.unit);
    if ((gathering[0].waits.reaching(waiter.unit, wait.time) & waiter.lanes) != 0) continue;
    launch.bend(Bend::wait_may_miss_phase, [&] {
      return fault(
          FaultKind::race, wait.pc,
          fmt::format("{} may miss a phase: nothing keeps the next from completing before the wait",
                      launch.name_agent(wait)),
          "have every warp that waits then arrive, here or on a barrier that holds back the next phase");
    });
  }
}

void MBarrier::add_bytes(int64_t count, uint32_t pc) {
  if (std::abs(bytes + count) > kMaxCount) {
    throw fault(FaultKind::illegal, pc,
                fmt::format("{} more bytes take an mbarrier's count past {}", count, kMaxCount));
  }
  bytes += count;
  complete_if_due();
}

void MBarrier::arrive(uint32_t count, uint32_t pc) {
  if (observed_phases < phase && place.region->owner->cluster.launch.options.check) {
    throw fault(FaultKind::race, pc,
                "an arrival falls in the next phase before any wait has seen the last one complete",
                "make the count of mbarrier.init that of a phase's arrivals, and wait for every phase");
  }
  if (count == 0 || count > pending) {
    throw fault(FaultKind::illegal, pc, fmt::format("{} arrivals come when {} are pending", count, pending));
  }
  pending -= count;
  complete_if_due();
}

void MBarrier::complete_if_due() {
  if (pending != 0 || bytes != 0) return;
  check_waits_are_over();
  waits_.clear();
  ReleaseGraph& graph = place.region->owner->cluster.launch.releases;
  completed[0].join(gathering[0], Carry::everything, graph);
  completed[1].join(gathering[1], Carry::everything, graph);
  for (Clock& clock : gathering) clock.clear();
  pending = expected;
  ++phase;
  ++generation;
}

}  // namespace smalt::emulator
