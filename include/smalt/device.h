#pragma once

#include <smalt/emulator.h>
#include <smalt/target.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace smalt {

namespace runtime {
class Backend;
}

/// A `CUstream` or `cudaStream_t`; null is the default stream. The emulator finishes each launch at once.
using Stream = void*;

/// Where tensors live and kernels run: a CUDA context, or the emulator with host memory. Copies are cheap.
class Device {
 public:
  /// A GPU that Smalt compiles for, the caller's current one first; without one, the emulator.
  static Device best();
  static Device emulator(const EmulatorOptions& options = {});
  /// Uses the calling thread's current context if it is on this GPU, and the GPU's primary context otherwise.
  static Device cuda(int ordinal = 0);
  /// Compiles and checks each call, and runs nothing. Its tensors take no memory.
  static Device dry(Target target, int sm_count = EmulatorOptions().sm_count);
  /// Takes "auto", "emulator", "cuda" or "cuda:N". `options` apply if the result is the emulator.
  static Device named(std::string_view name, const EmulatorOptions& options = {});

  /// "emulator", "cuda:N" or "dry".
  const std::string& name() const;
  /// The model, architecture and multiprocessor count, for people.
  const std::string& description() const;
  bool is_emulator() const;
  bool is_dry() const;
  /// Empty for a GPU that Smalt does not compile for.
  std::optional<Target> target() const;
  int sm_count() const;

  /// Waits for all work on the device.
  void synchronize() const;

  /// Calls `work` with this device's context current, as other CUDA libraries need.
  void with_context(const std::function<void()>& work) const;

  /// Calls `enqueue(0)` to `enqueue(count - 1)` and returns the seconds that each call's work took on the
  /// default stream, by device events.
  std::vector<double> time_each(int count, const std::function<void(int)>& enqueue) const;

  runtime::Backend& backend() const { return *backend_; }

 private:
  explicit Device(std::shared_ptr<runtime::Backend> backend) : backend_(std::move(backend)) {}

  std::shared_ptr<runtime::Backend> backend_;
};

struct Gpu {
  int ordinal = 0;
  std::string description;
  std::optional<Target> target;
};

struct GpuSurvey {
  std::vector<Gpu> gpus;
  std::string why_none;  ///< Set when `gpus` is empty.
};

/// Lists the machine's GPUs without creating a context on any.
GpuSurvey survey_gpus();

}  // namespace smalt
