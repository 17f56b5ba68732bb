#pragma once

#include <mutex>

#include "emulator/checks/clock.h"
#include "emulator/decode/decoder.h"
#include "emulator/machine/memory.h"

/// What loads, stores and atomics share.
namespace smalt::emulator {

/// The most bytes that one lane accesses at once.
inline constexpr uint32_t kMaxLaneBytes = 32;

/// Profiles and checks a read of `size` bytes by each lane. Returns whether some had never been written.
bool note_read(Warp& warp, const LanePlaces& places, uint32_t size, const Stamp& stamp);

/// Profiles, checks and does a write. `values` has the `size` bytes of each of the 32 lanes side by side.
void write_lanes(Warp& warp, const LanePlaces& places, uint32_t size, const Stamp& stamp,
                 const std::byte* values);

/// Marks `result` undefined in the lanes whose `size` bytes, `offset` into their access, were never written.
void mark_unwritten(Warp& warp, const LanePlaces& places, Register result, uint32_t offset, uint32_t size);

/// Makes a strong access atomic among host threads for as long as it lives, and passes releases through the
/// locations. A weak access needs none of that, and then this does nothing.
class StrongAccess {
 public:
  StrongAccess(Warp& warp, const Ordering& ordering);

  Stamp stamp(LaneMask lanes, bool is_write) const;
  /// Call before the access is checked.
  void observe(const LanePlaces& places) const;
  /// Call after.
  void publish(const LanePlaces& places) const;

 private:
  Warp& warp_;
  Ordering ordering_;
  bool passes_releases_;
  std::unique_lock<std::mutex> lock_;
};

}  // namespace smalt::emulator
