#pragma once

namespace smalt {

/// How `Device::emulator` runs kernels.
struct EmulatorOptions {
  /// Multiprocessors of the emulated card. A small count gives each persistent block many tiles.
  int sm_count = 132;
  /// Host threads; 0 means one for each core.
  int threads = 0;
};

}  // namespace smalt
