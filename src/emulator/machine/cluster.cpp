#include "emulator/machine/cluster.h"

#include <fmt/core.h>

#include <utility>

#include "emulator/checks/reports.h"
#include "emulator/limits.h"

namespace smalt::emulator {

Cluster::Cluster(Launch& owner) : launch(owner), spin_watch(owner.code) {
  if (launch.options.on_profile) profiler = std::make_unique<Profiler>(launch.code);
  for (uint32_t rank = 0; rank < volume(launch.shape.cluster); ++rank) blocks.emplace_back(*this, rank);
}

void Cluster::start(uint32_t position) {
  index = position;
  barrier.generation = barrier.arrived = 0;
  barrier.expected = launch.warps_per_cluster;
  barrier.gathering.clear();
  barrier.completed.clear();
  for (Block& block : blocks) block.start(index);
  live_blocks = blocks.size();
  agent_count_ = launch.first_free_unit * kWarpSize;
  iterations = 0;
  has_released = is_spinning_ = false;
  spin_watch.start();
}

Agent Cluster::new_agent() {
  if (agent_count_ >= kMaxUnits * kWarpSize) {
    throw Error(ErrorCode::limit_exceeded, launch.code.source_name,
                "a cluster has too many mbarriers to be checked");
  }
  const uint32_t number = agent_count_++;
  return {number / kWarpSize, lane_bit(number % kWarpSize)};
}

void Cluster::defer(std::function<void()> completion) {
  if (in_flight.size() >= limits::kInFlight) land_one();
  in_flight.push_back(std::move(completion));
}

bool Cluster::land_one() {
  if (in_flight.empty()) return false;
  const std::function<void()> completion = std::move(in_flight.front());
  in_flight.pop_front();
  completion();
  ++changes;
  return true;
}

bool Cluster::run_round() {
  bool has_run = false;
  for (Block& block : blocks) {
    for (Warp& warp : block.warps) has_run |= warp.run();
  }
  return has_run;
}

bool Cluster::time_out_waits() {
  bool found = false;
  for (Block& block : blocks) {
    for (Warp& warp : block.warps) found |= warp.time_out();
  }
  return found;
}

Cluster::Outcome Cluster::run() {
  constexpr uint32_t kPollingRounds = 32;
  constexpr uint32_t kRoundsBetweenReports = 64;
  spin_watch.restart();
  for (uint32_t round = 1, polling_rounds = 0; live_blocks > 0; ++round) {
    if (round % kRoundsBetweenReports == 0) launch.keep_going();
    const bool has_run = run_round();
    const bool has_rested = std::exchange(has_rested_, false);
    if (has_run && !has_rested) continue;
    if (iterations > launch.options.max_loop_iterations) {
      throw deadlock_fault(*this,
                           fmt::format("the loops have gone round more than {} times, which is the limit",
                                       launch.options.max_loop_iterations));
    }
    if (land_one() && !has_rested) continue;

    is_spinning_ = true;
    const SpinWatch::Verdict verdict = spin_watch.sample(*this);
    if (verdict == SpinWatch::Verdict::stuck) throw deadlock_fault(*this, "no thread can ever go on");
    if (verdict == SpinWatch::Verdict::stuck_until_memory_changes) return Outcome::stuck;
    if (!time_out_waits() && !has_run) throw deadlock_fault(*this, "no thread can ever go on");
    if (std::exchange(has_polled_, false) && ++polling_rounds == kPollingRounds) return Outcome::polling;
  }
  while (land_one()) continue;
  return Outcome::finished;
}

}  // namespace smalt::emulator
