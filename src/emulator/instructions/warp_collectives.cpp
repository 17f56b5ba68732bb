#include <algorithm>
#include <bit>
#include <cmath>

#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/reduction.h"
#include "emulator/machine/warp.h"
#include "emulator/numeric/warp_kernels.h"

namespace smalt::emulator {
namespace {

void decode_shfl(Decoder& decoder) {
  const auto mode = static_cast<ShuffleMode>(decoder.require_one_of({"up", "down", "bfly", "idx"}));
  const Type& word = decoder.take_type("b32");
  const std::pair<Register, Register> results = decoder.result_pair(word);
  const Register value = decoder.source(word);
  const Register selector = decoder.source(word);
  const Register limit = decoder.source(word);
  decoder.members();
  decoder.instruction().taint = Taint::own_rule;
  decoder.perform([=](Warp& warp, LaneMask lanes) {
    Lanes chosen;
    const LaneMask in_range =
        choose_lanes(mode, warp.registers[selector.slot], warp.registers[limit.slot], chosen);
    const Lanes values = warp.registers[value.slot];
    Lanes& result = warp.registers[results.first.slot];
    for_each_lane(lanes, [&](int lane) { result[lane] = values[chosen[lane]]; });
    warp.set_truth(results.second, lanes, in_range);
    if (!warp.is_checked) return;

    RegisterState& state = warp.register_state;
    const LaneMask bad_choices = state.undefined(selector) | state.undefined(limit);
    state.assign_shuffled(results.first, lanes, value, chosen);
    state.assign(results.first, lanes & bad_choices, kAllLanes, selector);
    state.assign(results.second, lanes, bad_choices, selector);
  });
}

/// Calls `visit` with each set of `lanes` that name the same member mask.
template <typename Visit>
void for_each_team(Warp& warp, LaneMask lanes, Visit visit) {
  const Lanes& masks = warp.registers[warp.instruction().members.slot];
  while (lanes != 0) {
    const LaneMask team = masks[first_lane(lanes)] & lanes;
    lanes &= ~team;
    visit(team);
  }
}

/// Makes the instruction give each team `combine(warp, team)`, which is undefined if any lane's source is.
void perform_for_teams(Decoder& decoder, std::function<void(Warp&, LaneMask team)> combine) {
  decoder.members();
  decoder.instruction().taint = Taint::own_rule;
  decoder.perform([combine = std::move(combine)](Warp& warp, LaneMask lanes) {
    const Instruction& instruction = warp.instruction();
    const Register source = instruction.sources.empty() ? Register() : instruction.sources[0];
    for_each_team(warp, lanes, [&](LaneMask team) {
      combine(warp, team);
      if (!warp.is_checked) return;
      const LaneMask undefined = (warp.register_state.undefined(source) & team) != 0 ? team : 0;
      for (Register result : instruction.results) warp.register_state.assign(result, team, undefined, source);
    });
  });
}

void decode_vote(Decoder& decoder) {
  const int mode = decoder.require_one_of({"all", "any", "uni", "ballot"});
  const Register result = decoder.result(decoder.take_type(mode == 3 ? "b32" : "pred"));
  const Register vote = decoder.source(type_named("pred"));
  perform_for_teams(decoder, [=](Warp& warp, LaneMask team) {
    const LaneMask yes = warp.truth(vote) & team;
    warp.fill(result, team,
              std::array<LaneMask, 4>{yes == team, yes != 0, yes == team || yes == 0, yes}[mode]);
  });
}

void decode_match(Decoder& decoder) {
  const bool wants_all = decoder.require_one_of({"any", "all"}) == 1;
  const Type& type = decoder.take_type("b32 b64");
  const std::pair<Register, Register> results = decoder.result_pair(type_named("b32"));
  const Register value = decoder.source(type);
  perform_for_teams(decoder, [=](Warp& warp, LaneMask team) {
    PerLane<LaneMask> alike{};
    for (int lane : each_bit(team)) {
      for (int other : each_bit(team))
        alike[lane] |= warp.read(value, lane) == warp.read(value, other) ? lane_bit(other) : 0;
    }
    for (int lane : each_bit(team)) {
      warp.write(results.first, lane, wants_all && alike[lane] != team ? 0 : alike[lane]);
      warp.write(results.second, lane, alike[lane] == team ? 1 : 0);
    }
  });
}

void decode_redux(Decoder& decoder) {
  Reduction reduction = Reduction::take(decoder);
  reduction.type = &decoder.take_type("u32 s32 b32");
  const Register result = decoder.result(*reduction.type);
  const Register value = decoder.source(*reduction.type);
  perform_for_teams(decoder, [=](Warp& warp, LaneMask team) {
    uint64_t total = warp.read(value, first_lane(team));
    for (int lane : each_bit(team & (team - 1))) total = reduction.apply(total, warp.read(value, lane));
    warp.fill(result, team, total);
  });
}

void decode_float_redux(Decoder& decoder) {
  decoder.require_architecture(100);
  const bool wants_larger = decoder.require_one_of({"min", "max"}) == 1;
  const bool takes_magnitudes = decoder.take("abs");
  const bool propagates_nan = decoder.take("NaN");
  const Type& type = decoder.take_type("f32");
  const Register result = decoder.result(type);
  const Register value = decoder.source(type);
  perform_for_teams(decoder, [=, &type](Warp& warp, LaneMask team) {
    double total = NAN;
    for (int lane : each_bit(team)) {
      const double next = to_real(type, warp.read32(value, lane));
      if (propagates_nan && std::isnan(next)) return warp.fill(result, team, from_real(type, next));
      total = extreme(total, takes_magnitudes ? std::abs(next) : next, wants_larger);
    }
    warp.fill(result, team, from_real(type, total));
  });
}

void decode_elect(Decoder& decoder) {
  decoder.require_architecture(90);
  const std::pair<Register, Register> results = decoder.result_pair(type_named("b32"));
  perform_for_teams(decoder, [=](Warp& warp, LaneMask team) {
    warp.fill(results.first, team, first_lane(team));
    warp.set_truth(results.second, team, lane_bit(first_lane(team)));
  });
}

void decode_activemask(Decoder& decoder) {
  const Register result = decoder.result(decoder.take_type("b32"));
  decoder.perform([=](Warp& warp, LaneMask lanes) { warp.fill(result, lanes, lanes); });
}

void decode_warp_barrier(Decoder& decoder) {
  decoder.instruction().meets_anywhere = true;
  decoder.instruction().synchronizes = true;
  const Register members = decoder.members();
  decoder.perform([=](Warp& warp, LaneMask lanes) {
    // Lanes that came by another instruction may not have set this one's mask, so the masks are only trusted
    // to tell teams apart.
    while (warp.is_checked && lanes != 0) {
      const LaneMask named = warp.read32(members, first_lane(lanes));
      const LaneMask team = (named & lane_bit(first_lane(lanes))) != 0 ? named & lanes : lanes;
      warp.order.synchronize(team);
      lanes &= ~team;
    }
  });
}

}  // namespace

void add_warp_collectives(InstructionSet& set) {
  set.add("shfl.sync", decode_shfl);
  set.add("vote.sync", decode_vote);
  set.add("match.sync", decode_match);
  set.add("redux.sync", decode_redux);
  set.add_float("redux.sync", decode_float_redux);
  set.add("elect.sync", decode_elect);
  set.add("activemask", decode_activemask);
  set.add("bar.warp.sync", decode_warp_barrier);
}

}  // namespace smalt::emulator
