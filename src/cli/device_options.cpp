#include "cli/device_options.h"

#include <fmt/core.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

namespace smalt::cli {
namespace {

void print_profile(const std::vector<LineProfile>& lines) {
  constexpr std::string_view kRow = "{:>14} {:>14} {:>13} {:>13} {:>16}  {}\n";
  constexpr double kSectorBytes = 32;
  fmt::print(kRow, "instructions", "bank conflicts", "sectors used", "sectors moved", "tensor core ops",
             "line");
  for (const LineProfile& line : lines) {
    fmt::print(kRow, line.instructions, line.bank_conflicts, line.global_bytes_used / kSectorBytes,
               line.global_sectors_moved, line.tensor_core_operations, line.place);
  }
}

/// The cursor goes back to the start, so whatever is printed next replaces the line.
void show_progress(double fraction) {
  fmt::print(stderr, "\033[K{}\r", fraction < 1 ? fmt::format("emulating: {:.0f}%", 100 * fraction) : "");
}

}  // namespace

void DeviceOptions::add_to(CLI::App& command) {
  const auto check_name = [](const std::string& name) {
    const bool is_known = name == "auto" || name == "emulator" || name == "cuda" || name.starts_with("cuda:");
    return is_known ? std::string() : "'" + name + "' is not auto, emulator, cuda or cuda:N";
  };
  command
      .add_option("--device", name_,
                  "auto (a GPU that Smalt compiles for, else the emulator), emulator, cuda or cuda:N")
      ->check(check_name)
      ->capture_default_str();
  command.add_option("--sms", emulator_.sm_count, "Multiprocessors of the emulated card")
      ->check(CLI::Range(1, 1024))
      ->capture_default_str();
  command.add_option_function<std::string>(
      "--target", [this](const std::string& name) { emulator_.target = parse_target(name); },
      "The emulated card's architecture (default: sm_90a)");
  command.add_option("--threads", emulator_.threads, "Host threads for the emulator (default: one a core)")
      ->check(CLI::Range(1, 1024));
  command.add_flag("!--no-check", emulator_.check,
                   "Do not look for races, missing fences and undefined values");
  command
      .add_flag("--strict", emulator_.strict,
                "Make faults of the ways in which other compilers bend the PTX manual")
      ->excludes("--no-check");
  command
      .add_option("--max-iterations", emulator_.max_loop_iterations,
                  "Turns of a cluster's loops after which the emulator takes it to be stuck")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
      ->capture_default_str();
  command.add_flag_callback(
      "--profile", [this] { emulator_.on_profile = print_profile; },
      "Print what the emulator counted for each source line");
  emulator_.on_warning = [](const std::string& warning) { fmt::print(stderr, "{}\n", warning); };
  if (isatty(STDERR_FILENO) != 0) emulator_.on_progress = show_progress;
}

}  // namespace smalt::cli
