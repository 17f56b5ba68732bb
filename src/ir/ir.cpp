#include "ir/ir.h"

#include <algorithm>

namespace smalt::ir {

ValueId Function::add_value(ValueInfo value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size()) - 1;
}

int64_t Function::tensor_columns() const {
  int64_t columns = 0;
  for (const TensorBuffer& buffer : tensor_buffers) columns += buffer.columns;
  return columns;
}

int Function::add_shared_buffer(SharedBuffer buffer) {
  shared_buffers.push_back(std::move(buffer));
  return static_cast<int>(shared_buffers.size()) - 1;
}

bool contains(const Region& region, Op op) {
  return std::ranges::any_of(region, [op](const Operation& operation) {
    return operation.op == op || contains(operation.body, op);
  });
}

void replace_uses(Region& region, const std::unordered_map<ValueId, ValueId>& replacements) {
  walk(region, [&](Operation& operation) {
    for (ValueId& operand : operation.operands) {
      if (const auto found = replacements.find(operand); found != replacements.end()) operand = found->second;
    }
  });
}

Definitions definitions_in(const Region& region) {
  Definitions definitions;
  walk(region, [&](const Operation& made) {
    if (made.result == kNoValue) return;
    definitions[made.result] = {made.op, made.operands, made.result, made.attribute, made.role, made.where};
  });
  return definitions;
}

}  // namespace smalt::ir
