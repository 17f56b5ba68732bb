#pragma once

#include <functional>

#include "emulator/decode/decoder.h"
#include "emulator/machine/barriers.h"

namespace smalt::emulator {

/// The mbarrier at a generic address, for an operation that `lanes` do themselves. Where there is none, it
/// halts the lanes and returns null.
MBarrier* use_barrier(Warp& warp, LaneMask lanes, uint64_t generic, Space space);

/// Likewise, for an asynchronous operation that `lane` starts, and whose use is recorded as `stamp`.
MBarrier* use_barrier_later(Warp& warp, int lane, uint64_t generic, const Stamp& stamp);

/// The ranks in a multicast's mask, with the issuer's own first; `kAsAddressed` alone when there is no mask.
std::vector<int> multicast_ranks(const Warp& warp, int lane, const std::optional<Register>& mask_operand);

/// An asynchronous operation that will take bytes off an mbarrier's count.
class TrackedCopy {
 public:
  /// Halts `lane` when there is no mbarrier at the address.
  TrackedCopy(Warp& warp, int lane, uint64_t generic, Space space);

  explicit operator bool() const { return barrier_ != nullptr; }
  const Block& barrier_owner() const { return *barrier_->place.region->owner; }
  /// For the operation's accesses, which come before whatever sees the barrier's phase complete.
  Stamp stamp(bool is_write, bool in_async_proxy) const;
  /// Queues the operation. When it lands, `move` runs and the barrier counts `bytes`. That also ends
  /// `map_read`, its read of a tensor map.
  void launch(uint32_t bytes, std::function<void()> move, const Stamp& map_read = {}) const;

 private:
  Warp& warp_;
  MBarrier* barrier_;
  uint32_t number_ = 0;
};

}  // namespace smalt::emulator
