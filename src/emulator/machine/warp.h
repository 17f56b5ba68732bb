#pragma once

#include <smalt/error.h>

#include <string>
#include <vector>

#include "emulator/checks/register_state.h"
#include "emulator/checks/tensor_history.h"
#include "emulator/checks/warp_order.h"
#include "emulator/decode/code.h"
#include "emulator/machine/copy_queue.h"
#include "emulator/machine/memory.h"
#include "emulator/machine/signal.h"

namespace smalt::emulator {

class Launch;
class MBarrier;
class Warpgroup;

/// Lanes of a warp that are at the same instruction.
struct Path {
  enum class State : uint8_t {
    ready,
    resting,     ///< Has had its turn in this round.
    converging,  ///< At an instruction that needs more lanes.
    waiting,     ///< For `signal`.
    halted,      ///< By a fault that is not reported yet.
  };

  bool is_blocked() const {
    return state > State::resting && (state != State::waiting || signal->generation == seen);
  }

  uint32_t pc = 0;
  LaneMask lanes = 0;
  State state = State::ready;
  /// The instruction to name in a report.
  uint32_t stopped_at = 0;
  const Signal* signal = nullptr;
  uint32_t seen = 0;
  bool can_time_out = false;
};

/// What suspended lanes do when their signal comes.
enum class Resume : uint8_t { next, retry, retry_or_time_out };

/// What a thread's bulk groups wait for, each with an agent: the reads of its loads' tensor maps, and the
/// reads and writes of its stores.
enum BulkAccess : uint8_t { kLoadMapRead, kStoreRead, kStoreWrite, kBulkAccessCount };

/// 32 threads. Each has its own program counter, as on the card: the lanes with the lowest one run first,
/// which brings them together again after a branch, and lanes that wait or spin let the others run.
class Warp {
 public:
  Warp(Block& owner, uint32_t position);
  Warp(const Warp&) = delete;

  /// Gets ready for the block's next place in the grid.
  void start();
  /// Runs every path until it waits, rests or exits. Returns whether any ran.
  bool run();
  /// Lets the lanes that are suspended in `mbarrier.try_wait` fail it. Returns whether there were any.
  bool time_out();

  uint64_t read(Register reg, int lane) const {
    const Lanes* value = &registers[reg.slot];
    if (reg.bits == 1) return value[0][0] >> lane & 1;
    return reg.bits > 32 ? value[0][lane] | uint64_t{value[1][lane]} << 32 : value[0][lane];
  }
  uint32_t read32(Register reg, int lane) const { return registers[reg.slot][lane]; }
  LaneMask truth(Register predicate) const { return registers[predicate.slot][0]; }

  void write(Register reg, int lane, uint64_t bits) {
    Lanes* value = &registers[reg.slot];
    if (reg.bits == 1) return set_truth(reg, lane_bit(lane), (bits & 1) << lane);
    value[0][lane] = bits;
    if (reg.bits > 32) value[1][lane] = bits >> 32;
  }
  void set_truth(Register predicate, LaneMask lanes, LaneMask truths) {
    uint32_t& mask = registers[predicate.slot][0];
    mask = (mask & ~lanes) | (truths & lanes);
  }
  void fill(Register reg, LaneMask lanes, uint64_t bits);

  const Instruction& instruction() const { return code.instructions[pc]; }
  Warpgroup& warpgroup();
  /// For an access of `lanes` by the current instruction.
  Stamp stamp(LaneMask lanes, bool is_write) const;
  /// For an access of an asynchronous `agent` that the current instruction starts as its `number`th.
  Stamp stamp(Agent agent, uint32_t number, bool is_write) const;
  /// For an access of the next copy that `lane` adds to `bulk_stores`.
  Stamp bulk_stamp(int lane, BulkAccess access);

  /// Takes `lanes` off the current instruction until `signal` changes.
  void suspend(LaneMask lanes, const Signal& signal, Resume resume);
  /// Stops `lanes` for good.
  void halt(LaneMask lanes);
  /// The current instruction looked at something that another thread may change, so a loop should give way.
  void note_poll() { has_polled_ = true; }
  /// Throws unless all 32 lanes are here.
  void require_whole(LaneMask lanes) const;

  /// Blames the first of `lanes` and the current instruction. `deed` is what the thread does.
  Fault fault(FaultKind kind, LaneMask lanes, const std::string& deed, std::string fix = {}) const;
  [[noreturn]] void fail(FaultKind kind, LaneMask lanes, const std::string& deed, std::string fix = {}) const;

  Block& block;
  Launch& launch;
  const Code& code;
  const uint32_t index;  ///< In the block.
  const bool is_checked;

  std::vector<Lanes> registers;
  std::vector<Path> paths;  ///< Without the one that is running.
  uint32_t pc = 0;          ///< Of the running path.
  LaneMask live = 0;
  Region local_region;
  /// For each byte of `local_region`, of each lane in turn, whether it holds a defined value.
  std::vector<uint8_t> local_is_defined;

  RegisterState register_state;
  WarpOrder order;

  CopyQueue copies;
  CopyQueue bulk_stores;
  PerLane<std::array<Agent, kBulkAccessCount>> bulk_agents;
  CommitGroups product_groups;
  uint32_t finished_products = 0;
  /// Its loads and its stores of tensor memory, and each thread's other `tcgen05` operations.
  std::array<TensorQueue, 2> tensor_transfers;
  PerLane<TensorQueue> tensor_operations;
  /// Which of its block's steps in managing tensor memory it waits in for the other block of a pair, or 0.
  uint32_t pair_step = 0;

  /// Lanes whose last test of an mbarrier failed, and that barrier.
  LaneMask failed_waits = 0;
  const MBarrier* polled_barrier = nullptr;
  /// The generations of the cluster's barrier that it has arrived at and waited for.
  uint32_t cluster_arrivals = 0;
  uint32_t cluster_waits = 0;
  int register_budget = 0;
  bool has_synchronized_since_budget = true;

 private:
  void set_preset(const Preset& preset);
  uint32_t special_value(Special special, int axis, int lane) const;
  void run_path(LaneMask lanes, uint32_t horizon);
  bool run_effect(const Instruction& instruction, LaneMask& lanes);
  bool take_branch(const Instruction& instruction, LaneMask& lanes, LaneMask active);
  LaneMask gather(const Instruction& instruction, LaneMask& lanes);
  LaneMask guarded(const Instruction& instruction, LaneMask lanes) const {
    return (registers[instruction.guard][0] ^ instruction.guard_flip) & lanes;
  }
  void exit(LaneMask lanes);
  void add_path(uint32_t at, LaneMask lanes, Path::State state = Path::State::ready);

  std::vector<std::byte> local_memory_;
  /// Lanes that the current instruction has taken off the running path.
  LaneMask departed_ = 0;
  bool has_polled_ = false;
  uint32_t iterations_ = 0;
};

}  // namespace smalt::emulator
