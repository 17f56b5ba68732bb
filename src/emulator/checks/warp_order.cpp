#include "emulator/checks/warp_order.h"

#include <algorithm>
#include <utility>

#include "emulator/numeric/warp_kernels.h"

namespace smalt::emulator {
namespace {

LaneMask lanes_linked(const Clock& clock, const Stamp& earlier, Link link) {
  const auto reaching = [&](const Times& times) { return times.reaching(earlier.unit, earlier.time); };
  switch (link) {
    case Link::executed: return reaching(clock.executed);
    case Link::visible: return reaching(clock.visible);
    case Link::visible_or_init_fence: return reaching(clock.visible) | reaching(clock.barrier_inits);
    case Link::proxied_global: return reaching(clock.proxied[kAsyncGlobal]);
    case Link::proxied_shared: return reaching(clock.proxied[kAsyncShared]);
    case Link::proxied_map: return reaching(clock.proxied[kTensorMapProxy]);
    case Link::proxied_read: return reaching(clock.proxied_reads);
  }
  return 0;
}

}  // namespace

void WarpOrder::start(BlockId block, uint32_t unit, uint32_t copy_unit) {
  block_ = block;
  unit_ = unit;
  copy_unit_ = copy_unit;
  time_ = 1;
  wait_count_ = 0;
  copies_finished_ = {};
  has_finished_copies_ = false;
  unfenced_.clear();
  views_.resize(1);
  Clock clock = std::move(views_[0].clock);
  clock.clear();
  clock.started_blocks = 1U << block.rank;
  views_[0] = {.lanes = kAllLanes, .clock = std::move(clock)};
}

template <typename Change>
void WarpOrder::change_views(LaneMask lanes, Change change) {
  for (size_t index = 0, count = views_.size(); index < count; ++index) {
    if ((views_[index].lanes & lanes) == 0) continue;
    if (const LaneMask others = views_[index].lanes & ~lanes; others != 0) {
      if (spare_views_.empty()) spare_views_.emplace_back();
      views_.push_back(std::move(spare_views_.back()));
      spare_views_.pop_back();
      views_.back() = views_[index];
      views_.back().lanes = others;
      views_[index].lanes &= lanes;
    }
    change(views_[index]);
  }
}

void WarpOrder::add_own_copies(LaneMask lanes, Times& times) const {
  if (!has_finished_copies_) return;
  while (lanes != 0) {
    const uint32_t time = copies_finished_[first_lane(lanes)];
    const LaneMask alike = lanes_holding(copies_finished_, time) & lanes;
    times.raise(copy_queues(alike), time);
    lanes &= ~alike;
  }
}

void WarpOrder::add_own(LaneMask lanes, Times& times) const {
  times.raise({unit_, lanes}, time_);
  add_own_copies(lanes, times);
}

void WarpOrder::release(LaneMask lanes, Clock& into, Carry carry) {
  for (const View& view : views_) {
    if ((view.lanes & lanes) != 0) into.join(view.clock, carry, graph_);
  }
  add_own(lanes, into.executed);
  if (carry == Carry::everything) add_own(lanes, into.visible);
  ++time_;
}

bool WarpOrder::has_fenced(LaneMask lanes, Scope scope) const {
  return std::any_of(views_.begin(), views_.end(), [&](const View& view) {
    return (view.lanes & lanes) != 0 && view.fenced.scope >= scope;
  });
}

void WarpOrder::release_relaxed(LaneMask lanes, Clock& into, Scope scope) {
  for (const View& view : views_) {
    if ((view.lanes & lanes) == 0) continue;
    into.barrier_inits.join(view.clock.barrier_inits);
    if (view.fenced.scope < scope) continue;
    into.join(*view.fenced.clock, Carry::everything, graph_);
    into.visible.raise({unit_, view.fenced.threads.lanes & lanes}, view.fenced.time);
  }
  release(lanes, into, Carry::execution);
}

void WarpOrder::acquire(LaneMask lanes, const Clock& from, Carry carry) {
  change_views(lanes, [&](View& view) {
    view.clock.join(from, carry, graph_);
    view.snapshot.reset();
  });
}

void WarpOrder::acquire_relaxed(LaneMask lanes, const Clock& from) {
  acquire(lanes, from, Carry::execution);
  unfenced_.join(from, Carry::everything, graph_);
}

void WarpOrder::synchronize(LaneMask lanes) {
  change_views(lanes, [](View& /*view*/) {});
  View* merged = nullptr;
  for (View& view : views_) {
    if ((view.lanes & lanes) == 0) continue;
    if (merged == nullptr) {
      merged = &view;
      continue;
    }
    merged->clock.join(view.clock, Carry::everything, graph_);
    merged->tensor_ready.join(view.tensor_ready);
    merged->observed = graph_.unite(merged->observed, view.observed);
    if (view.fenced.time > merged->fenced.time) {
      merged->fenced = view.fenced;
      merged->fenced_node = view.fenced_node;
    }
    merged->lanes |= std::exchange(view.lanes, 0);
  }
  if (merged == nullptr) return;
  add_own(lanes, merged->clock.executed);
  add_own(lanes, merged->clock.visible);
  merged->snapshot.reset();
  ++time_;
  for (size_t index = views_.size(); index-- > 0;) {
    if (views_[index].lanes != 0) continue;
    spare_views_.push_back(std::move(views_[index]));
    views_.erase(views_.begin() + index);
  }
}

void WarpOrder::leave_barrier(LaneMask lanes, const Clock& from) {
  if (views_.size() > 1) synchronize(lanes);
  acquire(lanes, from, Carry::everything);
}

void WarpOrder::learn(LaneMask lanes, Agent agent, uint32_t time) {
  change_views(lanes, [&](View& view) {
    view.clock.executed.raise(agent, time);
    view.snapshot.reset();
  });
}

void WarpOrder::finish_copies(const PerLane<uint32_t>& times) {
  raise_to(copies_finished_.data(), times.data(), kWarpSize);
  has_finished_copies_ = true;
  for (View& view : views_) view.snapshot.reset();
}

uint32_t WarpOrder::pass_wait(LaneMask lanes) {
  ++wait_count_;
  change_views(lanes, [&](View& view) { view.clock.waits.raise(waiter_of(unit_), wait_count_); });
  return wait_count_;
}

void WarpOrder::pass_on_waits(LaneMask lanes, Times& into) const {
  for (const View& view : views_) {
    if ((view.lanes & lanes) != 0) into.join(view.clock.waits);
  }
}

void WarpOrder::learn_waits(LaneMask lanes, const Times& from) {
  change_views(lanes, [&](View& view) { view.clock.waits.join(from); });
}

Release WarpOrder::release_of(View& view, LaneMask lanes, Scope scope) {
  if (view.snapshot == nullptr) {
    auto snapshot = std::make_shared<Clock>(view.clock);
    add_own_copies(view.lanes, snapshot->executed);
    add_own_copies(view.lanes, snapshot->visible);
    view.snapshot = std::move(snapshot);
  }
  return {view.snapshot, {unit_, lanes & view.lanes}, time_, block_, scope};
}

void WarpOrder::fence(LaneMask lanes, Scope scope, bool acquires, bool releases) {
  change_views(lanes, [&](View& view) {
    if (acquires && (view.observed != 0 || unfenced_.started_blocks != 0)) {
      view.clock.releases =
          graph_.unite(graph_.acquirable(view.observed, scope, block_), view.clock.releases);
      view.clock.join(unfenced_, Carry::everything, graph_);
      view.snapshot.reset();
    }
    if (!releases) return;
    // A narrow fence does not undo a wider one before it. Keeping the wider scope can only hide a race.
    view.fenced = release_of(view, lanes, std::max(scope, view.fenced.scope));
    view.fenced_node = 0;
  });
  ++time_;
}

void WarpOrder::fence_proxy(LaneMask lanes, Proxy proxy) {
  change_views(lanes, [&](View& view) {
    Clock& clock = view.clock;
    // A bulk copy may have written a tensor map, and such writes count only as executed.
    clock.proxied[proxy].join(proxy == kTensorMapProxy ? clock.executed : clock.visible);
    add_own(view.lanes, clock.proxied[proxy]);
    clock.proxied_releases[proxy] = clock.releases;
    view.snapshot.reset();
  });
  ++time_;
}

void WarpOrder::fence_reads(LaneMask lanes) {
  change_views(lanes, [&](View& view) {
    view.clock.proxied_reads.join(view.clock.executed);
    add_own(view.lanes, view.clock.proxied_reads);
    view.snapshot.reset();
  });
  ++time_;
}

void WarpOrder::fence_barrier_init(LaneMask lanes) {
  change_views(lanes, [&](View& view) {
    view.clock.barrier_inits.raise({unit_, view.lanes}, time_);
    view.snapshot.reset();
  });
  ++time_;
}

void WarpOrder::fence_before_sync(LaneMask lanes) {
  change_views(lanes, [&](View& view) { view.clock.tensor_fenced.raise({unit_, view.lanes}, time_); });
  ++time_;
}

void WarpOrder::fence_after_sync(LaneMask lanes) {
  change_views(lanes, [](View& view) { view.tensor_ready = view.clock.tensor_fenced; });
}

Releases WarpOrder::publish(LaneMask lanes, Scope release_scope) {
  Releases published = 0;
  for (View& view : views_) {
    if ((view.lanes & lanes) == 0) continue;
    if (release_scope != Scope::none) {
      published = graph_.unite(graph_.add(release_of(view, lanes, release_scope)), published);
    } else if (view.fenced.scope != Scope::none) {
      if (view.fenced_node == 0) view.fenced_node = graph_.add(view.fenced);
      published = graph_.unite(view.fenced_node, published);
    }
  }
  if (release_scope != Scope::none) ++time_;
  return published;
}

void WarpOrder::observe(LaneMask lanes, Releases chain, Scope acquire_scope) {
  if (chain == 0) return;
  const Releases acquired =
      acquire_scope == Scope::none ? 0 : graph_.acquirable(chain, acquire_scope, block_);
  change_views(lanes, [&](View& view) {
    if (acquired == 0) {
      view.observed = graph_.unite(chain, view.observed);
      return;
    }
    const Releases before = std::exchange(view.clock.releases, graph_.unite(acquired, view.clock.releases));
    if (view.clock.releases != before) view.snapshot.reset();
  });
}

LaneMask WarpOrder::known_lanes(const View& view, const Stamp& earlier, Link link) {
  LaneMask known = earlier.cluster == block_.cluster ? lanes_linked(view.clock, earlier, link) : 0;
  const auto search = [&](ReleaseGraph::Search& walk, Releases root, Link wanted) {
    if (root == 0 || (earlier.lanes & ~known) == 0) return;
    const auto is_enough = [&](const Clock& clock) {
      return (earlier.lanes & ~known & ~lanes_linked(clock, earlier, wanted)) == 0;
    };
    known |= lanes_linked(walk.find(graph_, root, earlier.cluster, is_enough), earlier, wanted);
  };
  const auto& fenced = view.clock.proxied_releases;
  if (link == Link::proxied_global) search(searches_[1], fenced[kAsyncGlobal], Link::visible);
  if (link == Link::proxied_shared) search(searches_[1], fenced[kAsyncShared], Link::visible);
  if (link == Link::proxied_map) search(searches_[1], fenced[kTensorMapProxy], Link::executed);
  if (link == Link::proxied_read) search(searches_[1], fenced[kAsyncShared], Link::executed);
  search(searches_[0], view.clock.releases, link);
  return known;
}

LaneMask WarpOrder::known_lanes(int lane, const Stamp& earlier, Link link) {
  const auto holds_lane = [&](const View& view) { return (view.lanes & lane_bit(lane)) != 0; };
  return known_lanes(*std::find_if(views_.begin(), views_.end(), holds_lane), earlier, link);
}

bool WarpOrder::is_own(const Stamp& earlier) const {
  if (earlier.cluster != block_.cluster) return false;
  if (earlier.unit == unit_) return true;
  if (earlier.unit != copy_unit_) return false;
  for (int lane : each_bit(earlier.lanes)) {
    if (copies_finished_[lane] < earlier.time) return false;
  }
  return true;
}

}  // namespace smalt::emulator
