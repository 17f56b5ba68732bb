#pragma once

#include <smalt/error.h>

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "emulator/decode/code.h"
#include "emulator/machine/memory.h"

namespace smalt::emulator {

/// All bits of the bytes of a register whose bit is set in `bytes`.
constexpr uint64_t bits_of_bytes(uint32_t bytes) {
  uint64_t bits = 0;
  for (int byte : each_bit(bytes)) bits |= uint64_t{0xff} << 8 * byte;
  return bits;
}

/// Which lanes of a warp's registers hold no defined value, and which registers a `wgmma` has in flight.
class RegisterState {
 public:
  explicit RegisterState(Warp& warp) : warp_(warp) {}

  /// Makes all but the presets undefined.
  void start();

  /// Follows the warp's current instruction, before it runs for `active` out of `lanes`. Returns false when
  /// it must not run, because an undefined value decides an address or a branch.
  bool track(const Instruction& instruction, LaneMask lanes, LaneMask active) {
    if (instruction.kernel != nullptr && !instruction.shares_wgmma_registers) {
      const KernelSlots& slots = instruction.kernel_slots;
      if ((undefined_[instruction.guard] | undefined_[slots[1]] | undefined_[slots[2]] |
           undefined_[slots[3]]) == 0) {
        define({slots[0]}, active);
        return true;
      }
    }
    return track_fully(instruction, lanes, active);
  }

  LaneMask undefined(Register reg) const { return undefined_[reg.slot]; }
  uint64_t undefined_bits(Register reg, int lane) const;
  void define(Register reg, LaneMask lanes) { undefined_[reg.slot] &= ~lanes; }
  /// Of `lanes` of `reg`, those in `undefined` become undefined, for the same reason as `cause` is.
  void assign(Register reg, LaneMask lanes, LaneMask undefined, Register cause);
  /// Each of `lanes` of `reg` gets its `chosen` lane of `from`, which is undefined if it is not among them.
  void assign_shuffled(Register reg, LaneMask lanes, Register from, const Lanes& chosen);
  /// These `bits` of `lanes` of `reg` came from bytes at `offset` of `region` that nobody had written.
  void mark_loaded(Register reg, LaneMask lanes, uint32_t pc, const Region& region, uint64_t offset,
                   uint64_t bits = ~uint64_t{0});
  /// What `lanes` of the current load got depends on a race, which becomes the fault if they use it.
  void mark_raced(LaneMask lanes, const std::function<Fault()>& race);
  /// Reports a fault if any of `lanes` of `reg` is undefined. `use` is, say, "stores".
  bool demand(Register reg, LaneMask lanes, const char* use) {
    return (undefined_[reg.slot] & lanes) == 0 || !report_undefined(reg, lanes, use);
  }

  void fence_wgmma() { ++fence_count_; }
  void commit_wgmma() { fences_before_group_ = fence_count_; }
  /// Checks the registers of the warp's `number`th `wgmma`, which then has them in flight.
  void begin_wgmma(const std::vector<Register>& accumulators, const std::vector<Register>& fragments,
                   uint32_t number, uint32_t shape);

 private:
  /// How a register relates to the `wgmma`s of the warp.
  struct WgmmaUse {
    uint32_t number = 0;  ///< Of the last one that used it.
    uint32_t pc = 0;
    uint32_t shape = 0;  ///< 0 when that only read it.
    /// How many fences went before its last access by any other instruction, and where that was.
    uint32_t accessed_after = 0;
    uint32_t access_pc = 0;
    /// How many fences went before that last product.
    uint32_t issued_after = 0;
  };

  /// An origin is the slot that was never written, or with one of these bits, the index of an instruction.
  static constexpr uint32_t kLoadOrigin = 1U << 31;
  static constexpr uint32_t kShuffleOrigin = 1U << 30;
  static constexpr uint32_t kRaceOrigin = 1U << 29;

  /// Lanes of a register of which only some bits are undefined.
  struct Parts {
    LaneMask lanes = 0;
    PerLane<uint64_t> bits;
  };

  bool report_undefined(Register reg, LaneMask lanes, const char* use);
  void set_undefined_bits(Register reg, int lane, uint64_t bits);
  LaneMask lanes_to_probe(const Instruction& instruction) const;
  uint64_t probe(const Instruction& instruction, int lane) const;
  bool track_fully(const Instruction& instruction, LaneMask lanes, LaneMask active);
  LaneMask tainted_lanes(const Instruction& instruction) const;
  void track_wgmma_registers(const Instruction& instruction);
  void report_in_flight(Register reg, bool is_written);
  void report_missing_fence(Register reg) const;

  Warp& warp_;
  std::vector<LaneMask> undefined_;
  std::unordered_map<uint32_t, Parts> parts_;
  std::vector<uint32_t> origins_;
  std::unordered_map<uint32_t, std::pair<const Region*, uint64_t>> unwritten_loads_;
  std::unordered_map<uint32_t, Fault> races_;
  std::vector<WgmmaUse> wgmma_uses_;
  uint32_t fence_count_ = 0;
  uint32_t fences_before_group_ = 0;
};

}  // namespace smalt::emulator
