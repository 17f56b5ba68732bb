#include <unordered_set>

#include "passes/passes.h"

namespace smalt::passes {

using namespace ir;

void forward_cells(Function& function) {
  std::unordered_set<ValueId> changed;
  walk(function.body, [&](const Operation& operation) {
    if (operation.op == Op::write || is_product(operation.op)) changed.insert(operation.operands[0]);
  });

  // The value behind each unchanged cell, and behind each read of one.
  std::unordered_map<ValueId, ValueId> contents;
  std::unordered_map<ValueId, ValueId> reads;
  walk(function.body, [&](const Operation& operation) {
    if (operation.op == Op::variable && !changed.contains(operation.result)) {
      const ValueId initial = operation.operands[0];
      contents[operation.result] = reads.contains(initial) ? reads[initial] : initial;
    } else if (operation.op == Op::read && contents.contains(operation.operands[0])) {
      reads[operation.result] = contents[operation.operands[0]];
    }
  });
  replace_uses(function.body, reads);
}

}  // namespace smalt::passes
