// Python's // and %.

#include <smalt/math.h>

#include "lang/operands.h"

namespace smalt {
namespace {

using lang::Trace;

// Takes whole multiples of $2 from $1 until less than one is left. Each step is exact, and all but the most
// extreme ratios need just one. Two scalings by 2^1000 keep the quotient finite.
constexpr std::string_view kReduce = R"(  .reg .pred p;
  .reg .f64 size, divisor, step, quotient;
  setp.nan.f64 p, $2, $2;
  selp.f64 $0, $2, $1, p;
  abs.f64 divisor, $2;
again:
  abs.f64 size, $0;
  setp.ge.f64 p, size, divisor;
  @!p bra done;
  mov.f64 step, divisor;
  mul.rn.f64 size, size, 0d0170000000000000;
  setp.gt.f64 p, size, step;
  @p mul.rn.f64 step, step, 0d7E70000000000000;
  setp.gt.f64 p, size, step;
  @p mul.rn.f64 step, step, 0d7E70000000000000;
  div.rn.f64 quotient, $0, step;
  cvt.rzi.f64.f64 quotient, quotient;
  neg.f64 quotient, quotient;
  fma.rn.f64 $0, quotient, step, $0;
  bra again;
done:)";

/// Of floats, in f64, since a quotient that is rounded first may be on the wrong side of an integer.
struct FlooredDivision {
  FlooredDivision(const Operand& left, const Operand& right, DType dtype)
      : x(cast(cast(left, lang::working_dtype(dtype)), f64)),
        y(cast(cast(right, lang::working_dtype(dtype)), f64)),
        rest(inline_ptx(kReduce, f64, {x, y})),
        is_one_over((rest != 0) & ((rest < 0) ^ (y < 0))) {}

  Value quotient() const {
    const Value whole = round((x - rest) / y) - is_one_over;
    return select(y == 0, x / y, select(whole == 0, copysign(whole, x / y), whole));
  }
  Value remainder() const { return copysign(select(is_one_over, rest + y, rest), y); }

  Value x;
  Value y;
  Value rest;
  Value is_one_over;
};

}  // namespace

Value floor_divide(Operand left, Operand right) {
  Trace& trace = Trace::at(left.where());
  const Trace::PinnedLocation pinned(trace);
  const DType dtype = lang::arithmetic_dtype(lang::promote(trace, {left, right}));
  if (is_float(dtype)) return cast(FlooredDivision(left, right, dtype).quotient(), dtype);
  Value quotient = left / right;
  if (is_unsigned(dtype)) return quotient;
  return quotient - ((left % right != 0) & ((left < 0) ^ (right < 0)));
}

Value modulo(Operand left, Operand right) {
  Trace& trace = Trace::at(left.where());
  const Trace::PinnedLocation pinned(trace);
  const DType dtype = lang::arithmetic_dtype(lang::promote(trace, {left, right}));
  if (is_float(dtype)) return cast(FlooredDivision(left, right, dtype).remainder(), dtype);
  return left - floor_divide(left, right) * right;
}

}  // namespace smalt
