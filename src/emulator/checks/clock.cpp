#include "emulator/checks/clock.h"

#include <algorithm>

#include "emulator/checks/release_graph.h"
#include "emulator/numeric/warp_kernels.h"

namespace smalt::emulator {

void Times::join_units(const Times& other) {
  const size_t units = std::min(floors_.size(), other.floors_.size());
  for (size_t unit = 0; unit < units; ++unit) floors_[unit] = std::max(floors_[unit], other.floors_[unit]);
  raise_to(times_.data(), other.times_.data(), units * kWarpSize);
  if (units == other.floors_.size()) return;
  floors_.insert(floors_.end(), other.floors_.begin() + units, other.floors_.end());
  times_.insert(times_.end(), other.times_.begin() + units * kWarpSize, other.times_.end());
}

void Times::raise(Agent agent, uint32_t time) {
  if (floors_.size() <= agent.unit) {
    floors_.resize(agent.unit + 1);
    times_.resize(floors_.size() * kWarpSize);
  }
  uint32_t* unit = &times_[agent.unit * kWarpSize];
  if (agent.lanes == kAllLanes) {
    floors_[agent.unit] = std::max(floors_[agent.unit], time);
    for (int lane = 0; lane < kWarpSize; ++lane) unit[lane] = std::max(unit[lane], time);
  } else {
    for (int lane : each_bit(agent.lanes)) unit[lane] = std::max(unit[lane], time);
  }
}

LaneMask Times::reaching(uint32_t unit, uint32_t time) const {
  return unit * kWarpSize < times_.size() ? lanes_reaching(&times_[unit * kWarpSize], time) : 0;
}

void Clock::join(const Clock& other, Carry carry, ReleaseGraph& graph) {
  executed.join(other.executed);
  tensor_fenced.join(other.tensor_fenced);
  proxied_reads.join(other.proxied_reads);
  waits.join(other.waits);
  started_blocks |= other.started_blocks;
  if (carry == Carry::execution) return;
  visible.join(other.visible);
  for (size_t proxy = 0; proxy < kProxyCount; ++proxy) proxied[proxy].join(other.proxied[proxy]);
  barrier_inits.join(other.barrier_inits);
  if (other.releases == 0) return;
  releases = graph.unite(releases, other.releases);
  for (size_t proxy = 0; proxy < kProxyCount; ++proxy)
    proxied_releases[proxy] = graph.unite(proxied_releases[proxy], other.proxied_releases[proxy]);
}

void Clock::clear() {
  for (Times* times : {&executed, &visible, &proxied_reads, &barrier_inits, &tensor_fenced, &waits})
    times->clear();
  for (Times& times : proxied) times.clear();
  started_blocks = 0;
  releases = 0;
  proxied_releases = {};
}

}  // namespace smalt::emulator
