#pragma once

#include <memory>
#include <vector>

#include "emulator/checks/clock.h"
#include "emulator/checks/release_graph.h"

namespace smalt::emulator {

/// What must lie between an earlier access and a later one.
enum class Link : uint8_t {
  executed,
  visible,
  visible_or_init_fence,
  proxied_global,
  proxied_shared,
  proxied_map,
  proxied_read,
};

/// What happens before each thread of one warp. Lanes that have synchronised alike share a view, so that the
/// usual cost is one clock for the warp and not 32.
class WarpOrder {
 public:
  struct View {
    LaneMask lanes = 0;
    Clock clock;
    /// What the last release fence covered, which a relaxed write then publishes.
    Release fenced;
    Releases fenced_node = 0;
    /// What relaxed reads have seen, which an acquire fence then takes.
    Releases observed = 0;
    /// A copy of `clock` for releases through memory, kept while nothing is learned.
    std::shared_ptr<const Clock> snapshot;
    /// `clock.tensor_fenced` at the last `tcgen05.fence::after_thread_sync`. It passes to no other warp.
    Times tensor_ready;
  };

  explicit WarpOrder(ReleaseGraph& graph) : graph_(graph) {}

  /// `copy_unit` is the unit of the threads' `cp.async` queues.
  void start(BlockId block, uint32_t unit, uint32_t copy_unit);

  /// For an access by `lanes` at this moment.
  Stamp stamp(LaneMask lanes) const {
    return {.time = time_, .lanes = lanes, .cluster = block_.cluster, .unit = unit_};
  }
  Agent copy_queues(LaneMask lanes) const { return {copy_unit_, lanes}; }
  const std::vector<View>& views() const { return views_; }
  bool has_fenced(LaneMask lanes, Scope scope) const;

  void release(LaneMask lanes, Clock& into, Carry carry);
  /// A relaxed arrival: it carries the values of writes only as far as a fence of `scope` went before it.
  void release_relaxed(LaneMask lanes, Clock& into, Scope scope);
  void acquire(LaneMask lanes, const Clock& from, Carry carry);
  /// Takes the values of writes from `from` at the next acquire fence.
  void acquire_relaxed(LaneMask lanes, const Clock& from);
  /// Acquires a clock into which `lanes` have released everything, and which so replaces their views.
  void leave_barrier(LaneMask lanes, const Clock& from);
  /// Orders `lanes` with each other.
  void synchronize(LaneMask lanes);
  /// The lanes have waited for `agent` to reach `time`.
  void learn(LaneMask lanes, Agent agent, uint32_t time);
  /// Each lane's own `cp.async` copies up to its time have landed. No other lane knows yet.
  void finish_copies(const PerLane<uint32_t>& times);

  /// Counts a wait for an mbarrier that `lanes` have passed, and returns its number.
  uint32_t pass_wait(LaneMask lanes);
  /// For asynchronous work, which comes after the waits that `lanes` know of.
  void pass_on_waits(LaneMask lanes, Times& into) const;
  void learn_waits(LaneMask lanes, const Times& from);

  void fence(LaneMask lanes, Scope scope, bool acquires, bool releases);
  void fence_proxy(LaneMask lanes, Proxy proxy);
  /// What a `fence.proxy.async` does for the reads of shared memory before it.
  void fence_reads(LaneMask lanes);
  void fence_barrier_init(LaneMask lanes);
  /// The two forms of `tcgen05.fence`.
  void fence_before_sync(LaneMask lanes);
  void fence_after_sync(LaneMask lanes);

  /// What a strong write publishes. With `Scope::none` it is relaxed.
  Releases publish(LaneMask lanes, Scope release_scope);
  /// A strong read has seen a location with these releases. With `Scope::none` it is relaxed.
  void observe(LaneMask lanes, Releases chain, Scope acquire_scope);

  /// The lanes of the unit of `earlier` whose accesses up to its time are linked to all lanes of `view`.
  LaneMask known_lanes(const View& view, const Stamp& earlier, Link link);
  /// Likewise, for the view that holds `lane`.
  LaneMask known_lanes(int lane, const Stamp& earlier, Link link);
  /// Whether each lane of `earlier` is ordered before the same lane of this warp, by program order.
  bool is_own(const Stamp& earlier) const;

 private:
  /// Splits views until `lanes` are a union of some, and applies `change` to those.
  template <typename Change>
  void change_views(LaneMask lanes, Change change);
  void add_own(LaneMask lanes, Times& times) const;
  void add_own_copies(LaneMask lanes, Times& times) const;
  Release release_of(View& view, LaneMask lanes, Scope scope);

  ReleaseGraph& graph_;
  BlockId block_;
  uint32_t unit_ = 0;
  uint32_t copy_unit_ = 0;
  uint32_t time_ = 1;
  uint32_t wait_count_ = 0;
  PerLane<uint32_t> copies_finished_{};
  bool has_finished_copies_ = false;
  std::vector<View> views_;
  /// Views that were merged away, kept for their memory.
  std::vector<View> spare_views_;
  /// Waiting for an acquire fence, from relaxed waits on barriers.
  Clock unfenced_;
  std::array<ReleaseGraph::Search, 2> searches_;
};

}  // namespace smalt::emulator
