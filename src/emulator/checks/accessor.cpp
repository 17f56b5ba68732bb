#include "emulator/checks/accessor.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <tuple>

#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

/// A write that everything later comes after.
constexpr Stamp kSettled{.time = 1};

/// Of the accesses that other clusters made to one cell, this many are kept.
constexpr uint32_t kForeignDepth = 8;

/// Whether whatever conflicts with `weaker` conflicts with `stronger` too, were they by the same thread.
bool stands_for(const Stamp& stronger, const Stamp& weaker) {
  return (!stronger.is_strong || weaker.is_strong) && (stronger.is_write || !weaker.is_write);
}

/// Calls `visit(page, position, size)` for the part of a range in each page, with the page locked if other
/// host threads can reach it.
template <typename Visit>
void for_each_page(const Region& region, uint64_t position, uint64_t size, Visit visit) {
  for (const uint64_t end = position + size; position < end;) {
    const uint32_t length = std::min(end - position, ShadowPage::kBytes - position % ShadowPage::kBytes);
    ShadowPage& page = region.shadow->page(position / ShadowPage::kBytes);
    std::unique_lock lock(page, std::defer_lock);
    if (region.owner == nullptr) lock.lock();
    visit(page, position, length);
    position += length;
  }
}

/// Makes the cells small enough that the range is made of whole ones.
void fit_cells(ShadowPage& page, uint64_t position, uint32_t size) {
  const uint32_t shift = std::countr_zero(position | size);
  if (shift < page.shift) page.refine(shift);
}

uint32_t cell_at(const ShadowPage& page, uint64_t position) {
  return position % ShadowPage::kBytes >> page.shift;
}

bool holds_value(const ShadowPage& page, uint32_t cell) {
  return !page.writes.empty() && page.writes[cell].time != 0 && !page.writes[cell].is_garbage;
}

}  // namespace

Accessor::Accessor(Warp& warp, const Region& region, const Stamp& stamp, LaneMask issuers)
    : warp_(warp),
      region_(region),
      stamp_(stamp),
      issuers_(issuers),
      observes_(stamp.is_strong && warp.instruction().reads_memory) {
  Block* owner = region.owner;
  if (owner == nullptr || !warp.is_checked) return;
  const bool is_visitor = owner != &warp.block;
  if (is_visitor) check_block_is_running(warp, *owner, stamp, issuers != 0 ? issuers : stamp.lanes);
  if (is_visitor || (stamp.in_async_proxy && !stamp.is_collective)) owner->must_outlive(stamp);
}

template <typename Visit>
void Accessor::for_each_view(LaneMask lanes, Visit visit) {
  if (region_.shadow == nullptr) return;
  for (const WarpOrder::View& view : warp_.order.views()) {
    if ((view.lanes & lanes) == 0) continue;
    if (view_ != &view) answers_ = {};
    view_ = &view;
    visit(view.lanes & lanes);
  }
}

[[gnu::flatten]] void Accessor::visit_lanes(LaneMask lanes, const PerLane<uint64_t>& offsets, uint32_t size,
                                            const std::byte* values) {
  lanes_ = lanes;
  offsets_ = &offsets;
  for_each_view(lanes, [&](LaneMask left) {
    while (left != 0) {
      // Lanes side by side in memory are one access, and so are lanes that read the same bytes.
      const int first = first_lane(left);
      const int limit = first + std::countr_one(left >> first);
      const bool is_broadcast = !stamp_.is_write && first + 1 < limit && offsets[first + 1] == offsets[first];
      const uint32_t step = is_broadcast ? 0 : size;
      int end = first + 1;
      while (end < limit && offsets[end] == offsets[end - 1] + step) ++end;
      Stamp run = stamp_;
      run.lanes = lane_range(first, end - first);
      run.spread = is_broadcast || end - first == 1 ? 0 : std::countr_zero(size) + 1;
      visit_run(region_.shadow_offset + offsets[first], is_broadcast ? size : (end - first) * size, run,
                values != nullptr ? values + first * size : nullptr);
      left &= ~run.lanes;
    }
  });
}

