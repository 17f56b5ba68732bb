#include "emulator/checks/tensor_map_fences.h"

#include <fmt/core.h>

#include <algorithm>

#include "emulator/checks/accessor.h"
#include "emulator/machine/cluster.h"
#include "support/tensor_map.h"

namespace smalt::emulator {
namespace {

const Stamp* find_unreleased(Warp& warp, int lane, const std::vector<Stamp>& writes) {
  for (const Stamp& write : writes) {
    if ((write.lanes & ~warp.order.known_lanes(lane, write, Link::proxied_map)) != 0) return &write;
  }
  return nullptr;
}

}  // namespace

void TensorMapFences::acquire(Warp& warp, int lane, const Place& map) {
  std::vector<Stamp> writes = recorded_accesses(map, sizeof(TensorMap), true);
  if (writes.empty() || find_unreleased(warp, lane, writes) != nullptr) return;
  Acquired& acquired = maps_[map.data()];
  if (acquired.writes != writes) acquired = {std::move(writes)};
  const Stamp fence = warp.stamp(lane_bit(lane), false);
  for (Stamp& other : acquired.fences) {
    if (other.unit != fence.unit) continue;
    if (other.time == fence.time) other.lanes |= fence.lanes;
    if ((other.lanes & fence.lanes) != 0) return;
  }
  acquired.fences.push_back(fence);
}

void TensorMapFences::check_use(Warp& warp, int lane, const Place& map) const {
  const std::vector<Stamp> writes = recorded_accesses(map, sizeof(TensorMap), true);
  if (writes.empty()) return;
  const auto is_known = [&](const Stamp& fence) {
    const LaneMask own = warp.order.is_own(fence) ? lane_bit(lane) : 0;
    return (fence.lanes & (own | warp.order.known_lanes(lane, fence, Link::executed))) != 0;
  };
  if (const auto found = maps_.find(map.data()); found != maps_.end() && found->second.writes == writes &&
                                                 std::ranges::any_of(found->second.fences, is_known)) {
    return;
  }
  const Stamp* unreleased = find_unreleased(warp, lane, writes);
  warp.fail(FaultKind::unordered, lane_bit(lane),
            fmt::format("uses the tensor map at {}, which the kernel wrote, with no proxy fence to {} it{}",
                        map.region->describe(map.offset), unreleased != nullptr ? "release" : "acquire",
                        describe_access(warp.launch, unreleased != nullptr ? *unreleased : writes.front())),
            "run fence.proxy.tensormap::generic.release after the change, and its .acquire between that and "
            "the use");
}

}  // namespace smalt::emulator
