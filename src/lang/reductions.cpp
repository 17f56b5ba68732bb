#include <smalt/value.h>

#include "lang/operands.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Trace;

Value fold(Op op, Op combine, const Operand& x, int axis, bool keeps_axis) {
  Trace& trace = Trace::at(x.where());
  const DType given = lang::dtype_of(trace, x);
  const ir::ValueId input = lang::convert(trace, x, lang::working_dtype(given));
  ir::Type type = trace.type(input);
  axis = lang::axis_of(trace, axis, type.shape.size());
  if (op == Op::reduce) type.shape[axis] = 1;
  ir::Builder builder = trace.builder();
  ir::ValueId result = builder.value(op, type, {input}, ir::Fold{combine, axis});
  if (!keeps_axis) {
    Shape sources;
    for (int other = 0; other < std::ssize(type.shape); ++other) {
      if (other != axis) sources.push_back(other);
    }
    type.shape.erase(type.shape.begin() + axis);
    result = builder.broadcast(result, type.shape, sources);
  }
  const bool keeps_dtype = (combine == Op::minimum || combine == Op::maximum) &&
                           (given == boolean || lang::arithmetic_dtype(given) == given);
  return trace.wrap(keeps_dtype ? builder.cast(result, given) : result);
}

Value reduce(Op combine, const Operand& x, ReducedAxis axis, ReduceOptions options) {
  if (axis) return fold(Op::reduce, combine, x, *axis, options.keep_dims);
  const Trace::PinnedLocation pinned(Trace::at(x.where()));
  Value result = detail::value_of(x);
  for (int last = static_cast<int>(result.shape().size()) - 1; last >= 0; --last)
    result = fold(Op::reduce, combine, result, last, options.keep_dims);
  return result;
}

Value position_of(Op combine, const Operand& x, ReducedAxis axis, ReduceOptions options) {
  const Trace::PinnedLocation pinned(Trace::at(x.where()));
  const Value values = detail::value_of(x);
  const Shape shape = values.shape();
  const Value is_extreme = (values == reduce(combine, values, axis, {true})) | (values != values);
  Value position = iota(shape, axis.value_or(0));
  for (int next = 1; !axis && next < std::ssize(shape); ++next)
    position = position * shape[next] + iota(shape, next);
  return min(select(is_extreme, position, INT32_MAX), axis, options);
}

}  // namespace

Value sum(Operand x, ReducedAxis axis, ReduceOptions options) { return reduce(Op::add, x, axis, options); }
Value product(Operand x, ReducedAxis axis, ReduceOptions options) {
  return reduce(Op::multiply, x, axis, options);
}
Value max(Operand x, ReducedAxis axis, ReduceOptions options) {
  return reduce(Op::maximum, x, axis, options);
}
Value min(Operand x, ReducedAxis axis, ReduceOptions options) {
  return reduce(Op::minimum, x, axis, options);
}
Value argmax(Operand x, ReducedAxis axis, ReduceOptions options) {
  return position_of(Op::maximum, x, axis, options);
}
Value argmin(Operand x, ReducedAxis axis, ReduceOptions options) {
  return position_of(Op::minimum, x, axis, options);
}

Value cumulative_sum(Operand x, int axis) { return fold(Op::scan, Op::add, x, axis, true); }
Value cumulative_product(Operand x, int axis) { return fold(Op::scan, Op::multiply, x, axis, true); }
Value cumulative_max(Operand x, int axis) { return fold(Op::scan, Op::maximum, x, axis, true); }
Value cumulative_min(Operand x, int axis) { return fold(Op::scan, Op::minimum, x, axis, true); }

Value fill_padding(Operand x, Operand value) {
  Trace& trace = Trace::at(x.where());
  const ir::ValueId tile = lang::value_of(trace, x);
  const ir::ValueId filler =
      lang::broadcast_to(trace, lang::convert(trace, value, trace.type(tile).dtype), {}, "the fill");
  return trace.wrap(trace.builder().value(Op::fill_padding, trace.type(tile), {tile, filler}));
}

Value keep_padding(Operand x) {
  Trace& trace = Trace::at(x.where());
  const ir::ValueId tile = lang::value_of(trace, x);
  return trace.wrap(trace.builder().value(Op::fill_padding, trace.type(tile), {tile}));
}

}  // namespace smalt
