#include <smalt/value.h>

#include "lang/operands.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Trace;

enum class Domain : uint8_t { numbers, integers, bits };

Value apply(Op op, Domain domain, std::initializer_list<Operand> operands) {
  Trace& trace = Trace::at(operands.begin()->where());
  DType dtype = lang::promote(trace, operands);
  if (domain != Domain::numbers && is_float(dtype)) {
    trace.fail(ErrorCode::dtype_mismatch, fmt::format("{} takes integers, not {}", info(op).name, dtype),
               "use cast(..., i32)");
  }
  if (dtype == boolean && domain != Domain::bits) dtype = i32;
  if (op == Op::fma && !is_float(dtype)) dtype = f32;

  // 16-bit floats compute in f32 and round once, which for one operation gives the exactly rounded result.
  const DType working = is_float(dtype) ? f32 : dtype;
  std::vector<ir::ValueId> inputs;
  for (const Operand& operand : operands) inputs.push_back(lang::convert(trace, operand, working));
  if ((op == Op::divide || op == Op::remainder) && !is_float(dtype) &&
      trace.function()[inputs[1]].constant == 0) {
    trace.fail(ErrorCode::invalid_argument, "an integer is divided by zero");
  }
  const ir::ValueId result = lang::elementwise(trace, op, std::move(inputs));
  return trace.wrap(is_comparison(op) ? result : trace.builder().cast(result, dtype));
}

}  // namespace

Value operator+(Operand left, Operand right) { return apply(Op::add, Domain::numbers, {left, right}); }
Value operator-(Operand left, Operand right) { return apply(Op::subtract, Domain::numbers, {left, right}); }
Value operator*(Operand left, Operand right) { return apply(Op::multiply, Domain::numbers, {left, right}); }
Value operator/(Operand left, Operand right) { return apply(Op::divide, Domain::numbers, {left, right}); }
Value operator%(Operand left, Operand right) { return apply(Op::remainder, Domain::integers, {left, right}); }
Value operator-(Operand x) { return apply(Op::negate, Domain::numbers, {x}); }

Value operator&(Operand left, Operand right) { return apply(Op::bit_and, Domain::bits, {left, right}); }
Value operator|(Operand left, Operand right) { return apply(Op::bit_or, Domain::bits, {left, right}); }
Value operator^(Operand left, Operand right) { return apply(Op::bit_xor, Domain::bits, {left, right}); }
Value operator<<(Operand left, Operand right) {
  return apply(Op::shift_left, Domain::integers, {left, right});
}
Value operator>>(Operand left, Operand right) {
  return apply(Op::shift_right, Domain::integers, {left, right});
}

Value Value::operator!() const {
  const SourceLocation where = Trace::current().where();
  return Operand(cast({*this, where}, boolean), where) ^ true;
}

Value operator==(Operand left, Operand right) { return apply(Op::equal, Domain::numbers, {left, right}); }
Value operator!=(Operand left, Operand right) { return apply(Op::not_equal, Domain::numbers, {left, right}); }
Value operator<(Operand left, Operand right) { return apply(Op::less, Domain::numbers, {left, right}); }
Value operator<=(Operand left, Operand right) {
  return apply(Op::less_equal, Domain::numbers, {left, right});
}
Value operator>(Operand left, Operand right) { return right < left; }
Value operator>=(Operand left, Operand right) { return right <= left; }

Value& operator+=(Value& left, Operand right) { return left = Operand(left, right.where()) + right; }
Value& operator-=(Value& left, Operand right) { return left = Operand(left, right.where()) - right; }
Value& operator*=(Value& left, Operand right) { return left = Operand(left, right.where()) * right; }
Value& operator/=(Value& left, Operand right) { return left = Operand(left, right.where()) / right; }

Value minimum(Operand left, Operand right) { return apply(Op::minimum, Domain::numbers, {left, right}); }
Value maximum(Operand left, Operand right) { return apply(Op::maximum, Domain::numbers, {left, right}); }
Value fma(Operand a, Operand b, Operand c) { return apply(Op::fma, Domain::numbers, {a, b, c}); }
Value abs(Operand x) { return apply(Op::abs, Domain::numbers, {x}); }

Value select(Operand condition, Operand if_true, Operand if_false) {
  Trace& trace = Trace::at(condition.where());
  if (const DType given = lang::dtype_of(trace, condition); given != boolean) {
    trace.fail(ErrorCode::dtype_mismatch, fmt::format("the condition of select is {}, not boolean", given),
               "compare it, as in `x != 0`");
  }
  const DType dtype = lang::promote(trace, {if_true, if_false});
  return trace.wrap(
      lang::elementwise(trace, Op::select,
                        {lang::convert(trace, condition, boolean), lang::convert(trace, if_true, dtype),
                         lang::convert(trace, if_false, dtype)}));
}

Value cast(Operand x, DType dtype) {
  Trace& trace = Trace::at(x.where());
  lang::check_dtype(trace, dtype);
  return trace.wrap(lang::convert(trace, x, dtype));
}

Value detail::value_of(Operand x) { return cast(x, lang::dtype_of(Trace::at(x.where()), x)); }

}  // namespace smalt
