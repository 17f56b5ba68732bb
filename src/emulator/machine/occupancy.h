#pragma once

#include <cstdint>
#include <vector>

#include "emulator/decode/code.h"

/// How a kernel fits the emulated card, whose multiprocessors are Hopper's.
namespace smalt::emulator {

inline constexpr int kWarpsPerMultiprocessor = 64;

struct SharedLayout {
  /// The shared address of each of the kernel's variables.
  std::vector<uint64_t> offsets;
  uint64_t end = 0;
  /// What the card would allocate, which leaves out the gaps between variables.
  uint64_t used_bytes = 0;
};

/// Throws an `Error` when the block needs more shared memory than it may have.
SharedLayout lay_out_shared_memory(const Code& code, const LaunchShape& shape);

/// The registers that each thread starts with, or 0 when only the assembler knows.
int starting_registers(const Code& code);

/// Throws an `Error` when `shape` contradicts the kernel's directives or the card's limits.
void check_shape(const Code& code, const LaunchShape& shape);

uint32_t resident_clusters(const Code& code, const LaunchShape& shape, int sm_count);

}  // namespace smalt::emulator
