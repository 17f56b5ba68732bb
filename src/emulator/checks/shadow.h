#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "emulator/checks/clock.h"

namespace smalt::emulator {

/// The accesses to one KiB of memory that a later access could conflict with. Its cells are as large as the
/// accesses so far allow: a whole tile row after a bulk copy, one byte after a byte store.
struct ShadowPage {
  static constexpr uint32_t kShift = 10;
  static constexpr uint32_t kBytes = 1 << kShift;
  /// A `wgmma` reads scattered pieces of this size, 64 to a page.
  static constexpr uint32_t kChunkBytes = 16;

  struct MatrixRead {
    uint64_t chunks;
    Stamp stamp;
  };

  uint32_t cell_count() const { return kBytes >> shift; }
  Stamp& other(uint32_t cell, uint32_t layer) { return others[(layer << (kShift - shift)) + cell]; }
  void add_other(uint32_t cell, const Stamp& stamp);
  void remove_other(uint32_t cell, uint32_t layer) { other(cell, layer) = other(cell, --depths[cell]); }
  /// Splits the cells into ones of `1 << finer_shift` bytes.
  void refine(uint32_t finer_shift);
  void clear();
  /// For each unit and kind of write, one stamp that is as late as all of them. Empty if a cell has no value.
  std::span<const Stamp> writers() {
    if (!has_summary) summarize();
    return summary;
  }
  void summarize();

  void lock();
  void unlock() { is_locked.store(false, std::memory_order_release); }

  std::atomic<bool> is_locked = false;
  uint8_t shift = kShift;
  /// Cleared by every write.
  bool has_summary = false;
  /// The last write of each cell. Like the next two, it is empty until needed.
  std::vector<Stamp> writes;
  /// For each cell, `depths[cell]` reads and earlier writes that the last write does not stand for.
  std::vector<Stamp> others;
  std::vector<uint8_t> depths;
  std::vector<MatrixRead> matrix_reads;
  std::vector<Stamp> summary;
};

/// A bit for each chunk of one page.
struct PageChunks {
  uint32_t page;
  uint64_t chunks;
};

/// The pages of a range of memory, made when first touched.
class Shadow {
 public:
  explicit Shadow(uint64_t bytes);
  ~Shadow();
  Shadow(const Shadow&) = delete;
  Shadow& operator=(const Shadow&) = delete;

  ShadowPage& page(uint64_t index) {
    Group* group = groups_[index / kGroupPages].load(std::memory_order_acquire);
    return (group != nullptr ? *group : add_group(index / kGroupPages))[index % kGroupPages];
  }

  /// Forgets every access and keeps the memory.
  void clear();

 private:
  static constexpr uint64_t kGroupPages = 64;
  using Group = std::array<ShadowPage, kGroupPages>;

  Group& add_group(uint64_t index);

  uint64_t page_count_;
  std::vector<std::atomic<Group*>> groups_;
};

}  // namespace smalt::emulator
