#include "cli/device_options.h"

#include <CLI/CLI.hpp>

namespace smalt::cli {

void DeviceOptions::add_to(CLI::App& command) {
  command
      .add_option("--device", name_,
                  "auto (a Hopper GPU if there is one, else the emulator), emulator, cuda or cuda:N")
      ->capture_default_str();
  command.add_option("--sms", emulator_.sm_count, "Multiprocessors of the emulated card")
      ->capture_default_str();
  command.add_option("--threads", emulator_.threads, "Host threads for the emulator (default: one a core)");
}

}  // namespace smalt::cli
