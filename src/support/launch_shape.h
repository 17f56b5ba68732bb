#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "support/target_limits.h"

namespace smalt {

/// x, y and z.
using Dim3 = std::array<uint32_t, 3>;

constexpr uint64_t volume(const Dim3& size) { return uint64_t{size[0]} * size[1] * size[2]; }

/// The geometry of a launch, as the CUDA driver takes it.
struct LaunchShape {
  Dim3 grid{1, 1, 1};                  ///< In blocks, not clusters.
  Dim3 block{1, 1, 1};                 ///< In threads.
  Dim3 cluster{1, 1, 1};               ///< In blocks.
  uint32_t shared_bytes = 0;           ///< Dynamic shared memory, on top of what the PTX declares.
  bool overlaps_prior_kernel = false;  ///< Programmatic dependent launch.
};

/// The first rule that `shape` breaks, with the values.
std::optional<std::string> broken_rule(const LaunchShape& shape, const TargetLimits& limits);

/// Where one kernel parameter lies in the packed parameter block.
struct ParameterSlot {
  uint32_t offset = 0;
  uint32_t size = 0;
};

}  // namespace smalt
