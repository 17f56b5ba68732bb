#include <smalt/math.h>

#include <algorithm>

#include "lang/operands.h"
#include "support/diagnostics.h"
#include "support/float_format.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Trace;

enum class Domain : uint8_t { numbers, floats, integers, bits };

/// Whether the card does this on two 16-bit floats at once, with no operand rounded first.
bool works_on_pairs(Trace& trace, Op op, DType dtype, std::initializer_list<Operand> operands) {
  const auto is_exact = [&](double number) {
    return decode_float(encode_float(number, dtype), dtype) == number;
  };
  const auto has_dtype = [&](const Operand& operand) {
    if (const auto* real = std::get_if<double>(&operand.content())) return is_exact(*real);
    if (const auto* whole = std::get_if<int64_t>(&operand.content()))
      return is_exact(static_cast<double>(*whole));
    return lang::dtype_of(trace, operand) == dtype;
  };
  return ir::has_paired_form(op, dtype) && std::ranges::all_of(operands, has_dtype);
}

Value apply(Op op, Domain domain, std::initializer_list<Operand> operands) {
  Trace& trace = Trace::at(operands.begin()->where());
  DType dtype = lang::promote(trace, operands);
  if (domain >= Domain::integers && is_float(dtype)) {
    trace.fail(ErrorCode::dtype_mismatch, fmt::format("{} takes integers, not {}", info(op).name, dtype),
               "use cast(..., i32)");
  }
  const bool is_logic = dtype == boolean && domain == Domain::bits;
  if (!is_logic) dtype = domain == Domain::floats && !is_float(dtype) ? f32 : lang::arithmetic_dtype(dtype);

  // Other narrow floats compute in f32 and round once, which for one operation gives the exactly rounded
  // result.
  const DType working =
      is_logic || works_on_pairs(trace, op, dtype, operands) ? dtype : lang::working_dtype(dtype);
  std::vector<ir::ValueId> inputs;
  for (const Operand& operand : operands) inputs.push_back(lang::convert(trace, operand, working));
  if ((op == Op::divide || op == Op::remainder) && !is_float(dtype) &&
      trace.function()[inputs[1]].constant == 0) {
    trace.fail(ErrorCode::invalid_argument, "an integer is divided by zero",
               "divide by a number that is not zero");
  }
  ir::ValueId result = lang::elementwise(trace, op, std::move(inputs));
  // As with i + 1, so with i + 0: it makes no demand on extents.
  if (trace.is_walked(result)) result = trace.builder().value(Op::reinterpret, {}, {result});
  return trace.wrap(is_comparison(op) ? result : trace.builder().cast(result, dtype));
}

/// `op` on each 32-bit word of an integer, lowest first, with zeros above a narrower one.
std::vector<Value> on_words(Op op, const Operand& x) {
  const DType dtype = lang::dtype_of(Trace::current(), x);
  const Value bits = bit_size(dtype) == 64 || is_float(dtype)
                         ? detail::value_of(x)
                         : cast(x, u32) & ((int64_t{1} << bit_size(dtype)) - 1);
  std::vector<Value> counts;
  for (int shift = 0; shift < bit_size(dtype); shift += 32)
    counts.push_back(cast(apply(op, Domain::integers, {cast(bits >> shift, u32)}), i32));
  return counts;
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
Value fma(Operand a, Operand b, Operand c) { return apply(Op::fma, Domain::floats, {a, b, c}); }
Value abs(Operand x) { return apply(Op::abs, Domain::numbers, {x}); }

Value copysign(Operand magnitude, Operand sign) {
  return apply(Op::copysign, Domain::floats, {sign, magnitude});
}
Value clamp(Operand x, Operand lowest, Operand highest) {
  return minimum({maximum(x, lowest), x.where()}, highest);
}

Value sign(Operand x) {
  const Trace::PinnedLocation pinned(Trace::at(x.where()));
  const Value value = detail::value_of(x);
  return select(value != value, value, cast((value > 0) - (value < 0), value.dtype()));
}

Value leading_zeros(Operand x) {
  Trace& trace = Trace::at(x.where());
  const Trace::PinnedLocation pinned(trace);
  const std::vector<Value> counts = on_words(Op::leading_zeros, x);
  if (counts.size() == 2) return select(counts[1] == 32, 32 + counts[0], counts[1]);
  return counts[0] - (32 - bit_size(lang::dtype_of(trace, x)));
}

Value count_ones(Operand x) {
  const Trace::PinnedLocation pinned(Trace::at(x.where()));
  const std::vector<Value> counts = on_words(Op::count_ones, x);
  return counts.size() == 2 ? counts[0] + counts[1] : counts[0];
}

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

}  // namespace smalt
