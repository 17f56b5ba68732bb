#pragma once

#include <smalt/device.h>

#include <string>

#include "cli/commands.h"

namespace smalt::cli {

/// The options of every command that runs a kernel.
class DeviceOptions {
 public:
  void add_to(CLI::App& command);
  Device open() const { return Device::named(name_, emulator_); }

 private:
  std::string name_ = "auto";
  EmulatorOptions emulator_;
};

}  // namespace smalt::cli
