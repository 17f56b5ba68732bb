#include "passes/analysis.h"

#include <algorithm>
#include <utility>

namespace smalt::passes {
namespace {

using namespace ir;

/// Index arithmetic is shallow, and this bounds the work on anything that is not.
constexpr int kMaxDepth = 8;

class Dependencies {
 public:
  explicit Dependencies(const Function& function) : sources_(function.values.size()) {
    index(function.setup, kNoNode);
    index(function.body, kNoNode);
  }

  std::unordered_set<const Operation*> needed_by(const Predicate& is_root) {
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      if (is_root(*nodes_[node].operation)) mark(node);
    }
    std::unordered_set<const Operation*> needed(nodes_.size());
    while (!pending_.empty()) {
      const Node& node = nodes_[pending_.back()];
      pending_.pop_back();
      needed.insert(node.operation);
      mark(node.parent);
      mark(node.exit);
      for (ValueId operand : node.operation->operands) {
        for (int source : std::exchange(sources_[operand], {})) mark(source);
      }
    }
    return needed;
  }

 private:
  static constexpr int kNoNode = -1;

  struct Node {
    const Operation* operation;
    int parent;
    int exit = kNoNode;  ///< Of a `repeat`.
    bool is_marked = false;
  };

  void index(const Region& region, int parent) {
    for (const Operation& operation : region) {
      const auto node = static_cast<int>(nodes_.size());
      nodes_.push_back({&operation, parent});
      if (operation.result != kNoValue) sources_[operation.result].push_back(node);
      if (operation.op == Op::write) sources_[operation.operands[0]].push_back(node);
      if (operation.op == Op::break_unless) nodes_[parent].exit = node;
      index(operation.body, node);
    }
  }

  void mark(int node) {
    if (node != kNoNode && !std::exchange(nodes_[node].is_marked, true)) pending_.push_back(node);
  }

  std::vector<Node> nodes_;
  std::vector<std::vector<int>> sources_;  // For each value, the operations that give it contents.
  std::vector<int> pending_;
};

}  // namespace

bool any_within(const Operation& operation, const Predicate& holds) {
  return holds(operation) || any_within(operation.body, holds);
}

bool any_within(const Region& region, const Predicate& holds) {
  return std::ranges::any_of(region,
                             [&](const Operation& operation) { return any_within(operation, holds); });
}

std::unordered_set<const Operation*> needed_by(const Function& function, const Predicate& is_root) {
  return Dependencies(function).needed_by(is_root);
}

std::optional<int> accessed_memory(const Function& function, const Operation& operation) {
  if (operation.op == Op::load || operation.op == Op::store)
    return function[operation.operands.back()].view->argument;
  const auto* access = std::get_if<Access>(&operation.attribute);
  return access != nullptr ? std::optional(access->argument) : std::nullopt;
}

bool is_synchronized_by_author(const Function& function) {
  return any_within(function.body, [](const Operation& operation) {
    return operation.op == Op::role || operation.op == Op::warp_index;
  });
}

std::string lone_thread_obstacle(const Function& function, const Operation& operation) {
  if (operation.result != kNoValue && function[operation.result].type.is_tile()) return "a tile in registers";
  if (operation.op == Op::warp_index || operation.op == Op::barrier_test || operation.op == Op::stolen_block)
    return std::string(info(operation.op).name) + "()";
  const std::optional<int> memory = accessed_memory(function, operation);
  if (memory && (*memory == kShared || function.launch.uses[*memory].is_stored))
    return "memory that the kernel changes";
  return {};
}

std::unordered_set<ValueId> accumulators_of(const Function& function) {
  std::unordered_set<ValueId> cells;
  walk(function.body, [&](const Operation& operation) {
    if (is_product(operation.op)) cells.insert(operation.operands[0]);
  });
  return cells;
}

const Operation* Origins::of(ValueId value) const {
  const auto found = definitions_.find(value);
  return found == definitions_.end() ? nullptr : &found->second;
}

bool Origins::is_zero(ValueId value) const {
  const Operation* made = of(value);
  if (made != nullptr && made->op == Op::broadcast) value = made->operands[0];
  return function_[value].constant == 0;
}

bool Origins::may_change_after(ValueId value, ValueId earlier, int depth) const {
  const Operation* made = of(value);
  if (made == nullptr || made->op == Op::parameter || value < earlier) return false;
  if (info(made->op).kind != OpKind::elementwise || depth == kMaxDepth) return true;
  return std::ranges::any_of(made->operands,
                             [&](ValueId operand) { return may_change_after(operand, earlier, depth + 1); });
}

bool Origins::is_nonnegative(ValueId value, int depth) const {
  if (const std::optional<int64_t> known = function_[value].constant) return *known >= 0;
  const Operation* made = of(value);
  if (made == nullptr || depth == kMaxDepth) return false;
  const auto holds = [&](ValueId operand) { return is_nonnegative(operand, depth + 1); };
  switch (made->op) {
    case Op::bound_index:
    case Op::tile_index:
    case Op::block_index:
    case Op::warp_index:
    case Op::cluster_rank: return true;
    case Op::parameter: return made->as<Parameter>().kind != Parameter::Kind::scalar;
    case Op::loop: return holds(made->operands[0]);
    case Op::maximum: return std::ranges::any_of(made->operands, holds);
    case Op::add:
    case Op::multiply:
    case Op::divide:
    case Op::remainder:
    case Op::minimum: return std::ranges::all_of(made->operands, holds);
    default: return false;
  }
}

bool Origins::are_equal(ValueId first, ValueId second, int depth) const {
  if (first == second) return true;
  if (function_[first].constant) return function_[first].constant == function_[second].constant;
  const Operation* a = of(first);
  const Operation* b = of(second);
  if (a == nullptr || b == nullptr || a->op != b->op || depth == kMaxDepth) return false;
  if (a->op == Op::parameter) return a->as<Parameter>() == b->as<Parameter>();
  return a->op < Op::cast &&
         std::ranges::equal(
             a->operands, b->operands, [&](ValueId x, ValueId y) { return are_equal(x, y, depth + 1); });
}

}  // namespace smalt::passes
