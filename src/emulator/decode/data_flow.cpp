#include "emulator/decode/data_flow.h"

#include <algorithm>

namespace smalt::emulator {
namespace {

constexpr uint32_t kWordBytes = 8;

/// For each slot, the instructions that set it.
using Writers = std::vector<std::vector<Instruction*>>;

/// All that some registers are computed from, or with `only_copies`, copied from.
struct Slice {
  Slice(const Writers& writers, std::vector<Register> work, bool only_copies = false)
      : has_slot(writers.size()) {
    while (!work.empty()) {
      const Register reg = work.back();
      work.pop_back();
      if (reg.bits == 1 || has_slot[reg.slot]) continue;
      has_slot[reg.slot] = true;
      for (Instruction* writer : writers[reg.slot]) {
        if (writer->reads_memory) loads.push_back(writer);
        loads_wide |= reg.bits > 32 && writer->reads_memory;
        joins_words |= reg.bits > 32 && writer->is_move && writer->sources.size() > 1;
        if (writer->is_move || !only_copies)
          work.insert(work.end(), writer->sources.begin(), writer->sources.end());
      }
    }
  }

  bool may_load_pointer() const { return loads_wide || (joins_words && !loads.empty()); }

  std::vector<bool> has_slot;
  std::vector<Instruction*> loads;
  bool loads_wide = false;
  bool joins_words = false;
};

std::optional<std::set<uint32_t>> find_written_parameters(const Code& code, const Slice& pointers,
                                                          const Slice& maps) {
  if (pointers.may_load_pointer() || maps.may_load_pointer()) return std::nullopt;
  std::set<uint32_t> words;
  for (const Preset& preset : code.presets) {
    const bool is_parameter = preset.kind == Preset::Kind::parameter;
    if (is_parameter && pointers.has_slot[preset.target.slot]) words.insert(preset.value / kWordBytes);
    if (!maps.has_slot[preset.target.slot]) continue;
    // A map outside the parameters may name any buffer.
    if ((is_parameter && preset.target.bits > 32) || preset.kind == Preset::Kind::global_variable)
      return std::nullopt;
    for (const ParameterSlot& slot : code.parameters) {
      if (preset.kind != Preset::Kind::parameter_block || preset.value - slot.offset >= slot.size) continue;
      for (uint32_t byte = 0; byte < slot.size; byte += kWordBytes)
        words.insert((slot.offset + byte) / kWordBytes);
    }
  }
  return words;
}

void mark_wgmma_neighbours(Code& code, const std::vector<Register>& operands) {
  std::vector<bool> is_shared(code.slot_count);
  for (Register reg : operands) is_shared[reg.slot] = true;
  const auto touches = [&](const std::vector<Register>& registers) {
    return std::ranges::any_of(registers, [&](Register reg) { return is_shared[reg.slot]; });
  };
  // A copy of an accumulator in flight is in flight too. The second pass reaches copies made later in a loop.
  for (int pass = 0; pass < 2 && !operands.empty(); ++pass) {
    for (Instruction& instruction : code.instructions) {
      if (instruction.is_move && touches(instruction.sources)) is_shared[instruction.results[0].slot] = true;
      instruction.shares_wgmma_registers =
          !instruction.opcode.starts_with("wgmma") &&
          (touches(instruction.results) || touches(instruction.sources) || touches(instruction.demands));
    }
  }
}

void mark_atomics(Code& code, const Writers& writers) {
  std::vector<bool> is_read(code.slot_count);
  for (const Instruction& instruction : code.instructions) {
    for (Register source : instruction.sources) is_read[source.slot] = true;
    for (Register demand : instruction.demands) is_read[demand.slot] = true;
  }
  std::vector<Register> guesses;
  for (Instruction& instruction : code.instructions) {
    if (!instruction.opcode.starts_with("atom")) continue;
    // A thread that ignores the result cannot tell which atomics came first, so this run's luck orders
    // nothing.
    instruction.reads_memory =
        std::ranges::any_of(instruction.results, [&](Register reg) { return is_read[reg.slot]; });
    if (instruction.opcode.find(".cas") != std::string::npos) guesses.push_back(instruction.sources[0]);
  }
  for (Instruction* load : Slice(writers, guesses, true).loads) load->is_guess = load->scope == Scope::none;
}

}  // namespace

void analyze_data_flow(Code& code, const RegisterRoles& roles) {
  Writers writers(code.slot_count);
  for (Instruction& instruction : code.instructions) {
    for (Register result : instruction.results) writers[result.slot].push_back(&instruction);
  }
  code.written_parameters = find_written_parameters(code, Slice(writers, roles.written_pointers),
                                                    Slice(writers, roles.written_tensor_maps));
  mark_wgmma_neighbours(code, roles.wgmma_operands);
  mark_atomics(code, writers);
}

}  // namespace smalt::emulator
