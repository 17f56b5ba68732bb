#include <smalt/value.h>

#include <algorithm>
#include <cctype>

#include "lang/operands.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Trace;

/// What `printf` takes in place of a dtype, and its conversion.
std::pair<DType, std::string_view> printed_as(DType dtype) {
  if (is_float(dtype)) return {f64, dtype == f64 ? "%.17g" : "%.9g"};
  if (bit_size(dtype) == 64) return {dtype, dtype == u64 ? "%llu" : "%lld"};
  return dtype == u32 ? std::pair(u32, "%u") : std::pair(i32, "%d");
}

void check_register_type(const Trace& trace, DType dtype) {
  if (dtype == boolean || bit_size(dtype) >= 32) return;
  trace.fail(ErrorCode::dtype_mismatch,
             fmt::format("inline PTX takes booleans and values of 32 or 64 bits, not {}", dtype),
             "use cast(), or bitcast() to pack them");
}

/// Checks that the text names only `count` operands and cannot close the kernel's own braces.
std::vector<ir::ValueId> ptx_operands(Trace& trace, std::string_view text, const Operands& operands,
                                      size_t count) {
  int depth = 0;
  for (size_t at = 0; at < text.size() && depth >= 0; ++at) {
    depth += text[at] == '{' ? 1 : text[at] == '}' ? -1 : 0;
    if (text[at] != '$' || at + 1 == text.size() ||
        std::isdigit(static_cast<unsigned char>(text[at + 1])) == 0)
      continue;
    lang::in_range(trace, std::strtol(std::string(text.substr(at + 1, 9)).c_str(), nullptr, 10), 0,
                   static_cast<int64_t>(count) - 1, "the number after $");
  }
  if (depth != 0) trace.fail(ErrorCode::invalid_argument, "the braces of this inline PTX do not match");
  std::vector<ir::ValueId> values;
  for (const Operand& operand : operands) {
    check_register_type(trace, lang::dtype_of(trace, operand));
    values.push_back(lang::convert(trace, operand, lang::dtype_of(trace, operand)));
  }
  return values;
}

}  // namespace

void print(std::string_view format, const Operands& values, SourceLocation where) {
  constexpr int kMostValues = 24;  // With a tile's position, that is within printf's 32.
  Trace& trace = Trace::at(where);
  lang::in_range(trace, std::ssize(values), 0, kMostValues, "the number of values");
  std::string text;
  std::vector<ir::ValueId> operands;
  size_t places = 0;
  for (size_t at = 0; at < format.size(); ++at) {
    if (format.substr(at, 2) != "{}") {
      text += format[at] == '%' ? "%%" : format[at] == '\0' ? " " : std::string(1, format[at]);
    } else if (++at; places++ < values.size()) {
      const Operand& value = values[places - 1];
      const auto [dtype, conversion] = printed_as(lang::dtype_of(trace, value));
      operands.push_back(lang::convert(trace, value, dtype));
      text += conversion;
    }
  }
  if (places != values.size()) {
    trace.fail(ErrorCode::invalid_argument,
               fmt::format("the format has {} places, but {} values were given", places, values.size()),
               "write one {} for each value");
  }

  const Shape shape = lang::broadcast_together(trace, operands);
  if (shape.empty()) trace.check_scalar_effect("printing");
  ir::Builder builder = trace.builder();
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    operands.insert(operands.begin(), builder.value(Op::iota, {i32, shape}, {}, axis));
    text.insert(0, fmt::format("{}%d{}", axis == 0 ? "[" : "", axis + 1 == shape.size() ? "] " : ", "));
  }
  operands.insert(operands.begin(), builder.integer(1, boolean));
  builder.effect(Op::print, std::move(operands), text + '\n');
}

Value inline_ptx(std::string_view text, DType result, const Operands& operands, SourceLocation where) {
  Trace& trace = Trace::at(where);
  check_register_type(trace, result);
  std::vector<ir::ValueId> values = ptx_operands(trace, text, operands, operands.size() + 1);
  const Shape shape = lang::broadcast_together(trace, values);
  return trace.wrap(
      trace.builder().value(Op::inline_ptx, {result, shape}, std::move(values), std::string(text)));
}

void volatile_ptx(std::string_view text, const Operands& operands, SourceLocation where) {
  Trace& trace = Trace::at(where);
  std::vector<ir::ValueId> values = ptx_operands(trace, text, operands, operands.size());
  if (const Shape shape = lang::broadcast_together(trace, values); !shape.empty()) {
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("volatile_ptx takes scalars, not a tile of {}", shape_text(shape)),
               "use inline_ptx() on tiles");
  }
  trace.builder().effect(Op::volatile_ptx, std::move(values), std::string(text));
}

}  // namespace smalt
