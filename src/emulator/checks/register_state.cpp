#include "emulator/checks/register_state.h"

#include <fmt/core.h>

#include "emulator/machine/cluster.h"

namespace smalt::emulator {

namespace {

uint64_t all_bits(Register reg) { return ~uint64_t{0} >> (64 - reg.bits); }

}  // namespace

void RegisterState::start() {
  undefined_ = warp_.launch.undefined_at_start;
  origins_ = warp_.launch.slot_numbers;
  parts_.clear();
  races_.clear();
  fence_count_ = fences_before_group_ = 0;
  if (warp_.code.has_wgmma) wgmma_uses_.assign(warp_.code.slot_count, {});
}

uint64_t RegisterState::undefined_bits(Register reg, int lane) const {
  if ((undefined_[reg.slot] >> lane & 1) == 0) return 0;
  const auto parts = parts_.find(reg.slot);
  const bool is_partial = parts != parts_.end() && (parts->second.lanes >> lane & 1) != 0;
  return is_partial ? parts->second.bits[lane] & all_bits(reg) : all_bits(reg);
}

void RegisterState::set_undefined_bits(Register reg, int lane, uint64_t bits) {
  bits &= all_bits(reg);
  assign(reg, lane_bit(lane), bits != 0 ? kAllLanes : 0, reg);
  if (bits == 0 || bits == all_bits(reg)) return;
  Parts& parts = parts_[reg.slot];
  parts.lanes |= lane_bit(lane);
  parts.bits[lane] = bits;
}

void RegisterState::assign(Register reg, LaneMask lanes, LaneMask undefined, Register cause) {
  undefined_[reg.slot] = (undefined_[reg.slot] & ~lanes) | (undefined & lanes);
  if ((undefined & lanes) == 0) return;
  origins_[reg.slot] = origins_[cause.slot];
  if (const auto parts = parts_.find(reg.slot); parts != parts_.end()) parts->second.lanes &= ~lanes;
}

void RegisterState::assign_shuffled(Register reg, LaneMask lanes, Register from, const Lanes& chosen) {
  const LaneMask bad_sources = undefined_[from.slot] | ~lanes;
  if (bad_sources == 0) return define(reg, lanes);
  LaneMask undefined = 0;
  for_each_lane(lanes, [&](int lane) { undefined |= (bad_sources >> chosen[lane] & 1) << lane; });
  const LaneMask partial = parts_.contains(from.slot) ? undefined : 0;
  PerLane<uint64_t> bits;
  for (int lane : each_bit(partial)) {
    bits[lane] = (lanes >> chosen[lane] & 1) != 0 ? undefined_bits(from, chosen[lane]) : all_bits(from);
  }
  assign(reg, lanes, undefined, from);
  for (int lane : each_bit(partial)) set_undefined_bits(reg, lane, bits[lane]);
  if (undefined != 0 && (bad_sources & lanes) == 0) origins_[reg.slot] = kShuffleOrigin | warp_.pc;
}

void RegisterState::mark_loaded(Register reg, LaneMask lanes, uint32_t pc, const Region& region,
                                uint64_t offset, uint64_t bits) {
  // A report blames the first lane, so it should name that lane's bytes.
  const bool has_lower_lane = origins_[reg.slot] == (kLoadOrigin | pc) &&
                              (undefined_[reg.slot] & lane_range(0, first_lane(lanes))) != 0;
  for (int lane : each_bit(lanes)) set_undefined_bits(reg, lane, bits | undefined_bits(reg, lane));
  origins_[reg.slot] = kLoadOrigin | pc;
  if (!has_lower_lane) unwritten_loads_[pc] = {&region, offset};
}

void RegisterState::mark_raced(LaneMask lanes, const std::function<Fault()>& race) {
  if (!races_.contains(warp_.pc)) races_.emplace(warp_.pc, race());
  for (Register result : warp_.instruction().results) {
    assign(result, lanes, lanes, result);
    origins_[result.slot] = kRaceOrigin | warp_.pc;
  }
}

bool RegisterState::report_undefined(Register reg, LaneMask lanes, const char* use) {
  LaneMask bad = 0;
  for (int lane : each_bit(lanes)) bad |= undefined_bits(reg, lane) != 0 ? lane_bit(lane) : 0;
  if (bad == 0 || warp_.launch.has_postponed_fault()) return bad != 0;
  const Code& code = warp_.code;
  const uint32_t origin = origins_[reg.slot];
  if ((origin & kRaceOrigin) != 0) throw Fault(races_.at(origin & ~kRaceOrigin));
  std::string cause;
  if ((origin & kLoadOrigin) != 0) {
    const auto& [region, offset] = unwritten_loads_.at(origin & ~kLoadOrigin);
    cause = fmt::format("{}, which read {} before anything {}", code.describe(origin & ~kLoadOrigin),
                        region->describe(offset),
                        region->is_tensor_memory ? "put a defined value there" : "wrote it");
  } else if ((origin & kShuffleOrigin) != 0) {
    cause = code.describe(origin & ~kShuffleOrigin) + ", which read a lane that took no part";
  } else {
    cause = fmt::format("{}, which this thread never set", code.slot_names[origin]);
  }
  warp_.launch.postpone(warp_.fault(FaultKind::uninitialized, bad,
                                    fmt::format("{} an undefined value in {}\n  the value comes from {}", use,
                                                code.slot_names[reg.slot], cause),
                                    "write the value first, or mask what depends on it"));
  return true;
}

LaneMask RegisterState::tainted_lanes(const Instruction& instruction) const {
  const std::vector<Register>& sources = instruction.sources;
  const auto truth = [&](size_t index) { return warp_.registers[sources[index].slot][0]; };
  const auto bad = [&](size_t index) { return undefined_[sources[index].slot]; };
  if (instruction.taint == Taint::select) return bad(2) | (bad(0) & truth(2)) | (bad(1) & ~truth(2));
  LaneMask lanes = 0;
  for (Register source : sources) lanes |= undefined_[source.slot];
  return lanes;
}

/// The lanes in which a result may be only partly undefined.
LaneMask RegisterState::lanes_to_probe(const Instruction& instruction) const {
  const bool copies = instruction.is_move && instruction.sources.size() == 1;
  if (instruction.is_partwise && !copies) return kAllLanes;
  if (!instruction.definition || instruction.results[0].bits == 1) return 0;
  LaneMask lanes = 0;
  for (Register source : instruction.sources) {
    if (const auto parts = parts_.find(source.slot); parts != parts_.end()) lanes |= parts->second.lanes;
  }
  return lanes;
}

/// The bits of the result that change when the undefined bits of the sources do.
uint64_t RegisterState::probe(const Instruction& instruction, int lane) const {
  // All ones is a NaN, which `min` and `max` ignore, so large numbers of both signs are tried too.
  constexpr std::array<uint64_t, 3> kPatterns{~uint64_t{0}, 0x7b7b'7b7b'7b7b'7b7b, 0xfbfb'fbfb'fbfb'fbfb};
  LaneSources cleared{};
  LaneSources undefined{};
  for (size_t index = 0; index < instruction.sources.size(); ++index) {
    undefined[index] = undefined_bits(instruction.sources[index], lane);
    cleared[index] = warp_.read(instruction.sources[index], lane) & ~undefined[index];
  }
  const uint64_t base = instruction.definition(cleared);
  uint64_t changes = 0;
  for (uint64_t pattern : kPatterns) {
    LaneSources together = cleared;
    for (size_t index = 0; index < undefined.size(); ++index) {
      if (undefined[index] == 0) continue;
      LaneSources alone = cleared;
      together[index] = alone[index] |= undefined[index] & pattern;
      changes |= instruction.definition(alone) ^ base;
      if (together != alone) changes |= instruction.definition(together) ^ base;
    }
  }
  return changes;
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
    for (Register result : instruction.results) define(result, active);
    return true;
  }

