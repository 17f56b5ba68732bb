#include "cli/device_options.h"

#include <CLI/CLI.hpp>

namespace smalt::cli {

void DeviceOptions::add_to(CLI::App& command) {
  const auto check_name = [](const std::string& name) {
    const bool is_known = name == "auto" || name == "emulator" || name == "cuda" || name.starts_with("cuda:");
    return is_known ? std::string() : "'" + name + "' is not auto, emulator, cuda or cuda:N";
  };
  command
      .add_option("--device", name_,
                  "auto (a Hopper GPU if there is one, else the emulator), emulator, cuda or cuda:N")
      ->check(check_name)
      ->capture_default_str();
  command.add_option("--sms", emulator_.sm_count, "Multiprocessors of the emulated card")
      ->check(CLI::Range(1, 1024))
      ->capture_default_str();
  command.add_option("--threads", emulator_.threads, "Host threads for the emulator (default: one a core)")
      ->check(CLI::Range(1, 1024));
}

}  // namespace smalt::cli
