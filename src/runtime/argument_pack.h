#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "runtime/backend.h"

namespace smalt::runtime {

/// Device memory that a launch may touch.
struct MemoryRegion {
  std::string name;
  std::byte* data = nullptr;
  size_t size = 0;
  bool is_writable = true;
  bool is_initialized = true;
};

/// The bytes of each kernel parameter, and the memory that they point into.
class ArgumentPack {
 public:
  explicit ArgumentPack(size_t expected_count = 0);

  void add_bytes(std::span<const std::byte> bytes);

  template <typename Plain>
  void add(const Plain& value) {
    add_bytes(std::as_bytes(std::span(&value, 1)));
  }

  void add_region(MemoryRegion region) { regions_.push_back(std::move(region)); }

  size_t size() const { return slots_.size(); }
  std::span<const std::byte> operator[](size_t index) const;
  const std::vector<MemoryRegion>& regions() const { return regions_; }

 private:
  std::vector<TensorMap> storage_;  // Used as bytes that are aligned for any parameter.
  std::vector<ParameterSlot> slots_;
  std::vector<MemoryRegion> regions_;
};

/// Checks `spec` against the driver's rules and encodes it. An error names `place`.
TensorMap encode_checked(Backend& backend, const TensorMapSpec& spec, const std::string& place);

void check_shape(const Backend& backend, const LaunchShape& shape, const std::string& place);

/// The one way to a device: checks the geometry and the parameters against the kernel, then launches.
void launch_checked(Backend& backend, const LoadedKernel& kernel, const LaunchShape& shape,
                    const ArgumentPack& arguments, Stream stream, const std::string& place);

}  // namespace smalt::runtime
