#include <fmt/core.h>
#include <smalt/launch_file.h>

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/device_options.h"

namespace smalt::cli {
namespace {

struct RunOptions {
  std::string path;
  DeviceOptions device;
  bool shows_jit_log = false;
};

void run(const RunOptions& options) {
  const Device device = options.device.open();
  const LaunchFileResult result = run_launch_file(options.path, device);
  if (options.shows_jit_log) fmt::print("{}\n", result.jit_log);
  fmt::print("ran {} on {}\n", result.entry, device.description());
}

}  // namespace

void add_run_command(CLI::App& app) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* command =
      app.add_subcommand("run", "Run a PTX kernel from any compiler, as a launch.json describes");
  command->add_option("LAUNCH.json", options->path, "Names the PTX, the grid, the buffers and the parameters")
      ->required();
  options->device.add_to(*command);
  command->add_flag("--jit-log", options->shows_jit_log, "Print what the CUDA driver's assembler reported");
  command->footer("The format of the file is in docs/launch-files.md.");
  command->callback([options] { run(*options); });
}

}  // namespace smalt::cli
