#pragma once

#include <cstdint>
#include <vector>

#include "emulator/decode/code.h"

namespace smalt::emulator {

class Cluster;

/// Proves that a cluster goes round its loops for ever. It is so when everything that steers the loops comes
/// back to an earlier value, and either none of that is read from memory or memory has not changed. Registers
/// that steer nothing, such as a count of attempts, are left out.
class SpinWatch {
 public:
  enum class Verdict : uint8_t { unknown, stuck, stuck_until_memory_changes };

  explicit SpinWatch(const Code& code) : code_(code) {}

  void start();
  /// Forgets the earlier state, because another cluster may have changed memory.
  void restart() { samples_ = 0; }
  /// The backward branch at `pc` was taken.
  void note_loop(uint32_t pc) {
    if (!is_taken_[pc]) add_loop(pc);
  }

  /// Call between rounds, each of which runs every lane that can run.
  Verdict sample(const Cluster& cluster);

 private:
  void add_loop(uint32_t pc);
  void find_steering_registers();
  uint64_t hash_state(const Cluster& cluster) const;

  const Code& code_;
  std::vector<uint8_t> is_taken_;
  std::vector<uint32_t> loops_;
  size_t analysed_loops_ = 0;
  std::vector<Register> steering_;
  bool is_steered_by_memory_ = false;
  uint64_t samples_ = 0;
  uint64_t saved_state_ = 0;
  uint64_t saved_changes_ = 0;
};

}  // namespace smalt::emulator