[[gnu::flatten]] void Accessor::visit_range(uint64_t offset, uint64_t size) {
  for_each_view(issuers_ != 0 ? issuers_ : stamp_.lanes, [&](LaneMask /*lanes*/) {
    visit_run(region_.shadow_offset + offset, size, stamp_, nullptr);
  });
}

void Accessor::visit_run(uint64_t start, uint64_t size, Stamp stamp, const std::byte* values) {
  for_each_page(region_, start, size, [&](ShadowPage& page, uint64_t position, uint32_t length) {
    if (stamp.is_write && !page.matrix_reads.empty()) check_matrix_reads(page, position, length, stamp);
    fit_cells(page, position, length);
    cell_bytes_ = 1 << page.shift;
    for (position_ = position; position_ < position + length; position_ += cell_bytes_) {
      incoming_ = values != nullptr ? values + (position_ - start) : nullptr;
      visit_cell(page, cell_at(page, position_), stamp.part(position_ - start, cell_bytes_));
    }
    if (length == ShadowPage::kBytes && stamp.is_write && !stamp.is_strong &&
        page.shift < ShadowPage::kShift) {
      page.clear();
      page.writes.push_back(stamp.part(position - start, length));
    }
    if (values != nullptr) {
      std::memcpy(region_.data + (position - region_.shadow_offset), values + (position - start), length);
    }
  });
}

[[gnu::flatten]] void Accessor::check_chunks(std::span<const PageChunks> footprint) {
  for_each_view(issuers_, [&](LaneMask /*lanes*/) {
    for (const auto& [index, chunks] : footprint) {
      ShadowPage& page = region_.shadow->page(index);
      const std::span<const Stamp> writers = page.writers();
      if (!writers.empty() && std::all_of(writers.begin(), writers.end(),
                                          [&](const Stamp& write) { return plainly_follows(write); })) {
        continue;
      }
      cell_bytes_ = 1 << page.shift;
      const uint32_t step = std::max(cell_bytes_, ShadowPage::kChunkBytes);
      const uint64_t step_chunks = ~uint64_t{0} >> (64 - step / ShadowPage::kChunkBytes);
      for (uint64_t left = chunks; left != 0;) {
        const uint32_t start = std::countr_zero(left) * ShadowPage::kChunkBytes & ~(step - 1);
        left &= ~(step_chunks << start / ShadowPage::kChunkBytes);
        for (uint32_t offset = start; offset < start + step; offset += cell_bytes_) {
          position_ = index * ShadowPage::kBytes + offset;
          check_last_write(page, offset >> page.shift, stamp_);
        }
      }
    }
  });
}

void Accessor::record_chunks(std::span<const PageChunks> footprint) {
  for (const PageChunks& part : footprint) {
    auto& reads = region_.shadow->page(part.page).matrix_reads;
    // A warpgroup's products finish in order, so its later read of a chunk stands for its earlier ones.
    for (ShadowPage::MatrixRead& read : reads) {
      if (read.stamp.unit == stamp_.unit && read.stamp.lanes == stamp_.lanes) read.chunks &= ~part.chunks;
    }
    std::erase_if(reads, [](const ShadowPage::MatrixRead& read) { return read.chunks == 0; });
    reads.push_back({part.chunks, stamp_});
  }
}

void Accessor::check_matrix_reads(ShadowPage& page, uint64_t position, uint32_t size, const Stamp& now) {
  const uint32_t first = position % ShadowPage::kBytes / ShadowPage::kChunkBytes;
  const uint32_t last = (position + size - 1) % ShadowPage::kBytes / ShadowPage::kChunkBytes;
  const uint64_t chunks = ~uint64_t{0} >> (63 - (last - first)) << first;
  position_ = position;
  for (const ShadowPage::MatrixRead& read : page.matrix_reads) {
    if ((read.chunks & chunks) != 0) check_order(read.stamp, now);
  }
  if (size == ShadowPage::kBytes) page.matrix_reads.clear();
}

/// Returns whether the last write is a strong one that `now` may overlap without being ordered after it.
bool Accessor::check_last_write(const ShadowPage& page, uint32_t cell, const Stamp& now) {
  saw_unwritten_ |= !holds_value(page, cell) && !region_.is_initialized;
  if (page.writes.empty() || page.writes[cell].lanes == 0) return false;
  if (are_morally_strong(page.writes[cell])) return true;
  check_order(page.writes[cell], now);
  return false;
}

