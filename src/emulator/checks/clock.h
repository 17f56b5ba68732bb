#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "emulator/lanes.h"

namespace smalt::emulator {

/// Something in a cluster whose accesses are numbered in order: a thread, a thread's queue of asynchronous
/// copies, the copies that one mbarrier tracks, or a warpgroup's matrix products. Agents come in units of 32,
/// so that a warp's threads are one unit.
struct Agent {
  uint32_t unit = 0;
  LaneMask lanes = 0;
};

/// One access, or the same access by several agents of a unit.
struct Stamp {
  uint32_t time = 0;  ///< 0 means no access at all.
  LaneMask lanes = 0;
  uint32_t cluster : 24 = 0;
  /// When not 0, each lane has `1 << (spread - 1)` bytes of its own, in order. Else all lanes have all bytes.
  uint32_t spread : 3 = 0;
  uint32_t is_write : 1 = 0;
  uint32_t is_strong : 1 = 0;
  uint32_t in_async_proxy : 1 = 0;
  /// Whether it is over for all of the lanes once it is for any.
  uint32_t is_collective : 1 = 0;
  /// Whether it copied bytes that nobody had written.
  uint32_t is_garbage : 1 = 0;
  uint32_t unit : 11 = 0;
  /// Whether it is an operation on an mbarrier.
  uint32_t is_on_barrier : 1 = 0;
  uint32_t pc : 20 = 0;

  bool operator==(const Stamp&) const = default;

  /// The stamp of `size` of its bytes from `offset` on; both are multiples of a power of two.
  Stamp part(uint64_t offset, uint32_t size) const {
    if (spread == 0) return *this;
    Stamp piece = *this;
    const uint32_t count = size >> (spread - 1);
    piece.lanes = lane_range(first_lane(lanes) + (offset >> (spread - 1)), count > 1 ? count : 1);
    if (count <= 1) piece.spread = 0;
    return piece;
  }
};

inline constexpr uint32_t kMaxUnits = 1 << 11;

/// For each agent of a cluster, the time of its last access that is known.
class Times {
 public:
  void join(const Times& other) {
    if (!other.times_.empty()) join_units(other);
  }
  void raise(Agent agent, uint32_t time);
  /// The lanes of `unit` that are known up to `time`.
  LaneMask reaching(uint32_t unit, uint32_t time) const;
  /// Whether all of `access` is known, for the usual cases in which one comparison tells. False says nothing.
  bool plainly_knows(const Stamp& access) const {
    if (access.unit >= floors_.size()) return false;
    return floors_[access.unit] >= access.time ||
           (is_one_lane(access.lanes) &&
            times_[access.unit * kWarpSize + first_lane(access.lanes)] >= access.time);
  }
  void clear() {
    times_.clear();
    floors_.clear();
  }

 private:
  void join_units(const Times& other);

  std::vector<uint32_t> times_;
  /// For each unit, a time that all of its lanes have reached.
  std::vector<uint32_t> floors_;
};

/// A set of releases in the launch's `ReleaseGraph`. 0 is the empty one.
using Releases = uint32_t;

class ReleaseGraph;

/// How much of what a thread knows crosses an edge of synchronisation.
enum class Carry : uint8_t {
  /// That accesses are over, but not the values of ordinary writes. A relaxed arrival carries this much, and
  /// so does one whose scope is too narrow for the waiter.
  execution,
  everything,
};

/// The lanes of a warp poll as one, so `Clock::waits` needs only one agent for the warp that is `unit`.
constexpr Agent waiter_of(uint32_t unit) { return {unit / kWarpSize, lane_bit(unit % kWarpSize)}; }

/// What a proxy fence orders ordinary writes with. It indexes the arrays of a `Clock`.
enum Proxy : uint8_t { kAsyncGlobal, kAsyncShared, kTensorMapProxy, kProxyCount };

/// What happens before some point of some thread.
struct Clock {
  /// Accesses that are over. This orders reads, and writes of the async proxy.
  Times executed;
  /// Ordinary writes that have been released to here.
  Times visible;
  /// Of those, the ones with a fence for each proxy on the way.
  std::array<Times, kProxyCount> proxied;
  /// Reads with a `fence.proxy.async` for shared memory after them. Only `try_cancel` asks for these.
  Times proxied_reads;
  /// `mbarrier.init`s with a `fence.mbarrier_init` after them.
  Times barrier_inits;
  /// `tcgen05` instructions with a `tcgen05.fence::before_thread_sync` or a commit after them.
  Times tensor_fenced;
  /// How many mbarrier waits each warp has passed, by `waiter_of`. It orders no access, so it also follows
  /// the asynchronous work that a thread starts.
  Times waits;
  /// A bit for each block of the cluster that is known to have started.
  uint32_t started_blocks = 0;
  /// What was acquired through memory, from any cluster, and how much of it each proxy's fence has followed.
  Releases releases = 0;
  std::array<Releases, kProxyCount> proxied_releases{};

  void join(const Clock& other, Carry carry, ReleaseGraph& graph);
  void clear();
};

}  // namespace smalt::emulator
