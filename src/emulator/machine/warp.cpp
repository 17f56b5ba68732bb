#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "emulator/machine/cluster.h"
#include "support/arithmetic.h"

namespace smalt::emulator {
namespace {

bool differs_by_block(const Preset& preset) {
  if (preset.kind != Preset::Kind::special) return false;
  const auto special = static_cast<Special>(preset.index);
  return special == Special::block || special == Special::cluster || special == Special::multiprocessor;
}

}  // namespace

Warp::Warp(Block& owner, uint32_t position)
    : block(owner),
      launch(owner.cluster.launch),
      code(launch.code),
      index(position),
      is_checked(launch.options.check),
      registers(code.slot_count),
      register_state(*this),
      order(launch.releases) {
  const uint64_t local_bytes = round_up(code.local_bytes, 16);
  local_memory_.resize(local_bytes * kWarpSize);
  local_region = {
      .name = "local memory", .address = kLocalWindow, .size = local_bytes, .data = local_memory_.data()};
  registers[kTrueSlot][0] = kAllLanes;
  for (const Preset& preset : code.presets) set_preset(preset);
}

void Warp::start() {
  for (const Preset& preset : code.presets) {
    if (differs_by_block(preset)) set_preset(preset);
  }
  live = lane_range(0, std::min<uint64_t>(volume(launch.shape.block) - index * kWarpSize, kWarpSize));
  paths.assign(1, {.lanes = live});
  copies.clear();
  bulk_stores.clear();
  bulk_agents = {};
  product_groups.clear();
  finished_products = 0;
  if (code.has_tcgen05) {
    tensor_transfers = {};
    tensor_operations = {};
  }
  failed_waits = pair_step = 0;
  cluster_arrivals = cluster_waits = block.cluster.barrier.generation;
  register_budget = launch.registers_per_thread;
  has_synchronized_since_budget = true;
  if (!is_checked) return;
  local_is_defined.assign(local_memory_.size(), 0);
  register_state.start();
  const uint32_t unit = block.id.rank * launch.warps_per_block + index;
  order.start(block.id, unit, code.has_cp_async ? unit + launch.warps_per_cluster : unit);
}

uint32_t Warp::special_value(Special special, int axis, int lane) const {
  const LaunchShape& shape = launch.shape;
  switch (special) {
    case Special::thread: return coordinates(index * kWarpSize + lane, shape.block)[axis];
    case Special::block_size: return shape.block[axis];
    case Special::block: return block.position[axis];
    case Special::grid_size: return shape.grid[axis];
    case Special::cluster: return block.position[axis] / shape.cluster[axis];
    case Special::cluster_count: return shape.grid[axis] / shape.cluster[axis];
    case Special::block_in_cluster: return coordinates(block.id.rank, shape.cluster)[axis];
    case Special::cluster_size: return shape.cluster[axis];
    case Special::rank: return block.id.rank;
    case Special::rank_count: return volume(shape.cluster);
    case Special::lane: return lane;
    case Special::warp: return index;
    case Special::warp_limit: return launch.card.resident_warps;
    case Special::multiprocessor:
      return (block.id.cluster * volume(shape.cluster) + block.id.rank) % launch.options.sm_count;
    case Special::multiprocessor_count: return launch.options.sm_count;
    case Special::lanes_equal: return lane_bit(lane);
    case Special::lanes_below: return lane_range(0, lane);
    case Special::lanes_to: return lane_range(0, lane + 1);
    case Special::lanes_from: return ~lane_range(0, lane);
    case Special::lanes_above: return ~lane_range(0, lane + 1);
    case Special::dynamic_shared_bytes: return shape.shared_bytes;
    case Special::total_shared_bytes: return launch.shared.used_bytes;
  }
  return 0;
}

void Warp::set_preset(const Preset& preset) {
  uint64_t value = preset.value;
  switch (preset.kind) {
    case Preset::Kind::constant: break;
    case Preset::Kind::parameter:
      value = 0;
      std::memcpy(&value, launch.parameter_region().data + preset.value, preset.index);
      break;
    case Preset::Kind::parameter_block: value += launch.parameter_region().address; break;
    case Preset::Kind::global_variable: value += launch.variable_region(preset.index).address; break;
    case Preset::Kind::shared_variable:
      value += launch.shared.offsets[preset.index] + (block.id.rank << kRankShift);
      break;
    case Preset::Kind::special:
      if (differs_by_block(preset)) {
        value = special_value(static_cast<Special>(preset.index), preset.value, 0);
        break;
      }
      for (int lane = 0; lane < kWarpSize; ++lane) {
        write(preset.target, lane, special_value(static_cast<Special>(preset.index), preset.value, lane));
      }
      return;
  }
  fill(preset.target, kAllLanes, value);
}

void Warp::fill(Register reg, LaneMask lanes, uint64_t bits) {
  if (reg.bits == 1) return set_truth(reg, lanes, (bits & 1) != 0 ? kAllLanes : 0);
  if (lanes == kAllLanes && reg.bits <= 32) return registers[reg.slot].fill(bits);
  for (int lane : each_bit(lanes)) write(reg, lane, bits);
}

Warpgroup& Warp::warpgroup() { return block.warpgroups[index / kWarpsPerWarpgroup]; }

Stamp Warp::stamp(LaneMask lanes, bool is_write) const {
  Stamp access = order.stamp(lanes);
  access.is_write = is_write;
  access.pc = pc;
  return access;
}

Stamp Warp::stamp(Agent agent, uint32_t number, bool is_write) const {
  return {.time = number,
          .lanes = agent.lanes,
          .cluster = block.id.cluster,
          .is_write = is_write,
          .unit = agent.unit,
          .pc = pc};
}

Stamp Warp::bulk_stamp(int lane, BulkAccess access) {
  Agent& agent = bulk_agents[lane][access];
  if (agent.lanes == 0) agent = block.cluster.new_agent();
  return stamp(agent, bulk_stores.last() + 1, access == kStoreWrite);
}

void Warp::require_whole(LaneMask lanes) const {
  if (lanes == kAllLanes) return;
  fail(FaultKind::illegal, lanes,
       fmt::format("runs an instruction that needs all 32 lanes of its warp, with only {}",
                   std::popcount(lanes)));
}

Fault Warp::fault(FaultKind kind, LaneMask lanes, const std::string& deed, std::string fix) const {
  return {kind, code.place(pc),
          fmt::format("thread {} of {} {}\n  in {}", index * kWarpSize + first_lane(lanes), block.name(),
                      deed, code.describe(pc)),
          std::move(fix)};
}

void Warp::fail(FaultKind kind, LaneMask lanes, const std::string& deed, std::string fix) const {
  throw fault(kind, lanes, deed, std::move(fix));
}

}  // namespace smalt::emulator
