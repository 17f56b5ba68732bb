#pragma once

#include <smalt/target.h>

#include <optional>
#include <string>

namespace smalt {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpsPerWarpgroup = 4;
inline constexpr int kWarpgroupSize = kWarpSize * kWarpsPerWarpgroup;

/// What one block may use on a target, and what the target can do.
struct TargetLimits {
  int shared_bytes;
  int registers;
  int threads;
  int cluster_blocks;
  int capability;   ///< Such as 86 for sm_86.
  int ptx_version;  ///< The first that knows the target, such as 78 for 7.8.

  bool has_fp8() const { return capability >= 89; }
  /// With it come clusters, `stmatrix`, byte counts on barriers and `setmaxnreg`.
  bool has_tma() const { return capability >= 90; }
  bool has_wgmma() const { return capability == 90; }
  /// The manual advises against multicast on the other targets that accept it.
  bool has_multicast() const { return capability == 90 || capability == 100; }
  /// With it come tensor memory, and TMA's gather and scatter.
  bool has_tcgen05() const { return capability == 100; }
  bool has_fp4() const { return capability >= 100; }
  bool has_work_stealing() const { return capability >= 100; }
};

const TargetLimits& limits_of(Target target);

/// The target whose PTX a card of this capability runs, if there is one.
std::optional<Target> target_for(int capability);

/// "sm_90a and sm_120a": the targets of which `has_feature` is true.
std::string targets_with(bool (TargetLimits::*has_feature)() const);

}  // namespace smalt
