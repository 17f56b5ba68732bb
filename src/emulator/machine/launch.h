#pragma once

#include <smalt/emulator.h>
#include <smalt/error.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "emulator/checks/release_graph.h"
#include "emulator/checks/shadow.h"
#include "emulator/emulator.h"
#include "emulator/machine/memory.h"
#include "emulator/machine/occupancy.h"

namespace smalt::emulator {

/// Ways in which compilers depart from the PTX manual and still work on the card.
enum class Bend : uint8_t {
  unfenced_cp_async,
  unfenced_overwrite,
  same_value_stored_twice,
  unused_racing_read,
  lockstep_overwrite,
  racing_guess,
  live_barrier_initialized,
  initialized_after_fence,
  store_left_pending,
  budget_changed_twice,
  budget_changed_apart,
  register_in_flight,
  register_after_fence,
  base_offset_without_swizzle,
  unfenced_tensor_memory,
  unpipelined_operations,
  unawaited_load,
  unawaited_commit,
  shared_address_as_generic,
  unsynchronized_allocation,
  unsynchronized_deallocation,
  invalid_metadata_of_zeros,
  position_of_failed_cancel,
  unfenced_response,
  aligned_barrier_apart,
  live_barrier_overwritten,
  wait_may_miss_phase,
  wide_parity,
  narrow_elements_transposed,
};

/// Thrown in the other host threads once one has failed.
struct Cancelled {};

/// `index` as x, y and z, with x the fastest.
constexpr Dim3 coordinates(uint64_t index, const Dim3& size) {
  return {static_cast<uint32_t>(index % size[0]), static_cast<uint32_t>(index / size[0] % size[1]),
          static_cast<uint32_t>(index / size[0] / size[1])};
}

/// What all clusters of one launch share. Its methods may be called from any host thread.
class Launch {
 public:
  Launch(const Code& kernel, const LaunchShape& geometry, std::span<const std::byte> parameters,
         std::span<const Buffer> buffers, const EmulatorOptions& settings);

  const Region& parameter_region() const { return regions[buffer_count_]; }
  const Region& variable_region(uint32_t index) const { return regions[buffer_count_ + 1 + index]; }

  Dim3 position_of(BlockId block) const;
  /// For an access by a thread or its `cp.async`.
  BlockId block_of(const Stamp& stamp) const {
    return {stamp.cluster, stamp.unit % warps_per_cluster / warps_per_block};
  }
  bool is_cp_async(const Stamp& stamp) const {
    return stamp.unit >= warps_per_cluster && stamp.unit < first_free_unit;
  }
  std::string name_block(BlockId block) const;
  std::string name_agent(const Stamp& stamp) const;

  bool was_warned(Bend bend) const {
    return (warned_.load(std::memory_order_relaxed) >> static_cast<int>(bend) & 1) != 0;
  }
  /// Throws the `Fault` that `describe` makes when the launch is strict, and otherwise keeps it as a warning.
  template <typename Describe>
  void bend(Bend bend, Describe describe) {
    if (!was_warned(bend)) warn(bend, describe());
  }
  /// Passes the warnings on, at the end of the launch.
  void report_warnings(bool has_failed);

  /// Keeps the first such fault for the end of the launch. A value that seems undefined is often a race whose
  /// writer has yet to run, and the race is the better report.
  void postpone(const Fault& fault);
  bool has_postponed_fault() const { return has_postponed_.load(); }
  const Fault& postponed_fault() const { return *postponed_; }

  /// For what the kernel prints.
  void print(const std::string& text);

  void note_finished(uint32_t cluster, bool has_released);
  /// Whether a cluster has finished without releasing anything through memory.
  bool ended_silently(uint32_t cluster) const { return is_silent_[cluster].load(std::memory_order_relaxed); }
  void cancel() { is_cancelled_ = true; }
  /// Reports progress when that is due. Throws `Cancelled` after `cancel`.
  void keep_going();
  /// Reports the end, if there has been any report.
  void end_progress() const;

  /// The releases on the word at `offset` of a region. The caller holds `atomics`.
  Releases& releases_at(const Region& region, uint64_t offset, uint32_t cluster);

  const Code& code;
  const LaunchShape shape;
  const EmulatorOptions& options;
  const Card card;
  const SharedLayout shared;
  const uint32_t warps_per_block;
  const uint32_t warps_per_cluster;
  const uint32_t cluster_count;
  /// The units of agents below this are the warps, and then their `cp.async` queues.
  const uint32_t first_free_unit;
  const int registers_per_thread;
  bool needs_exit_clocks = false;
  /// Takes a cluster that has not started out of the grid, if any is left.
  std::function<std::optional<uint32_t>()> cancel_cluster;

  /// The buffers, the parameters, then the module's variables.
  std::vector<Region> regions;
  /// Held for the length of an atomic or other strong access.
  std::mutex atomics;
  ReleaseGraph releases;
  /// For each slot, its undefined lanes when a warp starts, and its own index.
  std::vector<LaneMask> undefined_at_start;
  std::vector<uint32_t> slot_numbers;

 private:
  static constexpr uint64_t kReleasePageWords = 256;

  void warn(Bend bend, const Fault& fault);
  void add_private_region(const Variable& variable, std::string name);
  bool may_be_written(const Region& region) const;
  void add_shadows();

  size_t buffer_count_;
  std::deque<std::vector<std::byte>> private_memory_;
  std::deque<Shadow> shadows_;
  std::unordered_map<uint64_t, std::array<Releases, kReleasePageWords>> release_pages_;
  std::vector<std::atomic<bool>> is_silent_;

  std::mutex callbacks_;
  std::atomic<uint32_t> warned_ = 0;
  std::map<Bend, std::string> warnings_;
  std::atomic<bool> has_postponed_ = false;
  std::optional<Fault> postponed_;
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<uint32_t> finished_count_ = 0;
  bool has_reported_ = false;
  std::chrono::steady_clock::time_point last_report_ = std::chrono::steady_clock::now();
};

/// Runs every cluster of the grid, on as many host threads as the options allow.
void run_grid(Launch& launch, uint32_t resident_clusters);

}  // namespace smalt::emulator
