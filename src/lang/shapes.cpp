#include <smalt/value.h>

#include <algorithm>
#include <numeric>

#include "lang/operands.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt {

using ir::Op;
using lang::Trace;

Value full(const Shape& shape, Operand value, DType dtype) {
  return broadcast({cast(value, dtype), value.where()}, shape);
}

Value iota(const Shape& shape, int axis, SourceLocation where) {
  Trace& trace = Trace::at(where);
  lang::check_tile_shape(trace, shape);
  return trace.wrap(
      trace.builder().value(Op::iota, {i32, shape}, {}, lang::axis_of(trace, axis, shape.size())));
}

Value broadcast(Operand x, const Shape& shape) {
  Trace& trace = Trace::at(x.where());
  if (!shape.empty()) lang::check_tile_shape(trace, shape);
  return trace.wrap(lang::broadcast_to(trace, lang::value_of(trace, x), shape, "the shape asked for"));
}

Value expand_dims(Operand x, int axis) {
  Trace& trace = Trace::at(x.where());
  const ir::ValueId value = lang::value_of(trace, x);
  Shape shape = trace.type(value).shape;
  axis = lang::axis_of(trace, axis, shape.size() + 1);
  Shape sources(shape.size());
  std::iota(sources.begin(), sources.end(), 0);
  sources.insert(sources.begin() + axis, -1);
  shape.insert(shape.begin() + axis, 1);
  lang::check_tile_shape(trace, shape);
  return trace.wrap(trace.builder().broadcast(value, shape, sources));
}

Value transpose(Operand x, std::vector<int> order) {
  Trace& trace = Trace::at(x.where());
  const ir::ValueId value = lang::value_of(trace, x);
  const Shape before = trace.type(value).shape;
  order = lang::permutation_of(trace, std::move(order), before.size());
  Shape shape(order.size());
  std::ranges::transform(order, shape.begin(), [&](int axis) { return before[axis]; });
  return trace.wrap(trace.builder().broadcast(value, shape, {order.begin(), order.end()}));
}

Value reshape(Operand x, Shape shape) {
  Trace& trace = Trace::at(x.where());
  const ir::ValueId value = lang::value_of(trace, x);
  const ir::Type type = trace.type(value);
  shape = lang::reshaped_shape(trace, type.shape, std::move(shape));
  if (shape == type.shape) return trace.wrap(value);
  if (element_count(shape) == 1) return trace.wrap(trace.builder().broadcast(value, shape));
  return trace.wrap(trace.builder().value(Op::reshape, {type.dtype, shape}, {value}));
}

Value slice(Operand x, int axis, Operand start, int64_t length, int64_t step) {
  Trace& trace = Trace::at(x.where());
  const ir::ValueId value = lang::value_of(trace, x);
  ir::Type type = trace.type(value);
  axis = lang::axis_of(trace, axis, type.shape.size());
  const ir::ValueId first = lang::index_of(trace, start, "a slice's start");
  const int64_t extent = std::exchange(type.shape[axis], length);
  const int64_t known = trace.function()[first].constant.value_or(step < 0 ? extent - 1 : 0);
  if (length == 1) step = 1;
  const auto is_inside = [&](int64_t position) { return position >= 0 && position < extent; };
  if (length < 1 || length > extent || step == 0 || step > extent || step < -extent || !is_inside(known) ||
      !is_inside(known + (length - 1) * step)) {
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("{} elements from {} in steps of {} are not within the {} along axis {}", length,
                           known, step, extent, axis),
               fmt::format("take 1 or more, and stay within 0 to {}", extent - 1));
  }
  return trace.wrap(trace.builder().value(Op::slice, type, {value, first}, Shape{axis, step}));
}

Value update_slice(Operand x, int axis, int64_t start, Operand part) {
  Trace& trace = Trace::at(x.where());
  const Trace::PinnedLocation pinned(trace);
  const Shape shape = detail::value_of(x).shape();
  axis = lang::axis_of(trace, axis, shape.size());
  const Value inserted = cast(part, lang::dtype_of(trace, x));
  const int64_t length = inserted.shape().at(lang::axis_of(trace, axis, inserted.shape().size()));
  const int64_t end = lang::in_range(trace, start, 0, shape[axis] - length, "the start of the part") + length;
  std::vector<Value> parts;
  if (start > 0) parts.push_back(slice(x, axis, 0, start));
  parts.push_back(inserted);
  if (end < shape[axis]) parts.push_back(slice(x, axis, end, shape[axis] - end));
  return concatenate(parts, axis);
}

Value concatenate(const std::vector<Value>& parts, int axis, SourceLocation where) {
  Trace& trace = Trace::at(where);
  lang::in_range(trace, std::ssize(parts), 1, 1024, "the number of parts");
  ir::Type whole = trace.type_of(parts[0]);
  axis = lang::axis_of(trace, axis, whole.shape.size());
  whole.shape[axis] = 0;
  std::vector<ir::ValueId> operands;
  for (const Value& part : parts) {
    const ir::Type type = trace.type(operands.emplace_back(trace.use(part)));
    Shape wanted = whole.shape;
    wanted[axis] = type.shape.size() == wanted.size() ? type.shape[axis] : 1;
    if (type.dtype != whole.dtype || type.shape != wanted) {
      trace.fail(type.shape == wanted ? ErrorCode::dtype_mismatch : ErrorCode::shape_mismatch,
                 fmt::format("part {} is {} {}, but the parts may differ only along axis {}",
                             operands.size() - 1, shape_text(type.shape), type.dtype, axis),
                 fmt::format("make it {} {}", shape_text(wanted), whole.dtype));
    }
    whole.shape[axis] += wanted[axis];
  }
  lang::check_tile_shape(trace, whole.shape);
  return trace.wrap(trace.builder().value(Op::concatenate, whole, std::move(operands), axis));
}

Value with_layout(Operand x, const Layout& layout, Conversion conversion) {
  Trace& trace = Trace::at(x.where());
  const ir::ValueId value = lang::value_of(trace, x);
  const ir::Type type = trace.type(value);
  if (type.shape != layout.shape() || type.is_scalar()) {
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("the layout is of {}, but the value is {}", shape_text(layout.shape()),
                           shape_text(type.shape)),
               "make the layout from the value's shape()");
  }
  return trace.wrap(
      trace.builder().value(Op::pin_layout, type, {value},
                            ir::Pin{std::make_shared<Layout>(layout), conversion == Conversion::allowed}));
}

}  // namespace smalt
