#include "codegen/emitter.h"
#include "support/diagnostics.h"
#include "support/float_format.h"

namespace smalt::codegen {
namespace {

using Kind = Term::Kind;

bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }
std::string_view ptx_type(DType dtype) {
  return dtype == i32 ? "s32" : dtype == i64 ? "s64" : name_of(dtype);
}

Term widen_half(Emitter& emitter, const Element& element, DType dtype) {
  Writer& out = emitter.out;
  if (!element.term.is_register())
    return {Kind::float_bits, encode_float(decode_float(element.term.value, dtype), f32)};
  if (dtype == bf16) {  // The upper half of an f32.
    return element.half == 0 ? out.compute32("shl.b32", {element.term, Term::of(16)})
                             : out.compute32("and.b32", {element.term, Term::of(0xffff0000)});
  }
  const std::array halves{out.fresh(Kind::b16), out.fresh(Kind::b16)};
  out.emit("mov.b32 {}, {}", Braced{halves}, element.term);
  return out.compute32("cvt.f32.f16", {halves.at(element.half)});
}

/// Between any two of `boolean`, `i32`, `i64` and `f32`.
Term convert(Writer& out, Term source, DType from, DType to) {
  if (from == to) return source;
  source = out.in_register(source, register_kind(from));
  const auto number = [](DType dtype, int value) {
    return dtype == f32 ? Term{Kind::float_bits, encode_float(value, f32)} : Term::of(value);
  };
  if (from == boolean) {
    return out.compute(register_kind(to), fmt::format("selp.{}", ptx_type(to)),
                       {number(to, 1), number(to, 0), source});
  }
  if (to == boolean) {
    return out.compute(Kind::predicate, fmt::format("setp.{}.{}", from == f32 ? "neu" : "ne", ptx_type(from)),
                       {source, number(from, 0)});
  }
  const std::string_view rounding = to == f32 ? ".rn" : from == f32 ? ".rzi" : "";
  return out.compute(register_kind(to), fmt::format("cvt{}.{}.{}", rounding, ptx_type(to), ptx_type(from)),
                     {source});
}

/// Rounds two `f32` values at a time into one register.
Elements narrow_to_half(Writer& out, const Elements& wide, DType dtype) {
  const std::string instruction = fmt::format("cvt.rn.{}x2.f32", dtype);
  Elements narrow(wide.size());
  for (size_t low = 0; low < wide.size(); low += 2) {
    const size_t high = std::min(low + 1, wide.size() - 1);
    const Term packed =
        out.compute32(instruction, {out.in_register(wide[high].term), out.in_register(wide[low].term)});
    narrow[high] = {packed, 1};
    narrow[low] = {packed, 0};
  }
  return narrow;
}

}  // namespace

// 16-bit floats convert through f32.
bool emit_cast(Emitter& emitter, const ir::Operation& operation) {
  if (operation.op != ir::Op::cast) return false;
  const DType from = emitter.function[operation.operands[0]].type.dtype;
  const DType to = emitter.function[operation.result].type.dtype;
  Elements elements = emitter.elements(operation.operands[0]);
  if (from != to) {
    for (Element& element : elements) {
      const Term source = is_half(from) ? widen_half(emitter, element, from) : element.term;
      element = {convert(emitter.out, source, is_half(from) ? f32 : from, is_half(to) ? f32 : to)};
    }
    if (is_half(to)) elements = narrow_to_half(emitter.out, elements, to);
  }
  emitter.define(operation.result, std::move(elements));
  return true;
}

}  // namespace smalt::codegen
