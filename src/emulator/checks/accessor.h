#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "emulator/checks/reports.h"
#include "emulator/checks/shadow.h"
#include "emulator/checks/warp_order.h"
#include "emulator/machine/memory.h"

namespace smalt::emulator {

/// Checks the accesses that the current instruction of a warp makes to one region against the earlier ones,
/// and records them. Throws a `Fault` for a race or a missing fence.
class Accessor {
 public:
  /// Accesses are recorded as `stamp` says. If it belongs to an asynchronous agent, they come after what
  /// `issuers` have done; otherwise each lane answers for its own.
  Accessor(Warp& warp, const Region& region, const Stamp& stamp, LaneMask issuers = 0);

  /// Each of `lanes` accesses `size` bytes at its offset. When `values` is given, it holds the lanes' bytes
  /// side by side, and they are stored as the accesses are checked.
  void visit_lanes(LaneMask lanes, const PerLane<uint64_t>& offsets, uint32_t size,
                   const std::byte* values = nullptr);
  void visit_range(uint64_t offset, uint64_t size);
  /// A product reads these parts of shared memory. Every warp that issues it checks them, and one records
  /// them.
  void check_chunks(std::span<const PageChunks> footprint);
  void record_chunks(std::span<const PageChunks> footprint);

  /// Whether any byte that was visited had not been written before.
  bool saw_unwritten() const { return saw_unwritten_; }

 private:
  template <typename Visit>
  void for_each_view(LaneMask lanes, Visit visit);
  void visit_run(uint64_t start, uint64_t size, Stamp stamp, const std::byte* values);
  void visit_cell(ShadowPage& page, uint32_t cell, Stamp now);
  bool check_last_write(const ShadowPage& page, uint32_t cell, const Stamp& now);
  void record_write(ShadowPage& page, uint32_t cell, const Stamp& now);
  void remember(ShadowPage& page, uint32_t cell, const Stamp& stamp);
  void check_matrix_reads(ShadowPage& page, uint64_t position, uint32_t size, const Stamp& now);
  void check_order(const Stamp& earlier, Stamp now);
  /// The quick answer for the usual pair of accesses. False says nothing.
  bool plainly_follows(const Stamp& earlier) const;
  void check_read(const Stamp& read, Stamp now);
  void check_write(const Stamp& write, Stamp now);
  bool follows(const Stamp& earlier, Stamp now, Link link);
  bool follows_in_program_order(const Stamp& earlier, const Stamp& now) const;
  bool are_morally_strong(const Stamp& earlier) const;
  Link link_after(const Stamp& earlier) const;
  bool excuses_guess(const Stamp& earlier, const Stamp& now);
  bool overwrites_in_lockstep(const Stamp& read, const Stamp& now) const;
  Conflict conflict(const Stamp& earlier, const Stamp& now) const;

  Warp& warp_;
  const Region& region_;
  Stamp stamp_;
  LaneMask issuers_;
  /// Whether it reads as a strong access, and so comes after the strong writes that it sees.
  bool observes_;
  bool saw_unwritten_ = false;
  const WarpOrder::View* view_ = nullptr;
  /// The arguments of `visit_lanes`.
  LaneMask lanes_ = 0;
  const PerLane<uint64_t>* offsets_ = nullptr;
  /// The cell in hand: where it is in the shadow, its size, and the bytes that are about to be stored there.
  uint64_t position_ = 0;
  uint32_t cell_bytes_ = 0;
  const std::byte* incoming_ = nullptr;

  /// Neighbouring cells mostly have the same history, so the last answer for each link is kept.
  struct Answer {
    uint32_t cluster = 0;
    uint32_t unit = 0;
    uint32_t time = 0;
    LaneMask known = 0;
  };
  std::array<Answer, static_cast<size_t>(Link::proxied_shared) + 1> answers_{};
};

/// A bit for each of at most 32 bytes that holds no defined value.
uint32_t unwritten_bytes(const Region& region, uint64_t offset, uint32_t size);

/// The last writes of `size` bytes, or the reads since then, with one stamp for each run of an instruction.
std::vector<Stamp> recorded_accesses(const Place& place, uint32_t size, bool are_writes);

/// Notes that the last writes copied undefined values to the bytes from `offset` on whose bit is set.
void mark_garbage(const Region& region, uint64_t offset, uint32_t bytes);

}  // namespace smalt::emulator
