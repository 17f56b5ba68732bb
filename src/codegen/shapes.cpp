#include "codegen/emitter.h"

namespace smalt::codegen {
namespace {

using ir::Op;

Elements iota(Emitter& emitter, const Layout& layout, int64_t axis) {
  const Term first = emitter.thread_position(layout)[axis];
  std::unordered_map<int64_t, Term> made;
  Elements elements;
  for (int index = 0; index < layout.register_count(); ++index) {
    const auto [term, is_new] = made.try_emplace(layout.register_position(index)[axis]);
    if (is_new) term->second = emitter.out.add(first, Term::of(term->first));
    elements.push_back({term->second});
  }
  return elements;
}

/// The operand that holds `position` of the result. `position` becomes the place in it.
ir::ValueId source_of(const ir::Function& function, const ir::Operation& operation, Shape& position) {
  const ir::ValueId first = operation.operands[0];
  if (operation.op == Op::slice)
    position[operation.as<Shape>()[0]] += function[operation.operands[1]].constant.value_or(0);
  if (operation.op == Op::broadcast) {
    Shape from(function[first].type.shape.size());
    for (size_t axis = 0; axis < position.size(); ++axis) {
      if (const int64_t source = operation.as<Shape>()[axis]; source >= 0) from[source] = position[axis];
    }
    position = std::move(from);
  }
  if (operation.op != Op::concatenate) return first;
  for (ir::ValueId part : std::span(operation.operands).first(operation.operands.size() - 1)) {
    const int64_t extent = function[part].type.shape[operation.number()];
    if (position[operation.number()] < extent) return part;
    position[operation.number()] -= extent;
  }
  return operation.operands.back();
}

/// Each register of the result is one of an operand's.
Elements rename(Emitter& emitter, const ir::Operation& operation) {
  const ir::Function& function = emitter.function;
  Elements elements(emitter.element_count(operation.result), emitter.elements(operation.operands[0]).front());
  if (function[operation.result].type.is_scalar() || function[operation.operands[0]].type.is_scalar())
    return elements;
  for (int index = 0; index < std::ssize(elements); ++index) {
    Shape position = function[operation.result].layout->register_position(index);
    const ir::ValueId source = source_of(function, operation, position);
    elements[index] = emitter.elements(source)[function[source].layout->register_at(position)];
  }
  return elements;
}

}  // namespace

bool emit_shape(Emitter& emitter, const ir::Operation& operation) {
  switch (operation.op) {
    case Op::iota:
      emitter.define(operation.result,
                     iota(emitter, *emitter.function[operation.result].layout, operation.number()));
      break;
    case Op::reshape: emitter.define(operation.result, emitter.elements(operation.operands[0])); break;
    case Op::broadcast:
    case Op::slice:
    case Op::concatenate: emitter.define(operation.result, rename(emitter, operation)); break;
    default: return false;
  }
  return true;
}

}  // namespace smalt::codegen
