#pragma once

#include <smalt/emulator.h>

#include <vector>

#include "emulator/decode/code.h"
#include "emulator/machine/memory.h"

namespace smalt::emulator {

/// Counts the work of each instruction.
class Profiler {
 public:
  explicit Profiler(const Code& code) : code_(code), counts_(code.instructions.size()) {}

  void count_instruction(uint32_t pc, const Instruction& instruction) {
    counts_[pc].instructions += instruction.is_continuation ? 0 : 1;
  }
  /// Each lane of `places` accesses `size` bytes.
  void count_lanes(uint32_t pc, const LanePlaces& places, uint32_t size);
  /// A bulk copy accesses a range of global memory.
  void count_range(uint32_t pc, uint64_t address, uint64_t size);
  void count_product(uint32_t pc, uint64_t multiply_adds) {
    counts_[pc].tensor_core_operations += 2 * multiply_adds;
  }

  void add(const Profiler& other);
  /// The lines that ran.
  std::vector<LineProfile> lines() const;

 private:
  const Code& code_;
  std::vector<LineProfile> counts_;
};

}  // namespace smalt::emulator
