#include <smalt/math.h>

#include <cmath>
#include <initializer_list>
#include <numbers>

#include "lang/operands.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Trace;

Value primitive(Op op, const Value& x) {
  Trace& trace = Trace::current();
  return trace.wrap(lang::elementwise(trace, op, {trace.use(x)}));
}

/// Highest power first.
Value polynomial(const Value& x, std::initializer_list<double> coefficients) {
  Value sum = *coefficients.begin();
  for (const double* next = coefficients.begin() + 1; next != coefficients.end(); ++next)
    sum = fma(sum, x, *next);
  return sum;
}

Value sigmoid_f32(const Value& x) {
  return primitive(Op::reciprocal, 1.0 + primitive(Op::exp2, x * -std::numbers::log2e));
}

Value tanh_f32(const Value& x) {
  // Near zero the form with the exponential cancels, so the Taylor series takes over.
  const Value square = x * x;
  const Value small = x * polynomial(square, {62.0 / 2835, -17.0 / 315, 2.0 / 15, -1.0 / 3, 1.0});
  return select(square < 0.09, small, fma(sigmoid_f32(x + x), 2.0, -1.0));
}

// gelu(x) = relu(x) - t Q(t), where t = |x| and Q is the normal distribution's upper tail. log2 Q is smooth,
// so a minimax polynomial (absolute error 3e-8 in the result) and one exponential replace erf. It keeps
// falling, and t stops where Q has underflowed, so that infinity is not multiplied by zero.
Value gelu_f32(const Value& x) {
  const Value t = minimum(abs(x), 16.0);
  const Value log2_tail =
      polynomial(t, {-1.05502443e-06, 1.80532796e-05, -8.49614374e-05, -3.80688666e-04, 7.37965927e-03,
                     -5.27117243e-02, -4.59139654e-01, -1.15111242e+00, -1.0});
  return fma(-t, primitive(Op::exp2, log2_tail), maximum(x, 0.0));
}

Value erf_f32(const Value& x) {
  // The Taylor series, then Abramowitz and Stegun's 7.1.26, whose absolute error is 1.5e-7.
  const Value square = x * x;
  const Value small = x * std::numbers::inv_sqrtpi * 2.0 *
                      polynomial(square, {-1.0 / 1320, 1.0 / 216, -1.0 / 42, 1.0 / 10, -1.0 / 3, 1.0});
  const Value t = primitive(Op::reciprocal, fma(abs(x), 0.3275911, 1.0));
  const Value tail =
      t * polynomial(t, {1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592}) * exp(-square);
  return select(square < 0.25, small, copysign(1.0 - tail, x));
}

/// The angle from -pi to pi, where the card's sine is accurate. 2 pi is split so that each product is exact
/// enough.
Value reduce_angle(const Value& x) {
  constexpr double kTurn = 2 * std::numbers::pi;
  constexpr auto kHigh = static_cast<float>(kTurn);
  const Value turns = primitive(Op::round, x * (1 / kTurn));
  return fma(turns, kHigh - kTurn, fma(turns, -kHigh, x));
}

Value atan2_f32(const Value& y, const Value& x) {
  using std::numbers::pi;
  const Value low = minimum(abs(x), abs(y));
  const Value high = maximum(abs(x), abs(y));
  const Value ratio = select(low == high, select(high == 0, 0.0, 1.0), low / high);
  // Above tan(pi / 8), turning back by pi / 4 keeps the Taylor series short.
  const Value is_turned = ratio > std::numbers::sqrt2 - 1;
  const Value t = select(is_turned, (ratio - 1) / (ratio + 1), ratio);
  Value angle =
      fma(t, polynomial(t * t, {-1.0 / 15, 1.0 / 13, -1.0 / 11, 1.0 / 9, -1.0 / 7, 1.0 / 5, -1.0 / 3, 1.0}),
          select(is_turned, pi / 4, 0.0));
  angle = select(abs(y) > abs(x), pi / 2 - angle, angle);
  return copysign(select(copysign(1.0, x) < 0, pi - angle, angle), y);
}

Value power_f32(const Value& x, const Value& y) {
  // Near 1 the card's logarithm has only an absolute bound, which a large exponent would magnify.
  const Value size = abs(x), s = (size - 1) / (size + 1);
  const Value near_one =
      s * (2 * std::numbers::log2e) * polynomial(s * s, {1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1.0});
  const Value magnitude =
      select((y == 0) | (size == 1), 1.0, exp2(y * select(abs(size - 1) < 0.4, near_one, log2(size))));
  const Value is_whole = round(y) == y, is_odd = is_whole & (round(y * 0.5) != y * 0.5);
  return select((x < 0) & (x > -INFINITY) & !is_whole, NAN,
                select(is_odd, copysign(magnitude, x), magnitude));
}

/// By squaring, for an exponent that is known.
Value whole_power(Value square, int64_t exponent) {
  Value result = full(square.shape(), 1, square.dtype());
  for (int64_t rest = std::abs(exponent); rest > 0; rest /= 2) {
    if (rest % 2 == 1) result *= square;
    square *= square;
  }
  return exponent < 0 ? 1 / result : result;
}

