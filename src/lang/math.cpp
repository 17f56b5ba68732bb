#include <smalt/math.h>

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

/// Applies `function` in f32, on the caller's line.
Value in_f32(const Operand& x, Value (*function)(const Value&)) {
  Trace& trace = Trace::at(x.where());
  const Trace::PinnedLocation pinned(trace);
  const DType dtype = lang::dtype_of(trace, x);
  return cast(function(cast(x, f32)), is_float(dtype) ? dtype : f32);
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

Value sqrt(Operand x) {
  return in_f32(x, [](const Value& v) { return primitive(Op::sqrt, v); });
}

Value silu(Operand x) {
  return in_f32(x, [](const Value& v) { return v * sigmoid_f32(v); });
}

Value tanh(Operand x) { return in_f32(x, tanh_f32); }
Value sigmoid(Operand x) { return in_f32(x, sigmoid_f32); }
Value gelu(Operand x) { return in_f32(x, gelu_f32); }
Value relu(Operand x) { return maximum(x, 0); }

}  // namespace smalt
