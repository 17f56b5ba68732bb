#include "emulator/machine/copy_queue.h"

#include "emulator/limits.h"
#include "emulator/numeric/warp_kernels.h"

namespace smalt::emulator {

void CommitGroups::commit(LaneMask lanes, uint32_t last) {
  ends_.resize(limits::kPendingGroups);
  for (int lane : each_bit(lanes)) ends_[counts_[lane]++ % limits::kPendingGroups][lane] = last;
}

uint32_t CommitGroups::finished(int lane, uint32_t pending) const {
  return counts_[lane] > pending ? ends_[(counts_[lane] - pending - 1) % limits::kPendingGroups][lane] : 0;
}

void CopyQueue::clear() {
  groups.clear();
  last_ = 0;
  copies_.clear();
}

void CopyQueue::add(LaneMask lanes, std::function<void(LaneMask)> land) {
  // A copy may land at any time, so a kernel that never waits need not fill the host's memory.
  if (copies_.size() >= limits::kInFlight) this->land(kAllLanes, copies_.front().number);
  copies_.push_back({++last_, lanes, std::move(land)});
}

void CopyQueue::land(LaneMask lanes, const PerLane<uint32_t>& last) {
  for (Copy& copy : copies_) {
    const LaneMask due = lanes_reaching(last.data(), copy.number) & lanes;
    if (due == 0) break;
    if ((due & copy.lanes) != 0) copy.land(due & copy.lanes);
    copy.lanes &= ~due;
  }
  while (!copies_.empty() && copies_.front().lanes == 0) copies_.pop_front();
}

void CopyQueue::land(LaneMask lanes, uint32_t last) {
  if (copies_.empty()) return;
  PerLane<uint32_t> same;
  same.fill(last);
  land(lanes, same);
}

}  // namespace smalt::emulator
