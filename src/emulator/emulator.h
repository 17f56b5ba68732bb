#pragma once

#include <smalt/emulator.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "support/launch_shape.h"
#include "support/tensor_map.h"

namespace smalt::emulator {

/// Host memory that a kernel may touch. A kernel's global addresses are host addresses, and an access that
/// lies in no buffer is a fault. Buffers may overlap.
struct Buffer {
  std::string name;
  std::byte* data = nullptr;
  size_t size = 0;
  bool is_writable = true;
  bool is_initialized = true;  ///< False when the contents are unspecified until the kernel writes them.
};

/// One kernel of a PTX module, decoded and ready to run. Copies are cheap, and threads may share one.
class Program {
 public:
  /// `source_name` is what messages call the text. Throws an `Error` that gives the line when the PTX is
  /// malformed or uses an instruction that the emulator lacks, or when it has no kernel named `entry`.
  Program(std::string_view ptx, std::string_view entry, std::string_view source_name);

  /// Where each `.param` lies in the block that `run` takes.
  std::span<const ParameterSlot> parameters() const;

  /// How many blocks of this shape the emulated card holds at once, in whole clusters. Ignores the grid.
  int resident_blocks(const LaunchShape& shape, const EmulatorOptions& options) const;

  /// Runs the grid to its end. Throws a `Fault` for what the kernel does wrong, and an `Error` when `shape`
  /// contradicts the kernel's directives or needs too much shared memory.
  void run(const LaunchShape& shape, std::span<const std::byte> parameters, std::span<const Buffer> buffers,
           const EmulatorOptions& options) const;

 private:
  struct Decoded;
  std::shared_ptr<const Decoded> decoded_;
};

/// The emulator's own encoding of a `spec` that breaks no rule.
TensorMap encode_tensor_map(const TensorMapSpec& spec);

}  // namespace smalt::emulator
