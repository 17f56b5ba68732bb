#pragma once

#include <smalt/device.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/launch_shape.h"
#include "support/tensor_map.h"

namespace smalt::runtime {

class ArgumentPack;

/// A kernel made ready by one backend, and usable on any backend with the same `memory_space`.
struct LoadedKernel {
  virtual ~LoadedKernel() = default;

  std::vector<uint32_t> parameter_sizes;
  std::string jit_log;
};

struct BackendInfo {
  std::string name;
  std::string description;
  std::optional<Target> target;
  int sm_count = 0;
  /// Empty for host memory, else the CUDA context's unique number.
  std::optional<uint64_t> memory_space;
  bool is_dry = false;
};

/// What differs between a GPU and the emulator. Arguments reach it already packed and checked.
class Backend {
 public:
  explicit Backend(BackendInfo info) : info_(std::move(info)) {}
  virtual ~Backend() = default;

  const BackendInfo& info() const { return info_; }

  /// Aligned to 256 bytes.
  virtual std::shared_ptr<std::byte> allocate(size_t size) = 0;
  /// The same for work in `stream` alone, with no wait on either side.
  virtual std::shared_ptr<std::byte> allocate_in(Stream /*stream*/, size_t size) { return allocate(size); }
  /// Both copies wait for earlier work and are complete on return.
  virtual void upload(std::byte* destination, std::span<const std::byte> source) = 0;
  virtual void download(std::span<std::byte> destination, const std::byte* source) = 0;

  virtual TensorMap encode(const TensorMapSpec& spec) = 0;
  virtual std::unique_ptr<LoadedKernel> load(const std::string& ptx, const std::string& entry,
                                             const std::string& source_name, uint32_t shared_bytes) = 0;
  /// How many blocks the device holds at once, in whole clusters. Ignores the grid.
  virtual int resident_blocks(const LoadedKernel& kernel, const LaunchShape& shape) = 0;
  virtual void launch(const LoadedKernel& kernel, const LaunchShape& shape, const ArgumentPack& arguments,
                      Stream stream) = 0;

  virtual void synchronize() = 0;
  virtual void with_context(const std::function<void()>& work) = 0;
  virtual std::vector<double> time_each(int count, const std::function<void(int)>& enqueue) = 0;

 private:
  BackendInfo info_;
};

std::shared_ptr<Backend> make_emulated_backend(const EmulatorOptions& options);
std::shared_ptr<Backend> make_dry_backend(Target target, int sm_count);
std::shared_ptr<Backend> make_cuda_backend(int ordinal);

/// The GPU of the calling thread's current context. Call only when the machine has a GPU.
std::optional<int> current_cuda_ordinal();

}  // namespace smalt::runtime
