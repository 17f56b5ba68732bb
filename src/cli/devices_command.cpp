#include <fmt/core.h>
#include <smalt/device.h>

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace smalt::cli {
namespace {

void list_devices() {
  const GpuSurvey survey = survey_gpus();
  for (const Gpu& gpu : survey.gpus) {
    fmt::print("cuda:{:<4} {}{}\n", gpu.ordinal, gpu.description,
               gpu.target ? "" : "; runs launch files only, since Smalt does not compile for it");
  }
  const Device emulator = Device::emulator();
  fmt::print("{:<9} {}\n", emulator.name(), emulator.description());
  if (survey.gpus.empty()) fmt::print("\nNo GPU was found ({}).\n", survey.why_none);
}

}  // namespace

void add_devices_command(CLI::App& app) {
  app.add_subcommand("devices", "List the devices that can run kernels")->callback(list_devices);
}

}  // namespace smalt::cli
