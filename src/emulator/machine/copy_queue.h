#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "emulator/lanes.h"

namespace smalt::emulator {

/// The groups that each lane of a warp has committed. Operations are numbered from 1 across the warp.
class CommitGroups {
 public:
  void clear() { counts_ = {}; }
  /// Closes a group after operation `last`.
  void commit(LaneMask lanes, uint32_t last);
  /// The last operation that is done when at most `pending` groups of `lane` are not.
  uint32_t finished(int lane, uint32_t pending) const;

 private:
  /// A ring of the newest groups' ends.
  std::vector<PerLane<uint32_t>> ends_;
  PerLane<uint32_t> counts_{};
};

/// Asynchronous copies of a warp that nothing has waited for. They move no data until then, so a missing wait
/// gives a wrong result even with the checks off.
class CopyQueue {
 public:
  void clear();
  /// The number of the newest copy.
  uint32_t last() const { return last_; }
  size_t size() const { return copies_.size(); }
  /// `land` moves the data of the lanes that it is given.
  void add(LaneMask lanes, std::function<void(LaneMask)> land);
  void commit(LaneMask lanes) { groups.commit(lanes, last_); }
  /// Lands the copies of `lanes` up to the number given for each.
  void land(LaneMask lanes, const PerLane<uint32_t>& last);
  void land(LaneMask lanes, uint32_t last);

  CommitGroups groups;

 private:
  struct Copy {
    uint32_t number;
    LaneMask lanes;
    std::function<void(LaneMask)> land;
  };

  uint32_t last_ = 0;
  std::deque<Copy> copies_;
};

}  // namespace smalt::emulator
