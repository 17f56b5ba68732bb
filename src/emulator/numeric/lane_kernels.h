#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "emulator/lanes.h"

namespace smalt::emulator {

/// Indices into a warp's registers: the result, then up to three sources.
using KernelSlots = std::array<uint32_t, 4>;

/// Does one instruction for a whole warp with the host's vector instructions.
using LaneKernel = void (*)(Lanes* registers, const KernelSlots& slots, LaneMask active);

/// The kernel for an opcode with all its modifiers, such as "fma.rn.f32". Only the common ones have a kernel,
/// and none has on a host without vectors. It gives the same bits as the instruction's definition.
LaneKernel find_lane_kernel(std::string_view opcode);

}  // namespace smalt::emulator
