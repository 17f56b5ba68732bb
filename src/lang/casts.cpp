#include <smalt/math.h>

#include "lang/operands.h"
#include "support/diagnostics.h"

namespace smalt {

using ir::Op;
using lang::Trace;

Value cast(Operand x, DType dtype, std::optional<Rounding> rounding) {
  Trace& trace = Trace::at(x.where());
  if (!rounding) return trace.wrap(lang::convert(trace, x, dtype));
  const DType from = lang::dtype_of(trace, x);
  if (!is_float(dtype) && dtype != boolean) {
    if (rounding == Rounding::toward_zero) return cast(x, dtype);
    const auto to_whole = rounding == Rounding::upward     ? ceil
                          : rounding == Rounding::downward ? floor
                                                           : round;
    return cast({to_whole(x), x.where()}, dtype);
  }
  if (rounding == Rounding::nearest_even) return cast(x, dtype);
  if (!is_float(from) || (dtype != f32 && dtype != f16 && dtype != bf16 && dtype != ue8m0)) {
    trace.fail(ErrorCode::dtype_mismatch,
               fmt::format("only casts from a float to an integer, f32, f16, bf16 or ue8m0 take a rounding, "
                           "not that from {} to {}",
                           from, dtype),
               "round to nearest");
  }
  if (dtype == bf16 && rounding != Rounding::toward_zero) {
    lang::require_feature(trace, &TargetLimits::has_tma, "rounding up or down to bf16",
                          "round to nearest or toward zero");
  }
  if (dtype == ue8m0)
    lang::require_feature(trace, &TargetLimits::has_fp4, "rounding to ue8m0", "use f16 or bf16");
  const ir::ValueId value = lang::convert(trace, x, from);
  return trace.wrap(trace.builder().cast(value, dtype, *rounding));
}

Value bitcast(Operand x, DType dtype, int axis) {
  Trace& trace = Trace::at(x.where());
  const ir::ValueId value = lang::value_of(trace, x);
  ir::Type type = trace.type(value);
  if (type.dtype == boolean || dtype == boolean)
    trace.fail(ErrorCode::dtype_mismatch, "a boolean has no bits to reinterpret", "use cast()");
  const int from_bits = bit_size(std::exchange(type.dtype, dtype));
  if (from_bits == bit_size(dtype)) return trace.wrap(trace.builder().value(Op::reinterpret, type, {value}));

  axis = lang::axis_of(trace, axis, type.shape.size());
  const int64_t bits = type.shape[axis] * from_bits;
  if (bits % bit_size(dtype) != 0) {
    trace.fail(ErrorCode::not_divisible,
               fmt::format("{} elements of {} bits along axis {} do not make whole elements of {}",
                           type.shape[axis], from_bits, axis, dtype),
               fmt::format("make that extent a multiple of {}", bit_size(dtype) / from_bits));
  }
  type.shape[axis] = bits / bit_size(dtype);
  lang::check_tile_shape(trace, type.shape);
  return trace.wrap(trace.builder().value(Op::repack, type, {value}, axis));
}

Value detail::value_of(Operand x) {
  Trace& trace = Trace::at(x.where());
  return trace.wrap(lang::value_of(trace, x));
}

}  // namespace smalt
