#include "emulator/machine/tensor_memory.h"

#include <fmt/core.h>

#include <algorithm>

#include "emulator/machine/cluster.h"

namespace smalt::emulator {

TensorMemory::TensorMemory(Block& owner)
    : region{.name = "tensor memory", .is_tensor_memory = true, .owner = &owner}, history(owner) {
  if (!owner.cluster.launch.code.has_tcgen05) return;
  cells.resize(kTensorLanes * kTensorColumns);
  defined.resize(kTensorColumns);
}

std::string TensorMemory::describe() const {
  return fmt::format("tensor memory: the block holds {} of its {} columns", held_.count(), kTensorColumns);
}

std::string TensorMemory::PairSteps::describe() const {
  return "the other block of its pair to allocate, free or give up tensor memory with it";
}

void TensorMemory::start() {
  if (!cells.empty()) history.forget({.width = kTensorColumns});
  allocations_.clear();
  held_.reset();
  last_width_ = kTensorColumns;
  may_allocate = true;
  pair_steps.generation = 0;
}

std::optional<uint32_t> TensorMemory::allocate(const Warp& warp, uint32_t width) {
  constexpr uint32_t kLeastWidth = 32;
  if (width < kLeastWidth || width > kTensorColumns || !std::has_single_bit(width)) {
    warp.fail(FaultKind::illegal, kAllLanes, fmt::format("allocates {} columns of tensor memory", width),
              fmt::format("use a power of two from {} to {}", kLeastWidth, kTensorColumns));
  }
  if (!may_allocate)
    warp.fail(FaultKind::illegal, kAllLanes, "allocates tensor memory after its block gave up the permit");
  if (width > last_width_) {
    warp.fail(FaultKind::illegal, kAllLanes,
              fmt::format("allocates {} columns of tensor memory after only {}", width, last_width_),
              "make the largest allocation first");
  }
  // Where two blocks fit on a multiprocessor, the other may hold the first columns.
  const Launch& launch = warp.launch;
  const bool goes_down =
      warp.block.id.cluster % 2 == 1 && 2 * launch.shared.used_bytes < launch.card.shared_bytes;
  for (uint32_t offset = 0; offset < kTensorColumns; offset += width) {
    const TensorArea area{.column = goes_down ? kTensorColumns - width - offset : offset, .width = width};
    if ((held_ & area.columns()).any()) continue;
    held_ |= area.columns();
    last_width_ = width;
    allocations_.push_back({area, warp.pc});
    history.forget(area);
    std::fill_n(defined.begin() + area.column, width, TensorLanes{});
    return area.column;
  }
  return std::nullopt;
}

void TensorMemory::deallocate(const Warp& warp, uint32_t address, uint32_t width) {
  const auto found =
      std::find_if(allocations_.begin(), allocations_.end(), [&](const Allocation& allocation) {
        return allocation.area.column == address && allocation.area.width == width;
      });
  if (found == allocations_.end()) {
    warp.fail(FaultKind::illegal, kAllLanes,
              fmt::format("frees {} columns of tensor memory at {:#x}, which is no allocation of its block",
                          width, address),
              "pass the address that tcgen05.alloc gave, and the same number of columns");
  }
  held_ &= ~found->area.columns();
  allocations_.erase(found);
  ++generation;
}

void TensorMemory::check_exit() const {
  if (allocations_.empty()) return;
  const Code& code = region.owner->cluster.launch.code;
  const auto& [area, pc] = allocations_.front();
  throw Fault(FaultKind::illegal, code.place(pc),
              fmt::format("{} exits and leaks {} columns of tensor memory\n  from {}", region.owner->name(),
                          area.width, code.describe(pc)),
              "run tcgen05.dealloc before the block exits");
}

void TensorMemory::visit(Warp& warp, const TensorArea& area, const TensorAccess& access) {
  // Columns that another warp freed too early are better reported as a race.
  const bool exists = uint64_t{area.column} + area.width <= kTensorColumns;
  if (exists && warp.is_checked) history.visit(warp, area, access);
  if (exists && (area.columns() & ~held_).none()) return;
  std::string held;
  for (const Allocation& allocation : allocations_) {
    held += fmt::format("{}{} to {}", held.empty() ? "" : " and ", allocation.area.column,
                        allocation.area.column + allocation.area.width - 1);
  }
  warp.fail(FaultKind::out_of_bounds, access.issue.lanes,
            fmt::format("{} columns {} to {} of tensor memory in {}, which holds {}",
                        access.is_write() ? "writes" : "reads", area.column, area.column + area.width - 1,
                        region.owner->name(), held.empty() ? "none" : held));
}

TensorLanes TensorMemory::undefined_lanes(const TensorArea& area) const {
  TensorLanes lanes{};
  const TensorLanes wanted = lanes_of_strips(area.strips);
  for (uint32_t column = area.column; column < area.column + area.width; ++column) {
    for (uint32_t quarter = 0; quarter < kQuarters; ++quarter)
      lanes[quarter] |= wanted[quarter] & ~defined[column][quarter];
  }
  return lanes;
}

}  // namespace smalt::emulator
