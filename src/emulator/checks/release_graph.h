#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "emulator/checks/clock.h"
#include "emulator/decode/code.h"

namespace smalt::emulator {

/// Which block of which cluster.
struct BlockId {
  uint32_t cluster = 0;
  uint32_t rank = 0;
};

constexpr bool is_within(Scope scope, BlockId one, BlockId other) {
  const Scope needed =
      one.cluster != other.cluster ? Scope::device : (one.rank != other.rank ? Scope::cluster : Scope::block);
  return scope >= needed;
}

/// What a release pattern publishes.
struct Release {
  std::shared_ptr<const Clock> clock;
  /// The releasing threads' own accesses, apart from `clock` so that many releases can share that.
  Agent threads;
  uint32_t time = 0;
  BlockId block;
  Scope scope = Scope::none;
};

/// The releases through memory of a whole launch. A clock with an entry for every thread of the grid would
/// make each atomic cost as much as the grid is large. Here uniting two sets is one node, and a set is only
/// walked when two accesses conflict, which in a kernel that merely adds into an output is never.
class ReleaseGraph {
 public:
  Releases add(Release release);
  /// `newer` stays the first that `acquirable` looks at.
  Releases unite(Releases newer, Releases older);
  /// What an acquire of `scope` in `block` gets from the releases on one location.
  Releases acquirable(Releases chain, Scope scope, BlockId block);

  /// Walks a set, newest first and no further than the questions need.
  class Search {
   public:
    /// What `root` tells about `cluster`, once `is_enough` accepts that or the set is exhausted.
    const Clock& find(ReleaseGraph& graph, Releases root, uint32_t cluster,
                      const std::function<bool(const Clock&)>& is_enough);

   private:
    void visit(Releases releases);

    Releases root_ = 0;
    std::priority_queue<Releases> frontier_;
    std::unordered_set<Releases> visited_;
    std::unordered_map<uint32_t, Clock> by_cluster_;
  };

 private:
  /// A union, or with `older == 0` the release numbered `newer`.
  struct Node {
    Releases newer;
    Releases older;
  };

  Releases append(Node node);

  std::recursive_mutex mutex_;
  std::deque<Node> nodes_{Node{}};
  std::deque<Release> releases_;
};

}  // namespace smalt::emulator
