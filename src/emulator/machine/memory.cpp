#include "emulator/machine/memory.h"

#include <fmt/core.h>

#include <span>

#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

/// The regions in which `generic` may lie.
std::span<const Region> candidates(Warp& warp, int lane, uint64_t generic, Space space) {
  if (is_in_window(generic, kLocalWindow) && space != Space::global) return {&warp.local_region, 1};
  if (!is_in_window(generic, kSharedWindow) || space == Space::global) return warp.launch.regions;
  const uint32_t rank = static_cast<uint32_t>(generic) >> kRankShift;
  auto& blocks = warp.block.cluster.blocks;
  if (rank >= blocks.size() || (space == Space::shared && rank != warp.block.id.rank)) {
    warp.fail(FaultKind::out_of_bounds, lane_bit(lane),
              fmt::format("uses the shared address {:#x}, which is outside its {}",
                          static_cast<uint32_t>(generic), space == Space::shared ? "block" : "cluster"));
  }
  return blocks[rank].regions;
}

[[noreturn]] void fail_outside(const Warp& warp, int lane, uint64_t generic, const Request& request,
                               std::span<const Region> regions) {
  constexpr uint64_t kNear = uint64_t{1} << 32;
  const Region* nearest = nullptr;
  uint64_t least = kNear;
  for (const Region& region : regions) {
    const uint64_t offset = generic - region.address;
    const uint64_t distance = offset < region.size ? 0 : std::min(offset - region.size, -offset);
    if (distance < least) nearest = &region;
    least = std::min(least, distance);
  }
  std::string where = fmt::format("address {:#x}, which is in no buffer or variable", generic);
  if (nearest != nullptr) {
    where =
        fmt::format("{}, which has {} bytes", nearest->describe(generic - nearest->address), nearest->size);
    if (nearest->holds(generic, request.size)) where += " and is read-only";
  }
  warp.fail(FaultKind::out_of_bounds, lane_bit(lane),
            fmt::format("{} {} bytes at {}", request.is_write ? "writes" : "reads", request.size, where));
}

}  // namespace

std::string Region::describe(int64_t offset) const {
  const std::string position =
      is_tensor_memory ? fmt::format("lane {}, column {}", offset % kTensorLanes, offset / kTensorLanes)
                       : fmt::format("byte {}", offset);
  return fmt::format("{} of {}{}", position, name, owner != nullptr ? " in " + owner->name() : "");
}

uint64_t generic_address(const Warp& warp, const Address& address, int lane) {
  const uint64_t value = warp.read(address.base, lane) + address.offset;
  const uint64_t window = window_of(address.space);
  return window == 0 ? value : window + static_cast<uint32_t>(value);
}

Place locate(Warp& warp, int lane, uint64_t generic, Space space, const Request& request) {
  const std::span<const Region> regions = candidates(warp, lane, generic, space);
  for (const Region& region : regions) {
    if (!region.holds(generic, request.size) || (request.is_write && !region.is_writable)) continue;
    if (generic % request.alignment != 0) {
      warp.fail(FaultKind::misaligned, lane_bit(lane),
                fmt::format("accesses {}, whose address is {} past a multiple of {}",
                            region.describe(generic - region.address), generic % request.alignment,
                            request.alignment));
    }
    return {&region, generic - region.address};
  }
  fail_outside(warp, lane, generic, request, regions);
}

LanePlaces::LanePlaces(Warp& warp, const Address& address, LaneMask active, const Request& request)
    : warp_(warp), space_(address.space), request_(request), left_(active) {
  const Lanes* base = &warp.registers[address.base.slot];
  const uint64_t offset = address.offset;
  if (const uint64_t window = window_of(address.space); window != 0) {
    for (int lane = 0; lane < kWarpSize; ++lane)
      addresses_[lane] = window + static_cast<uint32_t>(base[0][lane] + offset);
  } else {
    for (int lane = 0; lane < kWarpSize; ++lane)
      addresses_[lane] = (base[0][lane] | uint64_t{base[1][lane]} << 32) + offset;
  }
}

bool LanePlaces::next() {
  if (left_ == 0) return false;
  const int first = first_lane(left_);
  region = locate(warp_, first, addresses_[first], space_, request_).region;
  data_ = region->data;
  lane_stride_ = region->is_local() ? region->size : 0;

  const uint64_t start = region->address;
  const uint64_t last = region->size - request_.size;
  uint64_t overflows = 0;
  uint64_t low_bits = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    offsets[lane] = addresses_[lane] - start;
    overflows |= offsets[lane] | (last - offsets[lane]);
    low_bits |= addresses_[lane];
  }
  lanes = left_;
  // Lanes that do not fit stay for the next turn, where `locate` finds their region or their fault.
  if (static_cast<int64_t>(overflows) < 0 || (low_bits & (request_.alignment - 1)) != 0) {
    for (int lane : each_bit(left_)) {
      if (offsets[lane] > last || (addresses_[lane] & (request_.alignment - 1)) != 0)
        lanes &= ~lane_bit(lane);
    }
  }
  left_ &= ~lanes;
  return true;
}

}  // namespace smalt::emulator
