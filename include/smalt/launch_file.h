#pragma once

#include <smalt/device.h>

#include <string>

namespace smalt {

struct LaunchFileResult {
  std::string entry;
  std::string jit_log;  ///< What the driver's assembler reported; empty on the emulator.
};

/// Runs the PTX kernel that a `launch.json` describes (docs/launch-files.md) and writes its output files.
/// A run that fails leaves those files as they were.
LaunchFileResult run_launch_file(const std::string& path, const Device& device);

}  // namespace smalt