void Accessor::visit_cell(ShadowPage& page, uint32_t cell, Stamp now) {
  if (check_last_write(page, cell, now) && observes_) page.writes[cell] = kSettled;
  for (uint32_t layer = page.depths.empty() ? 0 : page.depths[cell]; layer-- > 0;) {
    const Stamp& other = page.other(cell, layer);
    if (!other.is_write && !now.is_write) continue;
    bool is_superseded = now.is_write && !now.is_strong;
    if (are_morally_strong(other)) {
      is_superseded = observes_ && other.is_write;
    } else {
      check_order(other, now);
    }
    if (is_superseded) page.remove_other(cell, layer);
  }
  if (now.is_write) {
    record_write(page, cell, now);
  } else {
    remember(page, cell, now);
  }
}

void Accessor::record_write(ShadowPage& page, uint32_t cell, const Stamp& now) {
  if (page.writes.empty()) page.writes.resize(page.cell_count());
  // Another strong write will not be checked against this one, so it must still meet the one before.
  if (now.is_strong && page.writes[cell].lanes != 0) remember(page, cell, page.writes[cell]);
  page.writes[cell] = now;
  page.has_summary = false;
}

void Accessor::remember(ShadowPage& page, uint32_t cell, const Stamp& stamp) {
  const uint32_t depth = page.depths.empty() ? 0 : page.depths[cell];
  uint32_t foreign_count = 0;
  for (uint32_t layer = 0; layer < depth; ++layer) {
    Stamp& other = page.other(cell, layer);
    if (other.cluster != stamp.cluster) {
      // Nothing can ever be ordered after an access of a cluster that ended without releasing.
      if (stands_for(other, stamp) && warp_.launch.ended_silently(other.cluster)) return;
      if (++foreign_count < kForeignDepth) continue;
    } else if (other.unit != stamp.unit || !stands_for(stamp, other)) {
      continue;
    } else if (other.spread == 0 && stamp.spread == 0 && other.time == stamp.time && other.pc == stamp.pc) {
      other.lanes |= stamp.lanes;
      return;
    } else if (other.spread != stamp.spread || (other.lanes & ~stamp.lanes) != 0) {
      // Once the warp has synchronised, any of its lanes stands for the others.
      if (!warp_.order.is_own(stamp) || !view_->clock.executed.plainly_knows(other)) continue;
    }
    other = stamp;
    return;
  }
  page.add_other(cell, stamp);
}

bool Accessor::plainly_follows(const Stamp& earlier) const {
  if (earlier.cluster != stamp_.cluster) return false;
  const Clock& clock = view_->clock;
  if (!earlier.is_write || earlier.in_async_proxy) return clock.executed.plainly_knows(earlier);
  if (!clock.visible.plainly_knows(earlier)) return false;
  if (!stamp_.in_async_proxy ||
      clock.proxied[region_.owner != nullptr ? kAsyncShared : kAsyncGlobal].plainly_knows(earlier))
    return true;
  const Launch& launch = warp_.launch;
  if (stamp_.is_write) return launch.was_warned(Bend::unfenced_overwrite);
  return launch.is_cp_async(earlier) && launch.was_warned(Bend::unfenced_cp_async);
}

void Accessor::check_order(const Stamp& earlier, Stamp now) {
  if (plainly_follows(earlier)) return;
  earlier.is_write ? check_write(earlier, now) : check_read(earlier, now);
}

[[gnu::noinline]] void Accessor::check_read(const Stamp& read, Stamp now) {
  if (excuses_guess(read, now) || follows(read, now, Link::executed)) return;
  const auto race = [&] { return race_fault(conflict(read, now)); };
  if (warp_.code.instructions[read.pc].is_commit) return warp_.launch.bend(Bend::unawaited_commit, race);
  if (!overwrites_in_lockstep(read, now)) throw race();
  warp_.launch.bend(Bend::lockstep_overwrite, race);
}

