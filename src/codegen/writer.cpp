#include "codegen/writer.h"

#include <fmt/compile.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

namespace smalt::codegen {
namespace {

using Kind = Term::Kind;

// Both in the order of Term::Kind.
constexpr std::array<std::string_view, 4> kRegisterPrefixes{"%p", "%h", "%r", "%d"};
constexpr std::array<std::string_view, 4> kRegisterTypes{"pred", "b16", "b32", "b64"};

/// PTX strings have no escapes, and ptxas takes only ASCII, so other bytes are written as in a URL.
std::string quoted_path(std::string_view path) {
  std::string text;
  for (const char letter : path) {
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
    text += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return '"' + text + '"';
}

}  // namespace

void Writer::write_location() {
  if (where_.file != nullptr && (where_.file != written_where_.file || where_.line != written_where_.line)) {
    const auto file = std::ranges::find(files_, where_.file) - files_.begin();
    if (file == std::ssize(files_)) files_.emplace_back(where_.file);
    fmt::format_to(fmt::appender(text_), "  .loc {} {} 0\n", file + 1, where_.line);
    written_where_ = where_;
  }
}

void Writer::emit_scope(std::string_view statements) {
  write_location();
  fmt::format_to(fmt::appender(text_), "  {{\n{}\n  }}\n", statements);
}

void Writer::write(fmt::string_view format, fmt::format_args arguments) {
  write_location();
  text_.append(std::string_view("  "));
  fmt::vformat_to(fmt::appender(text_), format, arguments);
  text_.append(std::string_view(";\n"));
}

void Writer::place_label(int label) { fmt::format_to(fmt::appender(text_), "$L{}:\n", label); }

Term Writer::compute(Kind kind, std::string_view instruction, std::initializer_list<Term> operands) {
  const Term result = fresh(kind);
  emit("{} {}, {}", instruction, result, fmt::join(operands, ", "));
  return result;
}

Term Writer::named(std::string_view name) {
  const Term result = fresh(Kind::b32);
  emit("mov.u32 {}, {}", result, name);
  return result;
}

void Writer::move(Term destination, Term source) {
  emit("mov.{} {}, {}", kRegisterTypes.at(static_cast<int>(destination.kind)), destination, source);
}

Term Writer::in_register(Term term, Kind kind) {
  if (term.is_register()) return term;
  const Term result = fresh(kind);
  move(result, term);
  return result;
}

std::array<Term, 2> Writer::split(Term whole) {
  const Kind kind = whole.kind == Kind::b64 ? Kind::b32 : Kind::b16;
  const std::array halves{fresh(kind), fresh(kind)};
  emit("mov.{} {}, {}", kRegisterTypes.at(static_cast<int>(whole.kind)), Braced{halves}, whole);
  return halves;
}

Term Writer::join(Term low, Term high) {
  const std::array halves{in_register(low), in_register(high)};
  const Term whole = fresh(low.kind == Kind::b16 ? Kind::b32 : Kind::b64);
  emit("mov.{} {}, {}", kRegisterTypes.at(static_cast<int>(whole.kind)), whole, Braced{halves});
  return whole;
}

void Writer::declare_outside(const std::string& line) {
  if (outside_.find(line) == std::string::npos) outside_ += line + '\n';
}

Term Writer::add(Term left, Term right) {
  if (!left.is_register() && !right.is_register()) return Term::of(left.value + right.value);
  if (left == Term::of(0)) return right;
  return right == Term::of(0) ? left : compute32("add.s32", {left, right});
}

Term Writer::multiply_add(Term left, int64_t factor, Term addend) {
  if (!left.is_register()) return add(addend, Term::of(left.value * factor));
  return factor == 1 ? add(addend, left) : compute32("mad.lo.s32", {left, Term::of(factor), addend});
}

// ptxas would emit a full division, even by a power of two.
Term Writer::divide(Term left, int divisor) {
  if (!left.is_register()) return Term::of(left.value / divisor);
  if (divisor == 1) return left;
  const int bits = static_cast<int>(std::bit_width(static_cast<unsigned>(divisor - 1)));
  if (std::has_single_bit(static_cast<unsigned>(divisor)))
    return compute32("shr.u32", {left, Term::of(bits)});
  // Rounding 2^(31 + bits) / divisor up is off by less than 1 / divisor over dividends up to 2^31.
  const Term reciprocal = Term::of((int64_t{1} << (31 + bits)) / divisor + 1);
  return compute32("shr.u32", {compute32("mul.hi.u32", {left, reciprocal}), Term::of(bits - 1)});
}

Term Writer::remainder(Term left, int divisor) {
  if (!left.is_register()) return Term::of(left.value % divisor);
  if (std::has_single_bit(static_cast<unsigned>(divisor)))
    return compute32("and.b32", {left, Term::of(divisor - 1)});
  return multiply_add(divide(left, divisor), -divisor, left);
}

Term Writer::both(Term left, Term right) {
  if (!left.is_register()) return right;
  return right.is_register() ? compute(Kind::predicate, "and.pred", {left, right}) : left;
}

std::string Writer::declarations() const {
  std::string text;
  for (size_t kind = 0; kind < register_counts_.size(); ++kind) {
    if (register_counts_[kind] == 0) continue;
    text += fmt::format("  .reg .{} {}<{}>;\n", kRegisterTypes[kind], kRegisterPrefixes[kind],
                        register_counts_[kind]);
  }
  return text;
}

std::string Writer::file_directives() const {
  std::string text;
  for (size_t index = 0; index < files_.size(); ++index) {
    text += fmt::format(".file {} {}\n", index + 1, quoted_path(files_[index]));
  }
  return text;
}

}  // namespace smalt::codegen

using smalt::codegen::Braced;
using smalt::codegen::Guard;
using smalt::codegen::Term;

fmt::format_context::iterator fmt::formatter<Term>::format(const Term& term, format_context& context) {
  if (term.kind == Term::Kind::float_bits)
    return fmt::format_to(context.out(), FMT_COMPILE("0f{:08X}"), term.value);
  if (term.kind == Term::Kind::double_bits)
    return fmt::format_to(context.out(), FMT_COMPILE("0d{:016X}"), static_cast<uint64_t>(term.value));
  const std::string_view prefix =
      term.is_register() ? smalt::codegen::kRegisterPrefixes[static_cast<int>(term.kind)] : "";
  return fmt::format_to(context.out(), FMT_COMPILE("{}{}"), prefix, term.value);
}

fmt::format_context::iterator fmt::formatter<Guard>::format(const Guard& guard, format_context& context) {
  return guard.predicate.is_register() ? fmt::format_to(context.out(), "@{} ", guard.predicate)
                                       : context.out();
}

fmt::format_context::iterator fmt::formatter<Braced>::format(const Braced& list, format_context& context) {
  return fmt::format_to(context.out(), "{{{}}}", fmt::join(list.terms, ", "));
}
