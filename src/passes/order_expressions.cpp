#include <algorithm>
#include <span>
#include <utility>

#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

bool can_move(const Operation& operation) {
  const OpKind kind = info(operation.op).kind;
  const auto* access = std::get_if<Access>(&operation.attribute);
  return (kind == OpKind::elementwise || kind == OpKind::pure) && operation.op != Op::variable &&
         operation.op != Op::acquire && operation.op != Op::barrier_test &&
         !(access != nullptr && access->ordering);
}

class Ordering {
 public:
  explicit Ordering(const Function& function)
      : unseen_uses_(function.values.size()), heights_(unseen_uses_.size()), places_(unseen_uses_.size()) {
    walk(function.body, [&](const Operation& operation) {
      for (ValueId operand : operation.operands) ++unseen_uses_[operand];
    });
  }

  /// An expression is a run of operations that serve only its last one.
  void order(Region& region) {
    for (size_t end = region.size(), begin = 0; end > 0; end = begin) {
      order(region[end - 1].body);
      for (begin = end - 1;; --begin) {
        for (ValueId operand : region[begin].operands) --unseen_uses_[operand];
        if (begin == 0 || !can_move(region[begin - 1]) || unseen_uses_[region[begin - 1].result] != 0) break;
      }
      const std::span expression(region.begin() + begin, region.begin() + end);
      for (const Operation& operation : expression) {
        for (ValueId operand : operation.operands) ++unseen_uses_[operand];
      }
      if (expression.size() > 2) order_depth_first(expression);
    }
  }

 private:
  /// The tallest operand goes first, which keeps few tiles alive and reads an accumulator late.
  void order_depth_first(std::span<Operation> expression) {
    for (size_t place = 0; place + 1 < expression.size(); ++place) {
      const ValueId result = expression[place].result;
      places_[result] = place;
      heights_[result] = 1;
      for (ValueId operand : expression[place].operands)
        heights_[result] = std::max(heights_[result], heights_[operand] + 1);
    }
    Region ordered;
    ordered.reserve(expression.size());
    std::vector<size_t> path{expression.size() - 1};
    while (!path.empty()) {
      Operation& operation = expression[path.back()];
      const auto next = std::ranges::max_element(operation.operands, {},
                                                 [&](ValueId operand) { return heights_[operand]; });
      if (next != operation.operands.end() && std::exchange(heights_[*next], 0) != 0) {
        path.push_back(places_[*next]);
      } else {
        ordered.push_back(std::move(operation));
        path.pop_back();
      }
    }
    std::ranges::move(ordered, expression.begin());
  }

  std::vector<int> unseen_uses_;
  std::vector<int> heights_;  // 0 but for the operations of the expression that are yet to be placed.
  std::vector<size_t> places_;
};

}  // namespace

void order_expressions(Function& function) { Ordering(function).order(function.body); }

}  // namespace smalt::passes
