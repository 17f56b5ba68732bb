#pragma once

#include <smalt/target.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace smalt {

/// What the instructions of one source line did in a launch.
struct LineProfile {
  /// The author's "file:line", or the PTX's own when it has no `.loc`.
  std::string place;
  /// Counted once for each warp that executes them.
  uint64_t instructions = 0;
  /// Passes over shared memory beyond those that the accesses' width needs.
  uint64_t bank_conflicts = 0;
  /// The distinct bytes that global accesses asked for, and the 32-byte sectors that held them.
  uint64_t global_bytes_used = 0;
  uint64_t global_sectors_moved = 0;
  /// Two for each multiply-add.
  uint64_t tensor_core_operations = 0;
};

/// How `Device::emulator` runs kernels. The callbacks are called one at a time, from any thread.
struct EmulatorOptions {
  /// Multiprocessors of the emulated card. A small count gives each persistent block many tiles.
  int sm_count = 132;
  /// The architecture that kernels are compiled for.
  Target target = Target::sm_90a;
  /// Host threads; 0 means one for each core.
  int threads = 0;
  /// Whether to look for races, missing fences and undefined values. Faults that a kernel cannot run past,
  /// such as a bad address or a deadlock, are reported either way.
  bool check = true;
  /// Whether the ways in which other compilers bend the PTX manual are faults rather than warnings. For
  /// Smalt's own kernels they always are.
  bool strict = false;
  /// A cluster whose warps go round loops more often than this, all counted together, is taken to be stuck.
  uint64_t max_loop_iterations = uint64_t{1} << 27;

  /// Gets what the kernel prints, which otherwise goes to standard output.
  std::function<void(const std::string& text)> on_print;
  /// Gets the first warning of each kind, at the end of the launch.
  std::function<void(const std::string& warning)> on_warning;
  /// Gets the finished share of the grid a few times a second, and then 1 however the launch ends. An
  /// exception from it stops the launch.
  std::function<void(double fraction)> on_progress;
  /// When set, a launch counts its work, and passes the lines here in source order at its end.
  std::function<void(const std::vector<LineProfile>& lines)> on_profile;
};

}  // namespace smalt
