#include "emulator/checks/shadow.h"

#include <algorithm>
#include <thread>

#include "support/arithmetic.h"

namespace smalt::emulator {
namespace {

/// Replaces each element by `1 << factor_shift` of them, from the back so that it works in place.
template <typename T, typename Part>
void split_each(std::vector<T>& cells, uint32_t factor_shift, Part part) {
  const size_t count = cells.size();
  cells.resize(count << factor_shift);
  for (size_t cell = count; cell-- > 0;) {
    const T whole = cells[cell];
    for (size_t piece = 0; piece < size_t{1} << factor_shift; ++piece) {
      cells[(cell << factor_shift) + piece] = part(whole, piece);
    }
  }
}

}  // namespace

void ShadowPage::add_other(uint32_t cell, const Stamp& stamp) {
  if (depths.empty()) depths.resize(cell_count());
  // At the limit, the newest entry gives way: forgetting an access can hide a race but not invent one.
  const uint32_t layer = depths[cell] == UINT8_MAX ? UINT8_MAX - 1 : depths[cell]++;
  if (others.size() <= layer * cell_count()) others.resize((layer + 1) * cell_count());
  other(cell, layer) = stamp;
}

void ShadowPage::refine(uint32_t finer_shift) {
  const auto part = [&](const Stamp& whole, size_t piece) {
    return whole.part(piece << finer_shift, 1 << finer_shift);
  };
  split_each(writes, shift - finer_shift, part);
  split_each(others, shift - finer_shift, part);
  split_each(depths, shift - finer_shift, [](uint8_t depth, size_t /*piece*/) { return depth; });
  shift = finer_shift;
}

void ShadowPage::clear() {
  shift = kShift;
  has_summary = false;
  writes.clear();
  others.clear();
  depths.clear();
  matrix_reads.clear();
}

void ShadowPage::summarize() {
  has_summary = true;
  summary.clear();
  for (const Stamp& write : writes) {
    if (write.time == 0 || write.is_garbage) return summary.clear();
    const auto alike = std::find_if(summary.rbegin(), summary.rend(), [&](const Stamp& other) {
      return other.unit == write.unit && other.in_async_proxy == write.in_async_proxy;
    });
    Stamp& latest = alike != summary.rend() ? *alike : summary.emplace_back(write);
    latest.time = std::max(latest.time, write.time);
    latest.lanes |= write.lanes;
  }
}

void ShadowPage::lock() {
  while (is_locked.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
}

Shadow::Shadow(uint64_t bytes)
    : page_count_(ceil_div(bytes, ShadowPage::kBytes)), groups_(ceil_div(page_count_, kGroupPages)) {}

Shadow::~Shadow() {
  for (const auto& group : groups_) delete group.load();
}

Shadow::Group& Shadow::add_group(uint64_t index) {
  auto fresh = std::make_unique<Group>();
  Group* existing = nullptr;
  return groups_[index].compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

void Shadow::clear() {
  for (uint64_t index = 0; index < page_count_; ++index) page(index).clear();
}

}  // namespace smalt::emulator
