#include "passes/layout_rules.h"

#include <algorithm>
#include <numeric>

#include "layout/algebra.h"
#include "layout/fragments.h"
#include "support/arithmetic.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// For the same bits as elements of `shape`.
std::optional<Layout> repacked(const Layout& layout, int axis, const Shape& shape) {
  const auto before = static_cast<int>(layout.shape()[axis]);
  const auto after = static_cast<int>(shape[axis]);
  return after > before ? layout::split_elements(layout, axis, after / before)
                        : layout::join_elements(layout, axis, before / after);
}

std::optional<Layout> repeated_to(const Layout& part, int axis, const Shape& shape) {
  if (shape[axis] % part.shape()[axis] != 0) return std::nullopt;
  return layout::repeat(part, axis, static_cast<int>(shape[axis] / part.shape()[axis]));
}

std::optional<Layout> cropped(const Layout& whole, int axis, int64_t start, const Shape& shape) {
  Shape origin(shape.size());
  origin[axis] = start;
  return layout::crop(whole, origin, shape);
}

}  // namespace

std::optional<Layout> result_layout(const Function& function, const Operation& operation,
                                    const Layout& operand) {
  if (operation.result == kNoValue) return std::nullopt;
  const Shape& shape = function[operation.result].type.shape;
  Shape kept(operand.shape().size(), -1);
  switch (operation.op) {
    case Op::broadcast:
      if (shape.empty() || element_count(shape) != element_count(operand.shape())) return std::nullopt;
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (const int64_t source = operation.as<Shape>()[axis]; source >= 0) kept[source] = axis;
      }
      return layout::project(operand, shape, kept);
    case Op::reduce:
      std::iota(kept.begin(), kept.end(), 0);
      kept[operation.as<Fold>().axis] = -1;
      return layout::project(operand, shape, kept);
    case Op::slice: {
      const std::optional<int64_t> start = function[operation.operands[1]].constant;
      if (!start || operation.as<Shape>()[1] != 1) return std::nullopt;
      return cropped(operand, static_cast<int>(operation.as<Shape>()[0]), *start, shape);
    }
    case Op::concatenate: return repeated_to(operand, static_cast<int>(operation.number()), shape);
    case Op::reshape: return layout::reshape(operand, shape);
    case Op::repack: return repacked(operand, static_cast<int>(operation.number()), shape);
    default: return std::nullopt;
  }
}

std::optional<Layout> operand_layout(const Function& function, const Operation& operation, size_t index,
                                     const Layout& result) {
  const Type& type = function[operation.operands[index]].type;
  if (is_product(operation.op))
    return index == 0 ? result : layout::mma_operand(result, type.shape, bit_size(type.dtype), index == 1);
  switch (operation.op) {
    case Op::pin_layout: return result;
    case Op::broadcast: return layout::project(result, type.shape, operation.as<Shape>());
    case Op::slice: return repeated_to(result, static_cast<int>(operation.as<Shape>()[0]), type.shape);
    case Op::concatenate: {
      const auto axis = static_cast<int>(operation.number());
      int64_t start = 0;
      for (size_t before = 0; before < index; ++before)
        start += function[operation.operands[before]].type.shape[axis];
      return cropped(result, axis, start, type.shape);
    }
    case Op::reshape: return layout::reshape(result, type.shape);
    case Op::repack: return repacked(result, static_cast<int>(operation.number()), type.shape);
    default: return std::nullopt;
  }
}

bool is_renaming(const Function& function, const Operation& operation) {
  const Layout& result = *function[operation.result].layout;
  if (operation.op != Op::concatenate &&
      result_layout(function, operation, *function[operation.operands[0]].layout) == result)
    return true;
  if (operation.op == Op::slice) return false;
  for (size_t index = 0; index < operation.operands.size(); ++index) {
    if (operand_layout(function, operation, index, result) != *function[operation.operands[index]].layout)
      return false;
  }
  return true;
}

}  // namespace smalt::passes
