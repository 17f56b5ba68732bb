#include <fmt/core.h>

#include "emulator/decode/builder.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/printing.h"
#include "emulator/machine/warp.h"

namespace smalt::emulator {
namespace {

Symbol find_symbol(Decoder& decoder, const syntax::Operand& operand, Symbol::Kind kind, const char* what) {
  const std::optional<Symbol> symbol = decoder.builder().find(operand.name);
  if (!symbol || symbol->kind != kind) decoder.fail(fmt::format("'{}' is not {}", operand.name, what));
  return *symbol;
}

void branch_to(Decoder& decoder, uint32_t label) {
  decoder.instruction().control = Control::branch;
  decoder.instruction().target = label;
}

void fail_when_reached(Decoder& decoder, const char* deed) {
  decoder.instruction().synchronizes = true;
  decoder.perform([deed](Warp& warp, LaneMask lanes) { warp.fail(FaultKind::illegal, lanes, deed); });
}

void decode_bra(Decoder& decoder) {
  decoder.take("uni");
  branch_to(decoder, find_symbol(decoder, decoder.next_operand(), Symbol::Kind::label, "a label").index);
}

/// Makes the steps that follow unconditional: lanes whose guard is false jump to the label that this returns.
uint32_t skip_unless_guarded(Decoder& decoder) {
  const uint32_t end = decoder.builder().new_label();
  if (decoder.instruction().guard == kTrueSlot) return end;
  decoder.instruction().guard_flip ^= kAllLanes;
  branch_to(decoder, end);
  decoder.next_step();
  return end;
}

/// A comparison and a branch for each target.
void decode_brx(Decoder& decoder) {
  decoder.take("uni");
  const Register index = decoder.resolve(decoder.next_operand(), type_named("u32"));
  const Symbol list =
      find_symbol(decoder, decoder.next_operand(), Symbol::Kind::targets, "a list of targets");
  const uint32_t end = skip_unless_guarded(decoder);
  const Register is_chosen = decoder.builder().new_register(1, "the index");
  uint32_t position = 0;
  for (const syntax::Operand& target : list.statement->operands) {
    decoder.instruction().results = {is_chosen};
    decoder.instruction().sources = {index, decoder.constant(position++, 32)};
    decoder.compute([](const LaneSources& x) -> uint64_t { return x[0] == x[1]; }, "setp.eq.u32");
    decoder.next_step();
    decoder.instruction().guard = is_chosen.slot;
    decoder.instruction().guard_flip = 0;
    branch_to(decoder, find_symbol(decoder, target, Symbol::Kind::label, "a label").index);
    decoder.next_step();
  }
  fail_when_reached(decoder, "branches with an index past the end of the list");
  decoder.next_step();
  decoder.builder().place_label(end);
}

std::vector<Symbol> take_call_list(Decoder& decoder) {
  std::vector<Symbol> symbols;
  if (decoder.operands_left() == 0 || decoder.peek_operand().kind != syntax::Operand::Kind::list)
    return symbols;
  for (const syntax::Operand& operand : decoder.next_operand().parts) {
    symbols.push_back(find_symbol(decoder, operand, Symbol::Kind::local, "a .param variable"));
  }
  return symbols;
}

void decode_call(Decoder& decoder) {
  decoder.take("uni");
  const std::vector<Symbol> results = take_call_list(decoder);
  const std::string_view name = decoder.next_operand().name;
  const std::vector<Symbol> arguments = take_call_list(decoder);
  if (name == "__assertfail") return fail_when_reached(decoder, "fails an assertion");
  if (name == "vprintf" && results.size() == 1 && results[0].size >= 4 && arguments.size() == 2) {
    return decoder.perform(PrintCall{results[0].index, arguments[0].index, arguments[1].index});
  }
  const uint32_t end = skip_unless_guarded(decoder);
  decoder.builder().inline_call(name, results, arguments);
  decoder.builder().place_label(end);
}

void decode_ret(Decoder& decoder) {
  decoder.take("uni");
  if (const auto label = decoder.builder().return_label()) return branch_to(decoder, *label);
  decoder.instruction().control = Control::exit;
}

/// For instructions that change nothing that a kernel could see.
void decode_hint(Decoder& decoder) {
  while (!decoder.modifiers().empty()) decoder.take(decoder.modifiers().front());
  while (decoder.operands_left() > 0) decoder.next_operand();
  decoder.perform([](Warp& /*warp*/, LaneMask /*lanes*/) {});
}

}  // namespace

void add_control_flow(InstructionSet& set) {
  set.add("bra", decode_bra);
  set.add("brx.idx", decode_brx);
  set.add("call", decode_call);
  set.add("ret", decode_ret);
  set.add("exit", [](Decoder& decoder) { decoder.instruction().control = Control::exit; });
  set.add("trap", [](Decoder& decoder) { fail_when_reached(decoder, "traps"); });
  for (std::string_view form :
       {"nanosleep", "pmevent", "prefetch", "prefetchu", "applypriority", "griddepcontrol",
        "cp.async.bulk.prefetch", "cp.async.bulk.prefetch.tensor"}) {
    set.add(form, decode_hint);
  }
}

}  // namespace smalt::emulator
