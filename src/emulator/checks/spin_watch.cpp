#include "emulator/checks/spin_watch.h"

#include <algorithm>
#include <string_view>

#include "emulator/machine/cluster.h"

namespace smalt::emulator {

void SpinWatch::start() {
  is_taken_.resize(code_.instructions.size());
  for (uint32_t pc : loops_) is_taken_[pc] = 0;
  loops_.clear();
  analysed_loops_ = SIZE_MAX;
  samples_ = 0;
}

void SpinWatch::add_loop(uint32_t pc) {
  is_taken_[pc] = 1;
  loops_.push_back(pc);
}

void SpinWatch::find_steering_registers() {
  // Every cycle lies within the spans of the backward branches on it.
  std::vector<int> span_edges(code_.instructions.size() + 1);
  for (uint32_t pc : loops_) {
    ++span_edges[code_.instructions[pc].target];
    --span_edges[pc + 1];
  }
  std::vector<std::vector<const Instruction*>> writers(code_.slot_count);
  std::vector<const Instruction*> work;
  for (int pc = 0, spans = 0; pc < code_.instructions.size(); ++pc) {
    spans += span_edges[pc];
    const Instruction& instruction = code_.instructions[pc];
    if (spans == 0) continue;
    if (instruction.control != Control::next || instruction.synchronizes) work.push_back(&instruction);
    for (Register result : instruction.results) writers[result.slot].push_back(&instruction);
  }

  steering_.clear();
  is_steered_by_memory_ = false;
  const auto include = [&](Register reg) {
    // A register that no loop writes cannot change.
    if (writers[reg.slot].empty()) return;
    steering_.push_back(reg);
    work.insert(work.end(), writers[reg.slot].begin(), writers[reg.slot].end());
    writers[reg.slot].clear();
  };
  while (!work.empty()) {
    const Instruction& instruction = *work.back();
    work.pop_back();
    is_steered_by_memory_ |= instruction.reads_memory;
    include({instruction.guard});
    std::for_each(instruction.sources.begin(), instruction.sources.end(), include);
    std::for_each(instruction.demands.begin(), instruction.demands.end(), include);
  }
  analysed_loops_ = loops_.size();
}

uint64_t SpinWatch::hash_state(const Cluster& cluster) const {
  std::vector<uint32_t> words{cluster.barrier.arrived, static_cast<uint32_t>(cluster.in_flight.size())};
  for (const Block& block : cluster.blocks) {
    for (const NamedBarrier& barrier : block.named_barriers) words.push_back(barrier.arrived);
    for (const MBarrier& barrier : block.mbarriers) {
      words.insert(words.end(), {barrier.phase % 2, barrier.pending, static_cast<uint32_t>(barrier.bytes)});
    }
    for (const Warp& warp : block.warps) {
      words.push_back(warp.failed_waits);
      for (const Path& path : warp.paths) {
        words.insert(words.end(), {path.pc, path.lanes, static_cast<uint32_t>(path.is_blocked())});
      }
      for (Register reg : steering_) {
        const uint32_t* first = warp.registers[reg.slot].data();
        words.insert(words.end(), first, first + (reg.bits == 1 ? 1 : kWarpSize));
        if (reg.bits > 32)
          words.insert(words.end(), warp.registers[reg.slot + 1].begin(), warp.registers[reg.slot + 1].end());
      }
    }
  }
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t)});
}

SpinWatch::Verdict SpinWatch::sample(const Cluster& cluster) {
  if (analysed_loops_ != loops_.size()) {
    find_steering_registers();
    samples_ = 0;
  }
  const uint64_t state = hash_state(cluster);
  if (samples_ > 0 && state == saved_state_) {
    if (!is_steered_by_memory_) return Verdict::stuck;
    if (cluster.changes == saved_changes_) return Verdict::stuck_until_memory_changes;
  }
  // Brent's method: saving at every power of two finds a cycle of any length.
  if (std::has_single_bit(++samples_)) {
    saved_state_ = state;
    saved_changes_ = cluster.changes;
  }
  return Verdict::unknown;
}

}  // namespace smalt::emulator
