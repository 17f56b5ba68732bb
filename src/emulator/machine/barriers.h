#pragma once

#include <smalt/error.h>

#include <array>
#include <cstdint>
#include <vector>

#include "emulator/checks/clock.h"
#include "emulator/machine/memory.h"
#include "emulator/machine/signal.h"

namespace smalt::emulator {

class Cluster;

/// One of a block's 16 barriers for `bar.sync` and its kin.
class NamedBarrier : public Signal {
 public:
  enum class Reduction : uint8_t { count, all, any, none };

  struct Waiter {
    Warp* warp;
    LaneMask lanes;
    Register result;
  };

  std::string describe() const override;
  void clear();
  /// Releases the waiters if all have come. `live_warps` is what a barrier without a count needs.
  void complete_if_due(uint32_t live_warps);

  uint32_t number = 0;
  /// In warps, and 0 for all that have not exited.
  uint32_t expected = 0;
  uint32_t arrived = 0;
  uint32_t arrived_warps = 0;  ///< A bit for each.
  /// The instruction of the last warp that arrived.
  uint32_t pc = 0;
  bool is_aligned = false;
  Reduction reduction = Reduction::none;
  uint32_t voters = 0;
  uint32_t votes = 0;
  std::vector<Waiter> waiters;
  Clock clock;
};

/// The barrier of `barrier.cluster`.
class ClusterBarrier : public Signal {
 public:
  std::string describe() const override;
  void complete_if_due(Cluster& cluster);
  /// Ends the wait of `lanes` for a generation that is complete.
  void pass(Warp& warp, LaneMask lanes) const;

  /// In warps, of those that have not exited.
  uint32_t arrived = 0;
  uint32_t expected = 0;
  std::vector<std::pair<Warp*, LaneMask>> waiters;
  Clock gathering;
  Clock completed;
};

/// The registers that a block's warps have given up with `setmaxnreg`.
class RegisterPool : public Signal {
 public:
  std::string describe() const override;

  /// Counted as a budget is: for one thread of a warp.
  int free = 0;
};

/// An mbarrier. Its eight bytes of shared memory only say which of the block's it is.
class MBarrier : public Signal {
 public:
  static constexpr uint32_t kBytes = 8;
  static constexpr int32_t kMaxCount = (1 << 20) - 1;
  /// What its bytes hold, above its index in the block. Any other write to them spoils it.
  static constexpr uint64_t kMark = uint64_t{0x6d626172} << 32;

  /// What the arrivals have released. A waiter of any scope gets the first; one of cluster scope also gets
  /// the second, which other blocks released at cluster scope.
  using Clocks = std::array<Clock, 2>;

  std::string describe() const override;
  void initialize(uint32_t count);
  /// `pc` is the instruction to blame for a count that leaves its range.
  void add_bytes(int64_t count, uint32_t pc);
  void arrive(uint32_t count, uint32_t pc);
  /// Throws unless it is still a barrier, for an operation that was started earlier.
  void require_valid(uint32_t pc) const;
  /// The index that the bytes at `place` name, which is out of range if they are no barrier's.
  static uint64_t index_at(const Place& place);
  /// Reports it if its bytes were put to another use while it was valid.
  void check_intact() const;
  /// `lanes` have seen the last phase complete. Their wait must be over before this phase is.
  void note_wait(Warp& warp, LaneMask lanes);
  /// `lanes` start something that will signal it and releases nothing.
  void note_signal(const Warp& warp, LaneMask lanes);

  Place place;
  bool is_valid = false;
  uint32_t phase = 0;
  uint32_t expected = 0;
  uint32_t pending = 0;
  int32_t bytes = 0;
  /// How many phases a wait has seen complete.
  uint32_t observed_phases = 0;
  Clocks gathering;
  Clocks completed;
  /// Stands for the copies that signal it, which are numbered in the order in which they land.
  Agent agent;
  uint32_t copy_count = 0;

 private:
  void complete_if_due();
  Fault fault(FaultKind kind, uint32_t pc, const std::string& problem, std::string fix = {}) const;
  void check_waits_are_over() const;

  /// Each warp's last wait in this phase, with its number in `Clock::waits` as the time.
  std::vector<Stamp> waits_;
};

}  // namespace smalt::emulator
