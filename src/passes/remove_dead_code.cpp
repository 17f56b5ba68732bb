#include <utility>

#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// Marks from the effects backwards, so a cell that only feeds itself dies with its assignments.
class Liveness {
 public:
  explicit Liveness(const Function& function) : sources_(function.values.size()) {
    index(function.setup, kNoNode);
    index(function.body, kNoNode);
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      const Operation& operation = *nodes_[node].operation;
      if (info(operation.op).kind == OpKind::effect) mark(node);
    }
    while (!pending_.empty()) {
      const Node& node = nodes_[pending_.back()];
      pending_.pop_back();
      mark(node.parent);
      for (ValueId operand : node.operation->operands) {
        for (int source : std::exchange(sources_[operand], {})) mark(source);
      }
    }
  }

  /// Visits the operations in the order in which `index` numbered them.
  void sweep(Region& region) {
    Region kept;
    for (Operation& operation : region) {
      const bool is_live = nodes_[swept_++].is_live;
      sweep(operation.body);
      if (is_live) kept.push_back(std::move(operation));
    }
    region = std::move(kept);
  }

 private:
  static constexpr int kNoNode = -1;

  struct Node {
    const Operation* operation;
    int parent;
    bool is_live = false;
  };

  void index(const Region& region, int parent) {
    for (const Operation& operation : region) {
      const auto node = static_cast<int>(nodes_.size());
      nodes_.push_back({&operation, parent});
      if (operation.result != kNoValue) sources_[operation.result].push_back(node);
      if (operation.op == Op::write) sources_[operation.operands[0]].push_back(node);
      index(operation.body, node);
    }
  }

  void mark(int node) {
    if (node != kNoNode && !std::exchange(nodes_[node].is_live, true)) pending_.push_back(node);
  }

  std::vector<Node> nodes_;
  std::vector<std::vector<int>> sources_;  // For each value, the operations that give it contents.
  std::vector<int> pending_;
  size_t swept_ = 0;
};

}  // namespace

void remove_dead_code(Function& function) {
  Liveness liveness(function);
  liveness.sweep(function.setup);
  liveness.sweep(function.body);
}

}  // namespace smalt::passes
