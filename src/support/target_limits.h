#pragma once

#include <smalt/target.h>

namespace smalt {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpsPerWarpgroup = 4;
inline constexpr int kWarpgroupSize = kWarpSize * kWarpsPerWarpgroup;

/// What one block may use on a target.
struct TargetLimits {
  int shared_bytes;
  int registers;
  int threads;
  int cluster_blocks;
};

const TargetLimits& limits_of(Target target);

}  // namespace smalt
