#include "emulator/checks/register_state.h"

#include <fmt/core.h>

#include "emulator/machine/cluster.h"

namespace smalt::emulator {

void RegisterState::start() {
  undefined_ = warp_.launch.undefined_at_start;
  origins_ = warp_.launch.slot_numbers;
  fence_count_ = 0;
  if (warp_.code.has_wgmma) wgmma_uses_.assign(warp_.code.slot_count, {});
}

void RegisterState::assign(Register reg, LaneMask lanes, LaneMask undefined, Register cause) {
  if ((undefined & lanes) != 0) origins_[reg.slot] = origins_[cause.slot];
  undefined_[reg.slot] = (undefined_[reg.slot] & ~lanes) | (undefined & lanes);
}

void RegisterState::mark_loaded(Register reg, LaneMask lanes, uint32_t pc, const Region& region,
                                uint64_t offset) {
  undefined_[reg.slot] |= lanes;
  origins_[reg.slot] = kLoadOrigin | pc;
  unwritten_loads_[pc] = {&region, offset};
}

bool RegisterState::demand(Register reg, LaneMask lanes, const char* use) {
  const LaneMask bad = undefined_[reg.slot] & lanes;
  if (bad == 0) return true;
  if (warp_.launch.has_postponed_fault()) return false;
  const Code& code = warp_.code;
  const uint32_t origin = origins_[reg.slot];
  std::string cause;
  if ((origin & kLoadOrigin) != 0) {
    const auto& [region, offset] = unwritten_loads_.at(origin & ~kLoadOrigin);
    cause = fmt::format("{}, which read {} before anything wrote it", code.describe(origin & ~kLoadOrigin),
                        region->describe(offset));
  } else {
    cause = fmt::format("{}, which this thread never set", code.slot_names[origin]);
  }
  warp_.launch.postpone(warp_.fault(FaultKind::uninitialized, bad,
                                    fmt::format("{} an undefined value in {}\n  the value comes from {}", use,
                                                code.slot_names[reg.slot], cause),
                                    "write the value first, or mask what depends on it"));
  return false;
}

LaneMask RegisterState::tainted_lanes(const Instruction& instruction) const {
  const std::vector<Register>& sources = instruction.sources;
  const auto truth = [&](size_t index) { return warp_.registers[sources[index].slot][0]; };
  const auto bad = [&](size_t index) { return undefined_[sources[index].slot]; };
  if (instruction.taint == Taint::select) return bad(2) | (bad(0) & truth(2)) | (bad(1) & ~truth(2));
  if (instruction.taint == Taint::both || instruction.taint == Taint::either) {
    const LaneMask flip = instruction.taint == Taint::both ? 0 : kAllLanes;
    return (bad(0) & (bad(1) | (truth(1) ^ flip))) | (bad(1) & (truth(0) ^ flip));
  }
  if (instruction.taint == Taint::all) {
    // Of `prmt` and `bfi`, only the first two sources are data.
    const bool has_four_parts = sources.size() == 4 && sources[3].bits <= 16;
    return bad(0) & bad(1) & (has_four_parts ? bad(2) & bad(3) : kAllLanes);
  }
  LaneMask lanes = 0;
  for (Register source : sources) lanes |= undefined_[source.slot];
  return lanes;
}

bool RegisterState::track_fully(const Instruction& instruction, LaneMask lanes, LaneMask active) {
  const Register guard{instruction.guard};
  if (!instruction.is_pure && !demand(guard, lanes, "branches on")) return false;
  if (instruction.shares_wgmma_registers && active != 0) track_wgmma_registers(instruction);
  for (Register operand : instruction.demands) {
    if (!demand(operand, active, "takes an address or a count from")) return false;
  }
  if (instruction.taint == Taint::own_rule) return true;
  if (instruction.reads_memory || instruction.results.empty()) {
    for (Register result : instruction.results) assign(result, active);
    return true;
  }

  const LaneMask unsure = undefined_[guard.slot] & lanes;
  const LaneMask tainted = (tainted_lanes(instruction) & active) | unsure;
  Register cause = guard;
  if (tainted != 0) {
    for (Register source : instruction.sources)
      cause = (undefined_[source.slot] & tainted) != 0 ? source : cause;
  }
  for (Register result : instruction.results) assign(result, active | unsure, tainted, cause);
  return true;
}

void RegisterState::track_wgmma_registers(const Instruction& instruction) {
  for (const auto* operands : {&instruction.results, &instruction.sources, &instruction.demands}) {
    const bool is_written = operands == &instruction.results;
    for (Register reg : *operands) {
      WgmmaUse& use = wgmma_uses_[reg.slot];
      if (use.number > warp_.finished_products && (is_written || use.shape != 0))
        report_in_flight(reg, is_written);
      use.accessed_after = fence_count_;
      use.access_pc = warp_.pc;
    }
  }
  if (!instruction.is_move) return;
  const WgmmaUse& from = wgmma_uses_[instruction.sources[0].slot];
  WgmmaUse& to = wgmma_uses_[instruction.results[0].slot];
  if (from.number > warp_.finished_products && from.shape != 0) {
    to = {from.number, from.pc, from.shape, to.accessed_after, to.access_pc};
  }
}

void RegisterState::report_in_flight(Register reg, bool is_written) {
  const WgmmaUse& use = wgmma_uses_[reg.slot];
  const auto fault = [&] {
    return warp_.fault(FaultKind::race, warp_.live,
                       fmt::format("{} {} while a product has it in flight\n  the product is {}",
                                   is_written ? "writes" : "reads", warp_.code.slot_names[reg.slot],
                                   warp_.code.describe(use.pc)),
                       "commit the product and run wgmma.wait_group before this");
  };
  // The assembler gives both sides of such a move one register, and renames a fragment that is written again.
  if (!warp_.instruction().is_move && use.shape != 0) throw fault();
  if (!warp_.launch.was_warned(Bend::register_in_flight))
    warp_.launch.bend(Bend::register_in_flight, fault());
  if (use.shape != 0) warp_.warpgroup().compute_early(warp_);
}

void RegisterState::report_missing_fence(Register reg) const {
  const WgmmaUse& use = wgmma_uses_[reg.slot];
  const bool is_accessed = fence_count_ > 0 && use.accessed_after == fence_count_;
  const auto fault = [&] {
    const std::string& name = warp_.code.slot_names[reg.slot];
    return warp_.fault(FaultKind::unordered, warp_.live,
                       fence_count_ == 0
                           ? "starts the first product without a wgmma.fence"
                           : fmt::format("uses {} with no wgmma.fence since {}", name,
                                         warp_.code.describe(is_accessed ? use.access_pc : use.pc)),
                       "put wgmma.fence between that and the product");
  };
  if (!is_accessed || !warp_.code.instructions[use.access_pc].is_pure) throw fault();
  if (!warp_.launch.was_warned(Bend::register_after_fence))
    warp_.launch.bend(Bend::register_after_fence, fault());
}

void RegisterState::begin_wgmma(const std::vector<Register>& accumulators,
                                const std::vector<Register>& fragments, uint32_t number, uint32_t shape) {
  for (const auto* operands : {&accumulators, &fragments}) {
    const uint32_t new_shape = operands == &accumulators ? shape : 0;
    for (Register reg : *operands) {
      WgmmaUse& use = wgmma_uses_[reg.slot];
      if (use.accessed_after == fence_count_) report_missing_fence(reg);
      // Only products of one shape are ordered on an accumulator that they share.
      if (use.number > warp_.finished_products && use.shape != new_shape)
        report_in_flight(reg, new_shape != 0);
      use.number = number;
      use.pc = warp_.pc;
      use.shape = new_shape;
    }
  }
}

}  // namespace smalt::emulator
