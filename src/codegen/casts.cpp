// Every cast widens its operand to 32 or 64 bits, converts that, and narrows the result.

#include <algorithm>

#include "codegen/emitter.h"
#include "support/diagnostics.h"
#include "support/float_format.h"

namespace smalt::codegen {
namespace {

using ir::Op;
using Kind = Term::Kind;

bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }
bool is_fp8(DType dtype) { return dtype == e4m3 || dtype == e5m2; }
Term number(int64_t value) { return Term::of(value); }

DType wide_form(DType dtype) {
  if (is_float(dtype)) return dtype == f64 ? f64 : f32;
  return dtype == boolean || bit_size(dtype) >= 32 ? dtype : i32;
}

Term constant(DType dtype, int value) {
  return is_float(dtype) ? Term{dtype == f64 ? Kind::double_bits : Kind::float_bits,
                                static_cast<int64_t>(encode_float(value, dtype))}
                         : number(value);
}

/// Applies `convert`, which gives both results in one register, to two elements at a time.
template <typename Convert>
Elements in_pairs(const Elements& elements, Convert convert) {
  Elements results(elements.size());
  for (size_t low = 0; low < elements.size(); low += 2) {
    const size_t high = std::min(low + 1, elements.size() - 1);
    const Term packed = convert(elements[low], elements[high]);
    results[high] = {packed, 1};
    results[low] = {packed, 0};
  }
  return results;
}

/// Two bytes, each twice over in its half of a register.
Term spread_bytes(Writer& out, const Element& low, const Element& high) {
  return out.compute32("prmt.b32", {low.term, high.term, number(low.slot * 0x11 + (high.slot + 4) * 0x1100)});
}

Term fp8_to_f16x2(Emitter& emitter, DType from, const Element& low, const Element& high) {
  Writer& out = emitter.out;
  if (from == e5m2)
    return out.compute32("and.b32",
                         {spread_bytes(out, low, high), number(0xff00ff00)});  // The upper byte of an f16.
  if (emitter.function.limits().has_fp8()) {
    out.require_version(emitter.function.limits().has_tma() ? 78 : 81);
    const bool is_half_word = low.term == high.term && low.slot % 2 == 0 && high.slot == low.slot + 1;
    const Term word =
        is_half_word ? out.in_register(low.term) : emitter.words(from, std::array{low, high})[0];
    return out.compute32("cvt.rn.f16x2.e4m3x2", {out.split(word).at(is_half_word ? low.slot / 2 : 0)});
  }
  // One bit lower, the fields are those of an f16 that is 256 times too small. Only NaN carries into the top
  // bit.
  const Term bytes = spread_bytes(out, low, high);
  const Term magnitude =
      out.compute32("shr.u32", {out.compute32("and.b32", {bytes, number(0x7f007f00)}), number(1)});
  const Term nan = out.compute32(
      "and.b32", {out.compute32("add.s32", {magnitude, number(0x00800080)}), number(0x40004000)});
  const Term small = out.compute32("or.b32", {out.compute32("or.b32", {magnitude, nan}),
                                              out.compute32("and.b32", {bytes, number(0x80008000)})});
  return out.compute32("mul.rn.f16x2", {small, out.in_register(number(0x5c005c00))});
}

/// In the fields of an f16, an e2m1 is 2^14 times too small.
Term fp4_to_f16x2(Emitter& emitter, const Element& low, const Element& high) {
  Writer& out = emitter.out;
  const Term both =
      out.compute32("prmt.b32", {emitter.low_bits(e2m1, low), emitter.low_bits(e2m1, high), number(0x4400)});
  const auto field = [&](int mask, int shift) {
    return out.compute32("shl.b32",
                         {out.compute32("and.b32", {both, number(mask * 0x10001)}), number(shift)});
  };
  const Term small = out.compute32("or.b32", {field(7, 9), field(8, 12)});
  return out.compute32("mul.rn.f16x2", {small, out.in_register(number(0x74007400))});
}

/// The byte is an f32's exponent, but for 2^-127, which is subnormal there, and for NaN.
Term scale_to_f32(Writer& out, Term byte) {
  const Term is_ordinary =
      out.compute(Kind::predicate, "setp.lt.u32", {out.add(byte, number(-1)), number(254)});
  return out.multiply_add(byte, 1 << 23,
                          out.compute32("selp.b32", {number(0), number(1 << 22), is_ordinary}));
}

/// An integer ORed into the fraction of a power of two is added to it exactly, which is faster than
/// converting.
Term small_integers_to_halves(Emitter& emitter, DType from, DType to, const Element& low,
                              const Element& high) {
  Writer& out = emitter.out;
  const int bits = bit_size(from);
  const int bias = is_unsigned(from) ? 0 : 1 << (bits - 1);
  const int power = to == f16 ? 1024 : 128;
  const auto twice = [&](double value) { return static_cast<int64_t>(encode_float(value, to)) * 0x10001; };
  const auto as_byte = [&](const Element& element) {
    return bits == 8 ? element
                     : Element{emitter.low_bits(from, {element.term, element.slot % 2}), element.slot / 2};
  };
  const Term spread = spread_bytes(out, as_byte(low), as_byte(high));
  const Term sum =
      out.compute32("xor.b32", {out.compute32("and.b32", {spread, number(((1 << bits) - 1) * 0x10001)}),
                                number(twice(power) | bias * 0x10001)});
  return out.compute32(fmt::format("fma.rn.{}x2", to), {sum, out.in_register(number(twice(1))),
                                                        out.in_register(number(twice(-power - bias)))});
}

Term widen(Emitter& emitter, const Element& element, DType dtype) {
  Writer& out = emitter.out;
  if (slots_of(dtype) == 1) return element.term;
  const Term word = out.in_register(element.term);
  if (!is_float(dtype))
    return out.compute32(is_unsigned(dtype) ? "bfe.u32" : "bfe.s32",
                         {word, number(element.slot * bit_size(dtype)), number(bit_size(dtype))});
  if (dtype == ue8m0) return scale_to_f32(out, widen(emitter, element, u8));
  if (dtype == f16) return out.compute32("cvt.f32.f16", {out.split(word).at(element.slot)});
  return element.slot == 0
             ? out.compute32("shl.b32", {word, number(16)})
             : out.compute32("and.b32", {word, number(0xffff0000)});  // The upper half of an f32.
}

std::string_view suffix_of(Rounding rounding) {
  return std::array{".rn", ".rz", ".rp", ".rm"}.at(static_cast<int>(rounding));
}

/// Between `boolean` and the types of 32 and 64 bits.
Term convert(Writer& out, Term source, DType from, DType to, Rounding rounding) {
  if (from == to || (!is_float(from) && !is_float(to) && bit_size(from) == bit_size(to))) return source;
  source = out.in_register(source, register_kind(from));
  if (from == boolean)
    return out.compute(register_kind(to), "selp." + ptx_type(to), {constant(to, 1), constant(to, 0), source});
  if (to == boolean)
    return out.compute(Kind::predicate,
                       fmt::format("setp.{}.{}", is_float(from) ? "neu" : "ne", ptx_type(from)),
                       {source, constant(from, 0)});
  const std::string_view suffix = is_float(to)     ? (from == f32 ? "" : suffix_of(rounding))
                                  : is_float(from) ? ".rzi"
                                                   : "";
  return out.compute(register_kind(to), fmt::format("cvt{}.{}.{}", suffix, ptx_type(to), ptx_type(from)),
                     {source});
}

/// Rounds toward zero and sets the last bit if that was inexact, after which rounding again gives what
/// rounding once would have.
Term to_odd_f32(Writer& out, Term source, DType from) {
  source = out.in_register(source, register_kind(from));
  const Term result = convert(out, source, from, f32, Rounding::toward_zero);
  const Term is_inexact = out.compute(Kind::predicate, "setp.ne." + ptx_type(from),
                                      {convert(out, result, f32, from, {}), source});
  out.emit("{0}or.b32 {1}, {1}, 1", Guard{is_inexact}, result);
  return result;
}

Elements narrow_floats(Emitter& emitter, Elements wide, DType dtype, Rounding rounding) {
  Writer& out = emitter.out;
  for (Element& element : wide) element.term = out.in_register(element.term);
  if (dtype == tf32) {
    for (Element& element : wide) element.term = out.compute32("cvt.rna.tf32.f32", {element.term});
    return wide;
  }
  if (dtype == e2m1) {
    return in_pairs(wide, [&](const Element& low, const Element& high) {
      const Term pair = out.fresh(Kind::b32);
      out.emit_scope(
          fmt::format("  .reg .b8 pair;\n  cvt.rn.satfinite.e2m1x2.f32 pair, {}, {};\n  cvt.u32.u8 {}, pair;",
                      high.term, low.term, pair));
      return pair;
    });
  }
  // The card rounds to a power of two only up or toward zero.
  const std::string_view suffix =
      suffix_of(dtype == ue8m0 && rounding != Rounding::upward ? Rounding::toward_zero : rounding);
  const std::string of_two =
      fmt::format("cvt{}{}.{}x2.f32", suffix, bit_size(dtype) == 8 ? ".satfinite" : "", dtype);
  if (is_fp8(dtype)) out.require_version(emitter.function.limits().has_tma() ? 78 : 81);
  return in_pairs(wide, [&](const Element& low, const Element& high) {
    if (bit_size(dtype) == 8)
      return out.compute32("cvt.u32.u16", {out.compute(Kind::b16, of_two, {high.term, low.term})});
    if (rounding <= Rounding::toward_zero) return out.compute32(of_two, {high.term, low.term});
    const std::string of_one = fmt::format("cvt{}.{}.f32", suffix, dtype);
    const Term first = out.compute(Kind::b16, of_one, {low.term});
    return out.join(first, out.compute(Kind::b16, of_one, {high.term}));
  });
}

Elements cast(Emitter& emitter, Elements elements, DType from, DType to, Rounding rounding) {
  Writer& out = emitter.out;
  if (from == to) return elements;
  if (is_fp8(from) || from == e2m1) {
    return cast(emitter,
                in_pairs(elements,
                         [&](const Element& low, const Element& high) {
                           return from == e2m1 ? fp4_to_f16x2(emitter, low, high)
                                               : fp8_to_f16x2(emitter, from, low, high);
                         }),
                f16, to, rounding);
  }
  if (!is_float(from) && from != boolean && is_half(to) && bit_size(from) <= (to == f16 ? 8 : 4)) {
    return in_pairs(elements, [&](const Element& low, const Element& high) {
      return small_integers_to_halves(emitter, from, to, low, high);
    });
  }

  const bool narrows_float = is_float(to) && wide_form(to) != to;
  const bool rounds_twice =
      narrows_float && rounding == Rounding::nearest_even &&
      (from == f64 || (!is_float(from) && bit_size(from) >= 32 && (to == bf16 || to == tf32)));
  for (Element& element : elements) {
    const Term wide = widen(emitter, element, from);
    element = {rounds_twice ? to_odd_f32(out, wide, from)
                            : convert(out, wide, wide_form(from), wide_form(to), rounding)};
    if (!is_float(from) || is_float(to) || wide_form(to) == to) continue;
    const int64_t lowest = is_unsigned(to) ? 0 : -(1 << (bit_size(to) - 1));
    element = {out.compute32("min.s32", {out.compute32("max.s32", {element.term, number(lowest)}),
                                         number(lowest + (1 << bit_size(to)) - 1)})};
  }
  return narrows_float ? narrow_floats(emitter, std::move(elements), to, rounding) : elements;
}

/// The same bits, in the order of the registers, as elements of another width.
Elements repack(Emitter& emitter, const Elements& elements, DType from, DType to) {
  Writer& out = emitter.out;
  Elements results;
  if (const int parts = bit_size(to) / bit_size(from); parts > 1) {
    for (size_t first = 0; first < elements.size(); first += parts) {
      const std::vector<Term> words = emitter.words(from, std::span(elements).subspan(first, parts));
      results.push_back({words.size() == 1 ? words[0] : out.join(words[0], words[1])});
    }
    return results;
  }
  const int parts = std::min(bit_size(from), 32) / bit_size(to);
  for (const Element& element : elements) {
    const Term whole = out.in_register(element.term, register_kind(from));
    const std::array<Term, 2> words = bit_size(from) == 64 ? out.split(whole) : std::array{whole, whole};
    for (const Term& word : std::span(words).first(bit_size(from) == 64 ? 2 : 1)) {
      for (int part = 0; part < parts; ++part) results.push_back({word, element.slot * parts + part});
    }
  }
  return results;
}

}  // namespace

bool emit_cast(Emitter& emitter, const ir::Operation& operation) {
  if (operation.op != Op::cast && operation.op != Op::reinterpret && operation.op != Op::repack) return false;
  const DType from = emitter.function[operation.operands[0]].type.dtype;
  const DType to = emitter.function[operation.result].type.dtype;
  Elements elements = emitter.elements(operation.operands[0]);
  if (operation.op == Op::cast)
    elements = cast(emitter, std::move(elements), from, to, static_cast<Rounding>(operation.number()));
  if (operation.op == Op::repack) elements = repack(emitter, elements, from, to);
  if (operation.op == Op::reinterpret && from != to) {
    for (Element& element : elements)
      element.term =
          emitter.out.in_register(element.term, register_kind(to));  // A number's spelling has a type.
  }
  emitter.define(operation.result, std::move(elements));
  return true;
}

}  // namespace smalt::codegen
