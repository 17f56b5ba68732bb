#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "emulator/checks/spin_watch.h"
#include "emulator/machine/block.h"
#include "emulator/machine/launch.h"
#include "emulator/machine/profiler.h"

namespace smalt::emulator {

/// The blocks that share memory and barriers, and so run on one host thread at a time. Their warps take turns
/// in rounds. Asynchronous copies land only when the warps have nothing else to do.
class Cluster {
 public:
  enum class Outcome : uint8_t {
    finished,
    polling,  ///< It looks as if it waits for another cluster.
    stuck,    ///< It certainly does.
  };

  explicit Cluster(Launch& owner);
  Cluster(const Cluster&) = delete;

  void start(uint32_t position);
  /// Throws a `Fault` when it deadlocks in a way that no other cluster could mend.
  Outcome run();

  /// A new agent for asynchronous work.
  Agent new_agent();
  /// A warp gave way in a loop.
  void note_rest(bool has_polled) {
    has_rested_ = true;
    has_polled_ |= has_polled;
  }
  /// Whether stores should say if they change anything, which is worth its cost only while warps spin.
  bool is_spinning() const { return is_spinning_; }
  /// The value of `%clock`, which only grows.
  uint64_t read_clock() { return clock_ += 1000; }
  /// Queues what an asynchronous operation does when it completes.
  void defer(std::function<void()> completion);

  Launch& launch;
  uint32_t index = 0;
  std::deque<Block> blocks;
  ClusterBarrier barrier;
  uint32_t live_blocks = 0;
  std::deque<std::function<void()>> in_flight;
  /// How many instructions may have changed memory, and how many backward branches were taken.
  uint64_t changes = 0;
  uint64_t iterations = 0;
  bool has_released = false;
  SpinWatch spin_watch;
  /// Null unless the launch is profiled.
  std::unique_ptr<Profiler> profiler;

 private:
  bool run_round();
  bool land_one();
  bool time_out_waits();

  uint32_t agent_count_ = 0;
  uint64_t clock_ = 0;
  bool has_rested_ = false;
  bool has_polled_ = false;
  bool is_spinning_ = false;
};

}  // namespace smalt::emulator
