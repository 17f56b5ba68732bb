#pragma once

// What the host must do to launch a kernel, as recipes over the arguments of a call.

#include <smalt/error.h>
#include <smalt/shape.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace smalt::ir {

/// Positions along an axis are 32-bit, as TMA's are, with room for a tile that overhangs the end.
inline constexpr int64_t kMaxExtent = (int64_t{1} << 31) - (1 << 20);

/// A kernel parameter and how to make it.
struct Parameter {
  enum class Kind : uint8_t { scalar, address, extent, byte_stride, tile_count, tensor_map };

  Kind kind = Kind::scalar;
  int argument = 0;
  int axis = 0;
  int64_t tile_size = 0;  ///< Of a tile count.
  Shape box;              ///< Of a tensor map, in the order of the tensor's axes.
  int swizzle_bytes = 0;  ///< Of a tensor map.

  bool operator==(const Parameter&) const = default;
};

/// The axes of a tensor in the order of its tensor maps: the contiguous one, then the rest from the last.
std::vector<int> tensor_map_axes(int rank, int contiguous_axis);

/// An axis of an argument, cut into tiles.
struct TiledAxis {
  int argument = 0;
  int axis = 0;
  int64_t tile_size = 0;

  bool operator==(const TiledAxis&) const = default;
};

/// One index walks both axes, so they must have as many tiles, and equal extents if their tiles are equal.
struct SameExtent {
  TiledAxis walked;
  TiledAxis indexed;
  SourceLocation where;
};

/// The tiles that the kernel's blocks share out.
struct TileGrid {
  std::vector<TiledAxis> axes;
  int cluster_axis = 0;  ///< The blocks of a cluster take neighbouring tiles along this axis.
  int most_cluster_blocks = 1;
  SourceLocation where;
};

/// How a kernel uses a tensor argument.
struct TensorUse {
  bool is_loaded = false;
  bool is_stored = false;
  bool is_updated = false;  ///< Atomically, so that what it held matters though nothing loads it.
  bool is_fetched = false;  ///< Ahead of time, by the loader.
  SourceLocation where;     ///< Of a store if there is one, else of a use.
};

struct LaunchPlan {
  std::vector<Parameter> parameters;  ///< Filled by code generation.
  std::vector<TensorUse> uses;        ///< One for each argument.
  std::vector<SameExtent> requirements;
  /// By argument and axis. The kernel serves only calls with these extents.
  std::map<std::pair<int, int>, int64_t> fixed_extents;
  std::optional<TileGrid> grid;  ///< Without one, the caller says how many blocks run.
  int cluster_blocks = 1;
  int threads = 0;
  int shared_bytes = 0;
  bool overlaps_prior_kernel = false;

  /// Launches refuse an output that overlaps another argument, so what the kernel does not store cannot
  /// change, unless the kernel before it is still running.
  bool is_constant(int argument) const { return !uses[argument].is_stored && !overlaps_prior_kernel; }
  /// The value of a parameter that `fixed_extents` settles.
  std::optional<int64_t> fixed_value(const Parameter& parameter) const;
};

}  // namespace smalt::ir
