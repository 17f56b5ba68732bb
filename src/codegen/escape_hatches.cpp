#include <fmt/ranges.h>

#include <cctype>
#include <charconv>

#include "codegen/element_access.h"
#include "support/arithmetic.h"

namespace smalt::codegen {
namespace {

using ir::Op;
using Kind = Term::Kind;

/// The author's text, in a scope of its own, with "$0" and so on replaced.
void paste(Writer& out, std::string_view text, const std::vector<Term>& registers) {
  std::string pasted;
  for (const char* next = text.begin(); next != text.end();) {
    if (*next != '$' || next + 1 == text.end() || std::isdigit(static_cast<unsigned char>(next[1])) == 0) {
      pasted += *next++;
      continue;
    }
    size_t index = 0;
    next = std::from_chars(next + 1, text.end(), index).ptr;
    pasted += fmt::format("{}", registers.at(index));
  }
  out.emit_scope(pasted);
}

void run_ptx(Emitter& emitter, const ir::Operation& operation) {
  const bool has_result = operation.op == Op::inline_ptx;
  Elements results = has_result ? emitter.allocate(emitter.function[operation.result].type.dtype,
                                                   emitter.element_count(operation.result))
                                : Elements(1);
  for (size_t index = 0; index < results.size(); ++index) {
    std::vector<Term> registers(has_result ? 1 : 0, results[index].term);
    for (ir::ValueId operand : operation.operands) {
      registers.push_back(emitter.out.in_register(emitter.element(operand, index).term,
                                                  register_kind(emitter.function[operand].type.dtype)));
    }
    paste(emitter.out, operation.as<std::string>(), registers);
  }
  if (has_result) emitter.define(operation.result, std::move(results));
}

/// As nvcc calls vprintf: the values go in a buffer, each aligned to its size.
void print(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  const auto values = std::span(operation.operands).subspan(1);
  const auto& format = operation.as<std::string>();
  const int name = out.fresh_label();
  out.declare_outside(
      ".extern .func (.param .b32 $status) vprintf(.param .b64 $format, .param .b64 $values);");
  out.declare_outside(fmt::format(".global .b8 $format{}[{}] = {{{}, 0}};", name, format.size() + 1,
                                  fmt::join(std::vector<uint8_t>(format.begin(), format.end()), ", ")));

  size_t index = 0;
  for (const Term& is_active :
       active_elements(emitter, operation.operands[values.empty() ? 0 : 1], operation.operands[0], true)) {
    std::string text = fmt::format(".local .align 8 .b8 $values[{}];\n", 8 * values.size() + 8);
    int64_t offset = 0;
    for (ir::ValueId value : values) {
      const DType dtype = emitter.function[value].type.dtype;
      offset = round_up(offset, byte_size(dtype));
      text += fmt::format("st.local.b{} [$values+{}], {};\n", bit_size(dtype), offset,
                          out.in_register(emitter.element(value, index).term, register_kind(dtype)));
      offset += byte_size(dtype);
    }
    text += fmt::format(
        ".param .b64 $first;\n.param .b64 $second;\n.param .b32 $result;\n"
        "mov.b64 {0}, $format{1};\ncvta.global.u64 {0}, {0};\nst.param.b64 [$first], {0};\n"
        "mov.b64 {0}, $values;\ncvta.local.u64 {0}, {0};\nst.param.b64 [$second], {0};\n"
        "call ($result), vprintf, ($first, $second);",
        out.fresh(Kind::b64), name);
    const int after = out.fresh_label();
    if (is_active.is_register()) out.emit("@!{} bra $L{}", is_active, after);
    out.emit_scope(text);
    out.place_label(after);
    ++index;
  }
}

}  // namespace

bool emit_escape_hatch(Emitter& emitter, const ir::Operation& operation) {
  switch (operation.op) {
    case Op::inline_ptx:
    case Op::volatile_ptx: run_ptx(emitter, operation); break;
    case Op::print: print(emitter, operation); break;
    default: return false;
  }
  return true;
}

}  // namespace smalt::codegen