  const LaneMask unsure = undefined_[guard.slot] & lanes;
  const LaneMask tainted = (tainted_lanes(instruction) & active) | unsure;
  Register cause = guard;
  if (tainted != 0) {
    for (Register source : instruction.sources)
      cause = (undefined_[source.slot] & tainted) != 0 ? source : cause;
  }
  const LaneMask probed = tainted != 0 ? lanes_to_probe(instruction) & tainted & ~unsure : 0;
  PerLane<uint64_t> bits;
  for (int lane : each_bit(probed)) bits[lane] = probe(instruction, lane);
  for (Register result : instruction.results) assign(result, active | unsure, tainted, cause);
  for (int lane : each_bit(probed)) set_undefined_bits(instruction.results[0], lane, bits[lane]);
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
    to = {from.number, from.pc, from.shape, to.accessed_after, to.access_pc, from.issued_after};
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
  warp_.launch.bend(Bend::register_in_flight, fault);
  if (use.shape != 0) warp_.warpgroup().compute_early(warp_);
}

void RegisterState::report_missing_fence(Register reg) const {
  const WgmmaUse& use = wgmma_uses_[reg.slot];
  const auto fault = [&] {
    const std::string& name = warp_.code.slot_names[reg.slot];
    return warp_.fault(FaultKind::unordered, warp_.live,
                       fence_count_ == 0 ? "starts the first product without a wgmma.fence"
                                         : fmt::format("uses {} with no wgmma.fence since {}", name,
                                                       warp_.code.describe(use.access_pc)),
                       "put wgmma.fence between that and the product");
  };
  // LLVM may sink arithmetic below the fence of a group, and the assembler lifts it again.
  if (fence_count_ == fences_before_group_ || !warp_.code.instructions[use.access_pc].is_pure) throw fault();
  warp_.launch.bend(Bend::register_after_fence, fault);
}

void RegisterState::begin_wgmma(const std::vector<Register>& accumulators,
                                const std::vector<Register>& fragments, uint32_t number, uint32_t shape) {
  for (const auto* operands : {&accumulators, &fragments}) {
    const uint32_t new_shape = operands == &accumulators ? shape : 0;
    for (Register reg : *operands) {
      WgmmaUse& use = wgmma_uses_[reg.slot];
      if (use.accessed_after == fence_count_) {
        report_missing_fence(reg);
        --use.accessed_after;  // It was only a warning, which the next product need not repeat.
      }
      // Only products of one shape are ordered on an accumulator that they share.
      if (use.number > warp_.finished_products && use.shape != new_shape) {
        report_in_flight(reg, new_shape != 0);
      } else if (use.shape != new_shape && use.issued_after == fence_count_) {
        use.access_pc = use.pc;
        report_missing_fence(reg);
      }
      use.issued_after = fence_count_;
      use.number = number;
      use.pc = warp_.pc;
      use.shape = new_shape;
    }
  }
}

}  // namespace smalt::emulator
