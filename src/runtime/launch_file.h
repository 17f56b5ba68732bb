#pragma once

#include <smalt/launch_file.h>

#include <string>

namespace smalt::runtime {

/// The public function of this name, for a backend that no `Device` has.
LaunchFileResult run_launch_file(const std::string& path, Backend& backend);

}  // namespace smalt::runtime
