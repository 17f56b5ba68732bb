#pragma once

#include <vector>

#include "emulator/decode/code.h"

/// What the checks want to know about where a kernel's values come from. None of it follows control flow.
namespace smalt::emulator {

/// Registers that decoding has seen in certain roles.
struct RegisterRoles {
  /// The addresses of writes to global memory, and of the tensor maps of stores.
  std::vector<Register> written_pointers;
  std::vector<Register> written_tensor_maps;
  /// The accumulators and fragments of `wgmma`.
  std::vector<Register> wgmma_operands;
};

/// Sets the fields of `code` and its instructions that depend on other instructions.
void analyze_data_flow(Code& code, const RegisterRoles& roles);

}  // namespace smalt::emulator
