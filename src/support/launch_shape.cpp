#include "support/launch_shape.h"

#include <fmt/format.h>

namespace smalt {

std::optional<std::string> broken_rule(const LaunchShape& shape, const TargetLimits& limits) {
  constexpr Dim3 kMaxGrid{0x7fffffff, 65535, 65535};
  constexpr Dim3 kMaxBlock{1024, 1024, 64};
  for (int axis = 0; axis < 3; ++axis) {
    const char name = "xyz"[axis];
    const uint32_t grid = shape.grid[axis];
    const uint32_t block = shape.block[axis];
    const uint32_t cluster = shape.cluster[axis];
    if (grid == 0 || grid > kMaxGrid[axis]) {
      return fmt::format("the grid has {} blocks along {}, but must have 1 to {}", grid, name,
                         kMaxGrid[axis]);
    }
    if (block == 0 || block > kMaxBlock[axis]) {
      return fmt::format("the block has {} threads along {}, but must have 1 to {}", block, name,
                         kMaxBlock[axis]);
    }
    if (cluster == 0 || grid % cluster != 0) {
      return fmt::format("the cluster has {} blocks along {}, which does not divide the grid's {}", cluster,
                         name, grid);
    }
  }
  if (volume(shape.block) > limits.threads) {
    return fmt::format("the block has {} threads, but the limit is {}", volume(shape.block), limits.threads);
  }
  if (volume(shape.cluster) > limits.cluster_blocks) {
    return fmt::format("the cluster has {} blocks, but the limit is {}", volume(shape.cluster),
                       limits.cluster_blocks);
  }
  if (shape.shared_bytes > limits.shared_bytes) {
    return fmt::format("a block asks for {} bytes of shared memory, but the limit is {}", shape.shared_bytes,
                       limits.shared_bytes);
  }
  return std::nullopt;
}

}  // namespace smalt
