#include "emulator/machine/block.h"

#include <fmt/core.h>

#include <algorithm>

#include "emulator/checks/reports.h"
#include "emulator/machine/cluster.h"
#include "support/arithmetic.h"

namespace smalt::emulator {

Block::Block(Cluster& owner, uint32_t rank)
    : cluster(owner),
      id{0, rank},
      shared_memory(owner.launch.shared.end),
      shadow(shared_memory.size()),
      tensor_memory(*this),
      warpgroups(ceil_div(owner.launch.warps_per_block, kWarpsPerWarpgroup)) {
  const Launch& launch = owner.launch;
  for (size_t index = 0; index < launch.code.shared_variables.size(); ++index) {
    const Variable& variable = launch.code.shared_variables[index];
    const uint64_t offset = launch.shared.offsets[index];
    regions.push_back({.name = fmt::format("shared '{}'", variable.name),
                       .address = kSharedWindow + (rank << kRankShift) + offset,
                       .size = variable.is_dynamic ? launch.shape.shared_bytes : variable.size,
                       .data = shared_memory.data() + offset,
                       .is_initialized = false,
                       .shadow = launch.options.check ? &shadow : nullptr,
                       .shadow_offset = offset,
                       .owner = this});
  }
  for (uint32_t index = 0; index < launch.warps_per_block; ++index) warps.emplace_back(*this, index);
  for (uint32_t number = 0; number < named_barriers.size(); ++number) named_barriers[number].number = number;
}

void Block::start(uint32_t cluster_index) {
  id.cluster = cluster_index;
  position = cluster.launch.position_of(id);
  if (cluster.launch.options.check) shadow.clear();
  for (Warp& warp : warps) warp.start();
  for (Warpgroup& warpgroup : warpgroups) warpgroup.start();
  for (NamedBarrier& barrier : named_barriers) barrier.clear();
  live_warps = warps.size();
  mbarrier_count = 0;
  register_pool.free = 0;
  has_seen_failed_cancel = false;
  tensor_memory.start();
  exit_clock.clear();
  tensor_maps.clear();
  outstanding_.clear();
}

std::string Block::name() const { return cluster.launch.name_block(id); }

const Region& Block::region_near(uint64_t offset) const {
  const Region* nearest = &regions.front();
  for (const Region& region : regions) {
    if (offset - region.shadow_offset < offset - nearest->shadow_offset) nearest = &region;
  }
  return *nearest;
}

void Block::must_outlive(const Stamp& access) {
  const auto same = std::find_if(outstanding_.begin(), outstanding_.end(), [&](const Outstanding& other) {
    return other.access.unit == access.unit && other.access.lanes == access.lanes;
  });
  (same != outstanding_.end() ? *same : outstanding_.emplace_back()) = {access};
}

void Block::leave_pending(Agent reader, uint32_t last) {
  for (auto& [access, is_left_pending] : outstanding_)
    is_left_pending |= access.unit == reader.unit && access.lanes == reader.lanes && access.time <= last;
}

void Block::note_exit(Warp& warp) {
  warp.warpgroup().leave(warp);
  --live_warps;
  for (NamedBarrier& barrier : named_barriers) {
    if (barrier.expected == 0 && (barrier.arrived_warps >> warp.index & 1) != 0) --barrier.arrived;
    barrier.complete_if_due(live_warps);
  }
  ClusterBarrier& barrier = cluster.barrier;
  --barrier.expected;
  if (warp.cluster_arrivals > barrier.generation) --barrier.arrived;
  barrier.complete_if_due(cluster);
  if (live_warps > 0) return;
  --cluster.live_blocks;
  tensor_memory.check_exit();
  for (uint32_t index = 0; index < mbarrier_count; ++index) mbarriers[index].check_intact();
  for (const Outstanding& use : outstanding_) {
    const Stamp& access = use.access;
    if ((access.lanes & ~exit_clock.executed.reaching(access.unit, access.time)) == 0) continue;
    if (!use.is_left_pending && !cluster.launch.code.instructions[access.pc].is_commit)
      throw early_exit_fault(*this, access);
    cluster.launch.bend(use.is_left_pending ? Bend::store_left_pending : Bend::unawaited_commit,
                        [&] { return early_exit_fault(*this, access); });
  }
}

}  // namespace smalt::emulator
