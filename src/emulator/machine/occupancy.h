#pragma once

#include <smalt/emulator.h>

#include <cstdint>
#include <vector>

#include "emulator/decode/code.h"

/// How a kernel fits the emulated card.
namespace smalt::emulator {

struct Card : TargetLimits {
  /// That of `options.target`, or of the kernel's own target where that is a later one.
  Card(const Code& code, const EmulatorOptions& options);

  int sm_count;
  /// What one multiprocessor holds at once.
  int resident_warps = 64;
  int resident_blocks = 32;
};

struct SharedLayout {
  /// The shared address of each of the kernel's variables.
  std::vector<uint64_t> offsets;
  uint64_t end = 0;
  /// What the card would allocate, which leaves out the gaps between variables.
  uint64_t used_bytes = 0;
};

/// Throws an `Error` when the block needs more shared memory than it may have.
SharedLayout lay_out_shared_memory(const Code& code, const LaunchShape& shape, const Card& card);

/// The registers that each thread starts with, or 0 when only the assembler knows.
int starting_registers(const Code& code, const Card& card);

/// Throws an `Error` when `shape` contradicts the kernel's directives or the card's limits.
void check_shape(const Code& code, const LaunchShape& shape, const Card& card);

uint32_t resident_clusters(const Code& code, const LaunchShape& shape, const Card& card);

}  // namespace smalt::emulator
