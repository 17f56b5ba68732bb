#pragma once

#include <cstddef>
#include <cstdint>

/// What the emulator refuses to go past. docs/emulator.md lists the same figures.
namespace smalt::emulator::limits {

inline constexpr size_t kTextBytes = size_t{32} << 20;
/// Of the functions that a kernel calls, once for each call.
inline constexpr size_t kInlinedBytes = size_t{64} << 20;
/// With its modifiers. Each step of an instruction keeps a copy.
inline constexpr size_t kOpcodeBytes = 256;
/// Of braces, operands, constant expressions and calls.
inline constexpr int kNesting = 64;
/// After calls have been inlined. An access's stamp keeps the index in 20 bits.
inline constexpr size_t kInstructions = size_t{1} << 20;
/// 32-bit registers that a kernel uses, with its distinct constants.
inline constexpr uint32_t kRegisters = 1 << 16;
inline constexpr uint64_t kLocalBytes = 512 << 10;
inline constexpr uint64_t kParameterBytes = 32764;
/// Of all `.global` and `.const` variables together.
inline constexpr uint64_t kVariableBytes = 256 << 20;
/// An access's stamp keeps the cluster's index in 24 bits.
inline constexpr uint64_t kClusters = 1 << 24;
/// The operand of a `wait_group` is below this.
inline constexpr uint32_t kPendingGroups = 64;
/// Copies or matrix products that one queue holds unfinished.
inline constexpr size_t kInFlight = 1 << 16;

}  // namespace smalt::emulator::limits
