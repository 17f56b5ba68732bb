#pragma once

#include <cstdint>
#include <string>

namespace smalt::emulator {

/// Something that lanes wait for. They go on when its `generation` changes.
class Signal {
 public:
  virtual ~Signal() = default;
  /// Completes "waits for ..." in the report of a deadlock.
  virtual std::string describe() const = 0;

  uint32_t generation = 0;
};

}  // namespace smalt::emulator