/// Of integers. A negative exponent truncates, so only 1 and -1 give more than 0.
Value integer_power(Value square, const Value& exponent) {
  const Value is_fraction = (exponent < 0) & (abs(square) != 1);
  Value result = cast(1, square.dtype());
  for (int bit = 0; bit < bit_size(exponent.dtype()); ++bit) {
    result = select((exponent >> bit & 1) != 0, result * square, result);
    square *= square;
  }
  return select(is_fraction, 0, result);
}

/// The dtype of a function of `dtype`.
DType result_dtype(const Trace& trace, DType dtype, bool takes_f64) {
  if (dtype == f64 && !takes_f64)
    trace.fail(ErrorCode::dtype_mismatch, "this function is computed in f32, so it does not take f64",
               "use cast(x, f32)");
  return is_float(dtype) ? lang::arithmetic_dtype(dtype) : f32;
}

/// Applies `function` in f32, on the caller's line.
Value in_f32(const Operand& x, Value (*function)(const Value&)) {
  Trace& trace = Trace::at(x.where());
  const Trace::PinnedLocation pinned(trace);
  return cast(function(cast(x, f32)), result_dtype(trace, lang::dtype_of(trace, x), false));
}

/// One instruction, in f32 or f64.
Value in_any_float(const Operand& x, Op op) {
  Trace& trace = Trace::at(x.where());
  const Trace::PinnedLocation pinned(trace);
  const DType dtype = result_dtype(trace, lang::dtype_of(trace, x), true);
  return cast(primitive(op, cast(x, lang::working_dtype(dtype))), dtype);
}

Value rounded(const Operand& x, Op op) {
  return is_float(lang::dtype_of(Trace::at(x.where()), x)) ? in_any_float(x, op) : detail::value_of(x);
}

}  // namespace

Value exp(Operand x) {
  return in_f32(x, [](const Value& v) { return primitive(Op::exp2, v * std::numbers::log2e); });
}

Value exp2(Operand x) {
  return in_f32(x, [](const Value& v) { return primitive(Op::exp2, v); });
}

Value log(Operand x) {
  return in_f32(x, [](const Value& v) { return primitive(Op::log2, v) * std::numbers::ln2; });
}

Value log2(Operand x) {
  return in_f32(x, [](const Value& v) { return primitive(Op::log2, v); });
}

Value sin(Operand x) {
  return in_f32(x, [](const Value& v) { return primitive(Op::sin, reduce_angle(v)); });
}

Value cos(Operand x) {
  return in_f32(x, [](const Value& v) { return primitive(Op::cos, reduce_angle(v)); });
}

Value atan2(Operand y, Operand x) {
  Trace& trace = Trace::at(y.where());
  const Trace::PinnedLocation pinned(trace);
  return cast(atan2_f32(cast(y, f32), cast(x, f32)),
              result_dtype(trace, lang::promote(trace, {y, x}), false));
}

Value power(Operand x, Operand exponent) {
  Trace& trace = Trace::at(x.where());
  const Trace::PinnedLocation pinned(trace);
  const DType dtype = lang::arithmetic_dtype(lang::promote(trace, {x, exponent}));
  const Value base = cast(x, lang::working_dtype(dtype));
  if (const auto* whole = std::get_if<int64_t>(&exponent.content())) {
    const int64_t lowest = is_float(dtype) ? INT32_MIN : 0;
    return cast(whole_power(base, lang::in_range(trace, *whole, lowest, INT32_MAX, "the exponent")), dtype);
  }
  if (!is_float(dtype)) return cast(integer_power(base, detail::value_of(exponent)), dtype);
  const auto* real = std::get_if<double>(&exponent.content());
  if (real != nullptr && std::abs(*real) <= 16 && std::trunc(*real) == *real)
    return cast(whole_power(base, static_cast<int64_t>(*real)), dtype);
  return cast(power_f32(cast(base, f32), cast(exponent, f32)), result_dtype(trace, dtype, false));
}

Value silu(Operand x) {
  return in_f32(x, [](const Value& v) { return v * sigmoid_f32(v); });
}

Value sqrt(Operand x) { return in_any_float(x, Op::sqrt); }
Value rsqrt(Operand x) { return in_any_float(x, Op::rsqrt); }
Value round(Operand x) { return rounded(x, Op::round); }
Value floor(Operand x) { return rounded(x, Op::floor); }
Value ceil(Operand x) { return rounded(x, Op::ceil); }
Value erf(Operand x) { return in_f32(x, erf_f32); }
Value tanh(Operand x) { return in_f32(x, tanh_f32); }
Value sigmoid(Operand x) { return in_f32(x, sigmoid_f32); }
Value gelu(Operand x) { return in_f32(x, gelu_f32); }
Value relu(Operand x) { return maximum(x, 0); }

}  // namespace smalt
