#pragma once

#include <smalt/target.h>

#include <string>
#include <string_view>
#include <vector>

namespace smalt {

struct Assembly {
  std::string cubin;
  std::string report;  ///< What `ptxas -v` printed.
};

/// Runs the `ptxas` on the PATH, unless the disk cache has its result. Launching a kernel does not need it.
Assembly assemble(std::string_view ptx, Target target);

/// The lines of an assembler's report or JIT log that show a spill, a stack frame, a warning, or a C75xx note
/// such as serialised wgmma. With none, the kernel assembles cleanly.
std::vector<std::string> blemishes_in(std::string_view report);

}  // namespace smalt