[[gnu::noinline]] void Accessor::check_write(const Stamp& write, Stamp now) {
  Launch& launch = warp_.launch;
  if (excuses_guess(write, now)) return;
  if (follows(write, now, link_after(write))) {
    if (!now.in_async_proxy || write.in_async_proxy ||
        follows(write, now, region_.owner != nullptr ? Link::proxied_shared : Link::proxied_global)) {
      return;
    }
    const auto missing_fence = [&] { return proxy_fault(conflict(write, now)); };
    if (!now.is_write && !launch.is_cp_async(write)) throw missing_fence();
    return launch.bend(now.is_write ? Bend::unfenced_overwrite : Bend::unfenced_cp_async, missing_fence);
  }

  const auto race = [&] { return race_fault(conflict(write, now)); };
  // CUTLASS initialises its last mbarrier just after the fence. A thread with no fence at all gets the fault.
  if (write.is_on_barrier && now.is_on_barrier && follows(write, now, Link::executed) &&
      (view_->clock.barrier_inits.reaching(write.unit, 1) & write.lanes) != 0) {
    return launch.bend(Bend::initialized_after_fence, race);
  }
  if (!now.is_write && warp_.instruction().reads_memory && region_.owner == nullptr) {
    launch.bend(Bend::unused_racing_read, race);
    return warp_.register_state.mark_raced(now.lanes, race);
  }
  const std::byte* present = region_.data + (position_ - region_.shadow_offset);
  if (incoming_ == nullptr || warp_.code.instructions[write.pc].is_asynchronous ||
      std::memcmp(incoming_, present, cell_bytes_) != 0) {
    throw race();
  }
  launch.bend(Bend::same_value_stored_twice, race);
}

/// A wrong first guess only costs a compare-and-swap loop another turn.
bool Accessor::excuses_guess(const Stamp& earlier, const Stamp& now) {
  const auto& [read, write] = earlier.is_write ? std::tie(now, earlier) : std::tie(earlier, now);
  if (!write.is_strong || !warp_.code.instructions[read.pc].is_guess) return false;
  if (!warp_.launch.was_warned(Bend::racing_guess) && !follows(earlier, now, link_after(earlier))) {
    warp_.launch.bend(Bend::racing_guess, [&] { return race_fault(conflict(earlier, now)); });
  }
  return true;
}

/// Whether one lane alone overwrites global memory that it and others of its warp read in one instruction, as
/// when a tile is smaller than the warp. The lanes of a load do not part before it is done.
bool Accessor::overwrites_in_lockstep(const Stamp& read, const Stamp& now) const {
  if (region_.owner != nullptr || offsets_ == nullptr || !warp_.order.is_own(read)) return false;
  const uint64_t offset = (*offsets_)[first_lane(now.lanes)];
  for (int lane : each_bit(lanes_ & ~now.lanes)) {
    if ((*offsets_)[lane] == offset) return false;
  }
  ShadowPage& page = region_.shadow->page(position_ / ShadowPage::kBytes);
  const uint32_t cell = cell_at(page, position_);
  for (uint32_t layer = 0; layer < page.depths[cell]; ++layer) {
    const Stamp& own = page.other(cell, layer);
    if (warp_.order.is_own(own) && own.pc == read.pc && own.time == read.time &&
        (now.lanes & ~own.lanes) == 0)
      return true;
  }
  return false;
}

Link Accessor::link_after(const Stamp& earlier) const {
  if (earlier.in_async_proxy || !earlier.is_write) return Link::executed;
  return stamp_.is_on_barrier ? Link::visible_or_init_fence : Link::visible;
}

bool Accessor::are_morally_strong(const Stamp& earlier) const {
  if (!earlier.is_strong || !stamp_.is_strong) return false;
  const Scope scope = std::min(warp_.code.instructions[earlier.pc].scope, warp_.instruction().scope);
  return scope == Scope::device || is_within(scope, warp_.launch.block_of(earlier), warp_.block.id);
}

