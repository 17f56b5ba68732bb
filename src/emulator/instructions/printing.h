#pragma once

#include <cstdint>

#include "emulator/decode/code.h"

namespace smalt::emulator {

/// A call of `vprintf`, as the local addresses of its three `.param` variables.
struct PrintCall {
  void operator()(Warp& warp, LaneMask lanes) const;

  uint32_t result;
  uint32_t format;
  uint32_t arguments;
};

}  // namespace smalt::emulator
