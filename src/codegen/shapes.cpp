#include "codegen/emitter.h"

namespace smalt::codegen {
namespace {

using ir::Op;

Elements iota(Emitter& emitter, const layout::Layout& layout, int64_t axis) {
  const Term first = emitter.thread_position(layout)[axis];
  Elements elements;
  for (int index = 0; index < layout.register_count(); ++index) {
    elements.push_back({emitter.out.add(first, Term::of(layout.register_position(index)[axis]))});
  }
  return elements;
}

/// A broadcast or a slice moves no data: each register of the result is one of the operand's.
Elements rename(Emitter& emitter, const ir::Operation& operation) {
  const layout::Layout& layout = *emitter.function[operation.result].layout;
  const ir::ValueInfo& source = emitter.function[operation.operands[0]];
  const Elements& held = emitter.elements(operation.operands[0]);
  Elements elements(layout.register_count(), held.front());
  if (source.type.is_scalar()) return elements;

  const auto& attribute = std::get<Shape>(operation.attribute);
  for (int index = 0; index < layout.register_count(); ++index) {
    const Shape position = layout.register_position(index);
    Shape from(source.type.shape.size());
    for (size_t axis = 0; axis < position.size(); ++axis) {
      if (operation.op == Op::slice) {
        from[axis] = attribute[axis] + position[axis];
      } else if (attribute[axis] >= 0) {
        from[attribute[axis]] = position[axis];
      }
    }
    elements[index] = held[source.layout->register_at(from)];
  }
  return elements;
}

}  // namespace

bool emit_shape(Emitter& emitter, const ir::Operation& operation) {
  if (operation.op == Op::iota) {
    emitter.define(operation.result,
                   iota(emitter, *emitter.function[operation.result].layout, operation.number()));
  } else if (operation.op == Op::broadcast || operation.op == Op::slice) {
    emitter.define(operation.result, rename(emitter, operation));
  } else {
    return false;
  }
  return true;
}

}  // namespace smalt::codegen
