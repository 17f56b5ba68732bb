#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "emulator/checks/clock.h"
#include "emulator/machine/memory.h"

namespace smalt::emulator {

/// The tensor maps that a block has acquired. One that the kernel wrote needs a release fence after the last
/// writes, then an acquire fence in the block that uses it, and each step must be ordered after the one
/// before.
class TensorMapFences {
 public:
  void clear() { maps_.clear(); }
  void acquire(Warp& warp, int lane, const Place& map);
  /// Throws unless `lane` may use the map.
  void check_use(Warp& warp, int lane, const Place& map) const;

 private:
  struct Acquired {
    std::vector<Stamp> writes;
    /// Each thread's first acquire fence that came after the release of those writes.
    std::vector<Stamp> fences;
  };

  /// By address.
  std::map<const std::byte*, Acquired> maps_;
};

}  // namespace smalt::emulator
