#pragma once

#include <cstddef>
#include <cstdint>

#include "emulator/decode/decoder.h"

namespace smalt::emulator {

/// How `atom`, `red`, `redux` and the reducing copies combine two values.
struct Reduction {
  enum class Operation : uint8_t {
    add,
    min,
    max,
    inc,
    dec,
    bit_and,
    bit_or,
    bit_xor,
    exchange,
    compare_and_swap
  };

  /// Takes the operation's modifier. The type is left to the caller.
  static Reduction take(Decoder& decoder);

  /// `replacement` is only for `compare_and_swap`.
  uint64_t apply(uint64_t old, uint64_t value, uint64_t replacement = 0) const;
  /// Combines each element of `size` bytes at `target` with the one at `values`.
  void apply_to_memory(std::byte* target, const std::byte* values, size_t size) const;

  Operation operation = Operation::add;
  const Type* type = nullptr;
  /// The card flushes subnormal `f32`s when it adds in global memory.
  bool is_in_global_memory = false;
};

}  // namespace smalt::emulator
