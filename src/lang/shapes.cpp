#include <smalt/value.h>

#include <numeric>

#include "lang/operands.h"

namespace smalt {

using lang::Trace;

Value full(const Shape& shape, Operand value, DType dtype) {
  return broadcast({cast(value, dtype), value.where()}, shape);
}

Value iota(const Shape& shape, int axis, SourceLocation where) {
  Trace& trace = Trace::at(where);
  lang::check_tile_shape(trace, shape);
  lang::check_axis(trace, axis, shape.size());
  return trace.wrap(trace.builder().value(ir::Op::iota, {i32, shape}, {}, axis));
}

Value broadcast(Operand x, const Shape& shape) {
  Trace& trace = Trace::at(x.where());
  if (!shape.empty()) lang::check_tile_shape(trace, shape);
  const ir::ValueId value = lang::convert(trace, x, lang::dtype_of(trace, x));
  return trace.wrap(lang::broadcast_to(trace, value, shape, "the shape asked for"));
}

Value expand_dims(Operand x, int axis) {
  Trace& trace = Trace::at(x.where());
  const ir::ValueId value = lang::convert(trace, x, lang::dtype_of(trace, x));
  ir::Type type = trace.type(value);
  lang::check_axis(trace, axis, type.shape.size() + 1);
  Shape sources(type.shape.size());
  std::iota(sources.begin(), sources.end(), 0);
  sources.insert(sources.begin() + axis, -1);
  type.shape.insert(type.shape.begin() + axis, 1);
  lang::check_tile_shape(trace, type.shape);
  return trace.wrap(trace.builder().value(ir::Op::broadcast, type, {value}, sources));
}

}  // namespace smalt
