#include <algorithm>

#include "codegen/emitter.h"

namespace smalt::codegen {
namespace {

using ir::Op;
using Kind = Term::Kind;

struct Spelling {
  Op op;
  std::string_view on_f32;
  std::string_view on_f64;
  /// Followed by the type. A final "b", "s" or "u" forces that kind of type, and on predicates "b" becomes
  /// "pred".
  std::string_view on_integers;
};

// Rounding is spelt out so that the assembler fuses nothing, and the card and the emulator agree.
constexpr Spelling kSpellings[] = {
    {Op::add, "add.rn.f32", "add.rn.f64", "add.s"},
    {Op::subtract, "sub.rn.f32", "sub.rn.f64", "sub.s"},
    {Op::multiply, "mul.rn.f32", "mul.rn.f64", "mul.lo.s"},
    {Op::divide, "div.full.f32", "div.rn.f64", "div."},
    {Op::remainder, "", "", "rem."},
    {Op::minimum, "min.NaN.f32", "min.f64", "min."},
    {Op::maximum, "max.NaN.f32", "max.f64", "max."},
    {Op::fma, "fma.rn.f32", "fma.rn.f64", ""},
    {Op::negate, "neg.f32", "neg.f64", "neg.s"},
    {Op::abs, "abs.f32", "abs.f64", "abs.s"},
    {Op::copysign, "copysign.f32", "copysign.f64", ""},
    {Op::round, "cvt.rni.f32.f32", "cvt.rni.f64.f64", ""},
    {Op::floor, "cvt.rmi.f32.f32", "cvt.rmi.f64.f64", ""},
    {Op::ceil, "cvt.rpi.f32.f32", "cvt.rpi.f64.f64", ""},
    {Op::exp2, "ex2.approx.ftz.f32", "", ""},
    {Op::log2, "lg2.approx.f32", "", ""},
    {Op::sin, "sin.approx.f32", "", ""},
    {Op::cos, "cos.approx.f32", "", ""},
    {Op::sqrt, "sqrt.approx.f32", "sqrt.rn.f64", ""},
    {Op::rsqrt, "rsqrt.approx.f32", "rsqrt.approx.f64", ""},
    {Op::reciprocal, "rcp.approx.ftz.f32", "", ""},
    {Op::bit_and, "", "", "and.b"},
    {Op::bit_or, "", "", "or.b"},
    {Op::bit_xor, "", "", "xor.b"},
    {Op::shift_left, "", "", "shl.b"},
    {Op::shift_right, "", "", "shr."},
    {Op::leading_zeros, "", "", "clz.b"},
    {Op::count_ones, "", "", "popc.b"},
    {Op::bound_index, "", "", "min.u"},
    {Op::equal, "setp.eq.f32", "setp.eq.f64", "setp.eq.s"},
    {Op::not_equal, "setp.neu.f32", "setp.neu.f64", "setp.ne.s"},
    {Op::less, "setp.lt.f32", "setp.lt.f64", "setp.lt."},
    {Op::less_equal, "setp.le.f32", "setp.le.f64", "setp.le."},
    {Op::select, "selp.f32", "selp.f64", "selp.b"},
};

std::string instruction_for(Op op, DType dtype) {
  const Spelling& spelling = *std::ranges::find(kSpellings, op, &Spelling::op);
  const std::string_view stem = spelling.on_integers;
  if (dtype == f32 || dtype == tf32 || dtype == f64)
    return std::string(dtype == f64 ? spelling.on_f64 : spelling.on_f32);
  if (dtype == boolean) return fmt::format("{}pred", stem.substr(0, stem.size() - 1));
  return stem.ends_with('.') ? fmt::format("{}{}", stem, ptx_type(dtype))
                             : fmt::format("{}{}", stem, std::max(bit_size(dtype), 32));
}

/// Truncating division or remainder of an `i32` by a positive constant, as that of its magnitude.
Term divide_by_constant(Writer& out, Op op, Term dividend, int divisor) {
  dividend = out.in_register(dividend);
  const Term quotient = out.divide(out.compute32("abs.s32", {dividend}), divisor);
  const Term sign = out.compute32("shr.s32", {dividend, Term::of(31)});
  const Term result = out.compute32("sub.s32", {out.compute32("xor.b32", {quotient, sign}), sign});
  return op == Op::divide ? result : out.multiply_add(result, -divisor, dividend);
}

Term select(Emitter& emitter, std::string_view instruction, DType dtype, std::span<const Element> inputs) {
  Writer& out = emitter.out;
  const Term condition = out.in_register(inputs[0].term, Kind::predicate);
  if (dtype != boolean)
    return out.compute(register_kind(dtype), instruction,
                       {emitter.low_bits(dtype, inputs[1]), emitter.low_bits(dtype, inputs[2]), condition});
  const Term result = out.fresh(Kind::predicate);
  out.move(result, inputs[2].term);
  out.emit("{}mov.pred {}, {}", Guard{condition}, result, inputs[1].term);
  return result;
}

Term apply(Emitter& emitter, Op op, std::string_view instruction, DType dtype, std::span<Element> inputs) {
  Writer& out = emitter.out;
  if (op == Op::select) return select(emitter, instruction, dtype, inputs);
  Term& last = inputs.back().term;
  if (op == Op::abs && is_unsigned(dtype)) return last;
  if ((op == Op::divide || op == Op::remainder) && dtype == i32 && !last.is_register() && last.value > 0) {
    return divide_by_constant(out, op, inputs[0].term, static_cast<int>(last.value));
  }
  if ((op == Op::shift_left || op == Op::shift_right) && bit_size(dtype) == 64) {
    last =
        out.compute32("cvt.sat.u32.u64", {out.in_register(last, Kind::b64)});  // A count is always 32 bits.
  }
  const Kind kind = is_comparison(op) ? Kind::predicate : register_kind(dtype);
  if (inputs.size() == 1) return out.compute(kind, instruction, {out.in_register(last, kind)});
  if (inputs.size() == 3) return out.compute(kind, instruction, {inputs[0].term, inputs[1].term, last});
  const Term result = out.compute(kind, instruction, {inputs[0].term, last});
  if (dtype == f64 && (op == Op::minimum || op == Op::maximum)) {  // These have no form that keeps NaN.
    out.emit("{}add.rn.f64 {}, {}, {}",
             Guard{out.compute(Kind::predicate, "setp.nan.f64", {inputs[0].term, last})}, result,
             inputs[0].term, last);
  }
  return result;
}

/// Before Hopper, `bf16` has only the fused form.
Term apply_to_pairs(Emitter& emitter, Op op, DType dtype, const std::vector<Term>& pairs) {
  constexpr int64_t kOnes = 0x3f803f80, kSigns = 0x80008000;
  Writer& out = emitter.out;
  const Term &a = pairs[0], &b = pairs[1];
  if (op == Op::fma) return out.compute32(fmt::format("fma.rn.{}x2", name_of(dtype)), {a, b, pairs[2]});
  if (dtype == f16 || emitter.function.limits().has_tma())
    return out.compute32(fmt::format("{}.rn.{}x2",
                                     op == Op::add        ? "add"
                                     : op == Op::subtract ? "sub"
                                                          : "mul",
                                     name_of(dtype)),
                         {a, b});
  const Term constant = out.in_register(Term::of(op == Op::add        ? kOnes
                                                 : op == Op::subtract ? kOnes | kSigns
                                                                      : kSigns));
  return op == Op::multiply ? out.compute32("fma.rn.bf16x2", {a, b, constant})
                            : out.compute32("fma.rn.bf16x2", {b, constant, a});
}

Elements in_pairs(Emitter& emitter, const ir::Operation& operation, DType dtype) {
  Elements results(emitter.element_count(operation.result));
  for (size_t index = 0; index < results.size(); index += 2) {
    const size_t next = std::min(index + 1, results.size() - 1);
    std::vector<Term> pairs;
    for (ir::ValueId operand : operation.operands) {
      const std::array both{emitter.element(operand, index), emitter.element(operand, next)};
      pairs.push_back(emitter.out.in_register(emitter.words(dtype, both)[0]));
    }
    const Term pair = apply_to_pairs(emitter, operation.op, dtype, pairs);
    results[next] = {pair, 1};
    results[index] = {pair, 0};
  }
  return results;
}

}  // namespace

Term emit_binary(Emitter& emitter, Op op, DType dtype, Term left, Term right) {
  std::array<Element, 2> inputs{{{left}, {right}}};
  return apply(emitter, op, instruction_for(op, dtype), dtype, inputs);
}

bool emit_arithmetic(Emitter& emitter, const ir::Operation& operation) {
  if (operation.op > Op::select) return false;
  const DType dtype = emitter.function[operation.operands.back()].type.dtype;
  if (has_paired_form(operation.op, dtype)) {
    emitter.define(operation.result, in_pairs(emitter, operation, dtype));
    return true;
  }
  const std::string instruction = instruction_for(operation.op, dtype);
  Elements results(emitter.element_count(operation.result));
  Elements inputs(operation.operands.size());
  for (size_t index = 0; index < results.size(); ++index) {
    for (size_t operand = 0; operand < inputs.size(); ++operand)
      inputs[operand] = emitter.element(operation.operands[operand], index);
    results[index] = {apply(emitter, operation.op, instruction, dtype, inputs)};
  }
  emitter.define(operation.result, std::move(results));
  return true;
}

}  // namespace smalt::codegen
