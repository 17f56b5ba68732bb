#include "emulator/checks/release_graph.h"

#include <smalt/error.h>

namespace smalt::emulator {

Releases ReleaseGraph::append(Node node) {
  if (nodes_.size() >= size_t{1} << 28) {
    throw Error(ErrorCode::limit_exceeded, {}, "the kernel releases and acquires too often to be checked",
                "turn the checks off, or make atomics that order nothing relaxed");
  }
  nodes_.push_back(node);
  return nodes_.size() - 1;
}

Releases ReleaseGraph::add(Release release) {
  const std::lock_guard lock(mutex_);
  releases_.push_back(std::move(release));
  return append({static_cast<Releases>(releases_.size() - 1), 0});
}

Releases ReleaseGraph::unite(Releases newer, Releases older) {
  if (newer == older || older == 0) return newer;
  if (newer == 0) return older;
  const std::lock_guard lock(mutex_);
  const auto holds = [&](Releases set, Releases part) {
    return nodes_[set].older != 0 && (nodes_[set].newer == part || nodes_[set].older == part);
  };
  if (holds(newer, older)) return newer;
  return holds(older, newer) ? older : append({newer, older});
}

Releases ReleaseGraph::acquirable(Releases chain, Scope scope, BlockId block) {
  // Releases out of scope are dropped from the front of the chain only. That finds a scope that is too narrow
  // at a bounded cost, and what it lets through can hide a race but not invent one.
  constexpr int kMaxDropped = 256;
  const std::lock_guard lock(mutex_);
  for (int dropped = 0; chain != 0 && dropped < kMaxDropped; ++dropped) {
    Releases newest = chain;
    while (nodes_[newest].older != 0) newest = nodes_[newest].newer;
    const Release& release = releases_[nodes_[newest].newer];
    if (is_within(std::min(scope, release.scope), block, release.block)) break;
    chain = nodes_[chain].older;
  }
  return chain;
}

void ReleaseGraph::Search::visit(Releases releases) {
  if (releases != 0 && visited_.insert(releases).second) frontier_.push(releases);
}

const Clock& ReleaseGraph::Search::find(ReleaseGraph& graph, Releases root, uint32_t cluster,
                                        const std::function<bool(const Clock&)>& is_enough) {
  if (root != root_) {
    *this = {};
    root_ = root;
    visit(root);
  }
  const Clock& wanted = by_cluster_[cluster];
  if (is_enough(wanted)) return wanted;
  const std::lock_guard lock(graph.mutex_);
  while (!frontier_.empty()) {
    const Node node = graph.nodes_[frontier_.top()];
    frontier_.pop();
    if (node.older != 0) {
      visit(node.newer);
      visit(node.older);
      continue;
    }
    const Release& release = graph.releases_[node.newer];
    visit(release.clock->releases);
    Clock& known = by_cluster_[release.block.cluster];
    known.releases = release.clock->releases;  // So that the join adds no node.
    known.proxied_releases = release.clock->proxied_releases;
    known.join(*release.clock, Carry::everything, graph);
    known.executed.raise(release.threads, release.time);
    known.visible.raise(release.threads, release.time);
    if (release.block.cluster == cluster && is_enough(wanted)) break;
  }
  return wanted;
}

}  // namespace smalt::emulator