[[gnu::noinline]] bool Accessor::follows(const Stamp& earlier, Stamp now, Link link) {
  const bool needs_fence = link == Link::proxied_global || link == Link::proxied_shared;
  if (!needs_fence && warp_.order.is_own(earlier) && follows_in_program_order(earlier, now)) return true;
  Answer& answer = answers_[static_cast<size_t>(link)];
  if (answer.time != earlier.time || answer.unit != earlier.unit || answer.cluster != earlier.cluster ||
      (earlier.lanes & ~answer.known) != 0) {
    answer = {earlier.cluster, earlier.unit, earlier.time, warp_.order.known_lanes(*view_, earlier, link)};
  }
  const LaneMask unknown = earlier.lanes & ~answer.known;
  if (unknown == 0 || (earlier.is_collective && unknown != earlier.lanes)) return true;
  if (needs_fence || !warp_.order.is_own(earlier)) return false;
  // Some bytes may be ordered by synchronisation and the rest by program order.
  for (uint32_t byte = 0; byte < cell_bytes_; ++byte) {
    const LaneMask before = earlier.part(byte, 1).lanes & unknown;
    const LaneMask after = issuers_ != 0 ? issuers_ : now.part(byte, 1).lanes;
    if (before != 0 && (before != after || !is_one_lane(after))) return false;
  }
  return true;
}

bool Accessor::follows_in_program_order(const Stamp& earlier, const Stamp& now) const {
  if (earlier.is_collective) return true;
  if (issuers_ != 0) return earlier.lanes == issuers_ && is_one_lane(issuers_);
  return earlier.lanes == now.lanes && earlier.spread == now.spread &&
         (now.spread != 0 || is_one_lane(now.lanes));
}

Conflict Accessor::conflict(const Stamp& earlier, const Stamp& now) const {
  return {warp_, region_, position_, earlier, now, issuers_};
}

uint32_t unwritten_bytes(const Region& region, uint64_t offset, uint32_t size) {
  if (region.is_initialized || region.shadow == nullptr) return 0;
  const uint64_t start = region.shadow_offset + offset;
  uint32_t bytes = 0;
  for_each_page(region, start, size, [&](const ShadowPage& page, uint64_t position, uint32_t length) {
    for (const uint64_t end = position + length; position < end;) {
      const uint64_t next = std::min(end, ((position >> page.shift) + 1) << page.shift);
      if (!holds_value(page, cell_at(page, position))) bytes |= lane_range(position - start, next - position);
      position = next;
    }
  });
  return bytes;
}

std::vector<Stamp> recorded_accesses(const Place& place, uint32_t size, bool are_writes) {
  std::vector<Stamp> found;
  const auto add = [&](Stamp access) {
    if (access.lanes == 0 || access.is_write != are_writes) return;
    access.spread = 0;
    const auto same = std::find_if(found.begin(), found.end(), [&](Stamp other) {
      other.lanes = access.lanes;
      return other == access;
    });
    (same != found.end() ? *same : found.emplace_back(access)).lanes |= access.lanes;
  };
  const Region& region = *place.region;
  if (region.shadow == nullptr) return found;
  for_each_page(
      region, region.shadow_offset + place.offset, size,
      [&](ShadowPage& page, uint64_t position, uint32_t length) {
        fit_cells(page, position, length);
        for (uint32_t cell = cell_at(page, position); cell <= cell_at(page, position + length - 1); ++cell) {
          if (!page.writes.empty()) add(page.writes[cell]);
          for (uint32_t layer = 0; !are_writes && !page.depths.empty() && layer < page.depths[cell]; ++layer)
            add(page.other(cell, layer));
        }
      });
  return found;
}

void mark_garbage(const Region& region, uint64_t offset, uint32_t bytes) {
  while (bytes != 0) {
    const int first = std::countr_zero(bytes);
    const int count = std::countr_one(bytes >> first);
    bytes &= ~lane_range(first, count);
    for_each_page(region, region.shadow_offset + offset + first, count,
                  [](ShadowPage& page, uint64_t position, uint32_t length) {
                    fit_cells(page, position, length);
                    page.has_summary = false;
                    for (uint32_t cell = cell_at(page, position);
                         cell <= cell_at(page, position + length - 1); ++cell) {
                      if (!page.writes.empty()) page.writes[cell].is_garbage = true;
                    }
                  });
  }
}

}  // namespace smalt::emulator
