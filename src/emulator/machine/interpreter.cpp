#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "emulator/machine/cluster.h"
#include "emulator/numeric/warp_kernels.h"

namespace smalt::emulator {
namespace {

/// A warp gives way after this many backward branches.
constexpr uint32_t kTurnIterations = 1024;
/// Giving way costs the host about as much as this many iterations, and counts so against the limit.
constexpr uint32_t kPollIterations = 64;

using State = Path::State;

}  // namespace

void Warp::add_path(uint32_t at, LaneMask lanes, State state) {
  if (lanes != 0) paths.push_back({.pc = at, .lanes = lanes, .state = state, .stopped_at = pc});
}

void Warp::suspend(LaneMask lanes, const Signal& signal, Resume resume) {
  LaneMask running = lanes;
  for (const Path& path : paths) running &= ~path.lanes;
  add_path(resume == Resume::next ? pc + 1 : pc, running);
  departed_ |= running;
  for (Path& path : paths) {
    if ((path.lanes & lanes) == 0) continue;
    path.state = State::waiting;
    path.signal = &signal;
    path.seen = signal.generation;
    path.can_time_out = resume == Resume::retry_or_time_out;
  }
}

void Warp::halt(LaneMask lanes) {
  add_path(pc, lanes, State::halted);
  departed_ |= lanes;
}

bool Warp::time_out() {
  bool found = false;
  for (Path& path : paths) {
    if (path.state != State::waiting || !path.can_time_out) continue;
    path.state = State::ready;
    found = true;
  }
  return found;
}

void Warp::exit(LaneMask lanes) {
  copies.land(lanes, copies.last());
  bulk_stores.land(lanes, bulk_stores.last());
  if (is_checked && launch.needs_exit_clocks) order.release(lanes, block.exit_clock, Carry::execution);
  live &= ~lanes;
  for (Path& path : paths) {
    if (path.state == State::converging) path.state = State::ready;
  }
  if (live == 0) block.note_exit(*this);
}

/// Returns the lanes that run a collective instruction, or none while some that it needs are elsewhere. Lanes
/// that were waiting here join `lanes`, and those that must wait leave it.
LaneMask Warp::gather(const Instruction& instruction, LaneMask& lanes) {
  std::erase_if(paths, [&](const Path& path) {
    const bool is_here = path.pc == pc && path.state <= State::converging;
    if (is_here) lanes |= path.lanes;
    return is_here;
  });
  const LaneMask active = guarded(instruction, lanes);
  LaneMask needed = live;
  if (instruction.gather == Gather::members) {
    const Lanes& masks = registers[instruction.members.slot];
    LaneMask named = 0;
    for (int lane : each_bit(active)) {
      named |= masks[lane];
      if ((masks[lane] >> lane & 1) != 0) continue;
      fail(FaultKind::illegal, lane_bit(lane),
           fmt::format("is not in its own member mask, {:#010x}", masks[lane]));
    }
    needed &= named;
  }
  if ((needed & ~active) == 0) return active;

  const auto is_partner = [&](const Path& path) {
    if (!instruction.meets_anywhere || path.state != State::converging || (path.lanes & needed) == 0)
      return false;
    const Instruction& other = code.instructions[path.pc];
    if (other.opcode != instruction.opcode) return false;
    return instruction.demands.empty() || read32(other.demands[0], first_lane(path.lanes)) ==
                                              read32(instruction.demands[0], first_lane(active));
  };
  LaneMask present = active;
  for (const Path& path : paths) present |= is_partner(path) ? path.lanes : 0;
  if ((needed & ~present) != 0) {
    add_path(pc, active, State::converging);
    lanes &= ~active;
    return 0;
  }
  for (Path& path : paths) {
    if (is_partner(path)) path = {.pc = path.pc + 1, .lanes = path.lanes, .stopped_at = path.pc};
  }
  return present;
}

/// Returns whether the running path goes on without a new choice among the paths.
bool Warp::run_effect(const Instruction& instruction, LaneMask& lanes) {
  const bool is_alone = paths.empty();
  LaneMask active = guarded(instruction, lanes);
  if (instruction.gather != Gather::nobody && active != 0) {
    const bool is_whole = active == live && (instruction.gather == Gather::warp ||
                                             lanes_reaching(registers[instruction.members.slot].data(),
                                                            kAllLanes) == kAllLanes);
    if (!is_whole) active = gather(instruction, lanes);
  }
  if (active != 0) instruction.effect(*this, active);
  lanes &= ~std::exchange(departed_, 0);
  ++pc;
  return lanes != 0 && (is_alone || instruction.gather == Gather::nobody);
}

/// Returns whether the running path goes on, as `run_effect` does.
bool Warp::take_branch(const Instruction& instruction, LaneMask& lanes, LaneMask active) {
  if (instruction.control == Control::exit) {
    lanes &= ~active;
    exit(active);
    ++pc;
    return false;
  }
  const bool is_uniform = active == lanes;
  add_path(pc + 1, lanes & ~active);
  lanes = active;
  if (instruction.target <= pc) {
    Cluster& cluster = block.cluster;
    cluster.spin_watch.note_loop(pc);
    cluster.iterations += has_polled_ ? kPollIterations : 1;
    if (has_polled_ || ++iterations_ % kTurnIterations == 0) {
      cluster.note_rest(std::exchange(has_polled_, false));
      add_path(instruction.target, std::exchange(lanes, 0), State::resting);
      return false;
    }
  }
  pc = instruction.target;
  return is_uniform;
}

/// Runs `lanes` from `pc` until something changes the paths, or up to `horizon`, where other lanes are ready.
void Warp::run_path(LaneMask lanes, uint32_t horizon) {
  const Instruction* const instructions = code.instructions.data();
  Lanes* const file = registers.data();
  Profiler* const profiler = block.cluster.profiler.get();
  for (bool goes_on = true; goes_on && pc < horizon;) {
    const Instruction& instruction = instructions[pc];
    const LaneMask active = guarded(instruction, lanes);
    if (is_checked && !register_state.track(instruction, lanes, active)) {
      return add_path(pc, lanes, State::halted);
    }
    if (profiler != nullptr) profiler->count_instruction(pc, instruction);
    if (active == 0) {
      ++pc;
    } else if (instruction.kernel != nullptr) {
      instruction.kernel(file, instruction.kernel_slots, active);
      ++pc;
    } else if (instruction.control == Control::next) {
      goes_on = run_effect(instruction, lanes);
    } else {
      goes_on = take_branch(instruction, lanes, active);
    }
  }
  add_path(pc, lanes);
}

bool Warp::run() {
  for (Path& path : paths) {
    if (path.state == State::resting) path.state = State::ready;
  }
  for (bool has_run = false;; has_run = true) {
    uint32_t lowest = UINT32_MAX;
    for (Path& path : paths) {
      if (path.state == State::waiting && !path.is_blocked()) path.state = State::ready;
      if (path.state == State::ready) lowest = std::min(lowest, path.pc);
    }
    if (lowest == UINT32_MAX) return has_run;
    LaneMask lanes = 0;
    uint32_t horizon = UINT32_MAX;
    std::erase_if(paths, [&](const Path& path) {
      if (path.state != State::ready) return false;
      if (path.pc == lowest) lanes |= path.lanes;
      if (path.pc != lowest) horizon = std::min(horizon, path.pc);
      return path.pc == lowest;
    });
    pc = lowest;
    run_path(lanes, horizon);
  }
}

}  // namespace smalt::emulator
