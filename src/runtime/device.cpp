#include <smalt/device.h>

#include <charconv>

#include "runtime/backend.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

std::optional<int> best_gpu() {
  const std::vector<Gpu> gpus = survey_gpus().gpus;
  if (gpus.empty()) return std::nullopt;
  if (const auto current = runtime::current_cuda_ordinal(); current && gpus[*current].target) return current;
  for (const Gpu& gpu : gpus) {
    if (gpu.target) return gpu.ordinal;
  }
  return std::nullopt;
}

}  // namespace

Device Device::best() { return named("auto"); }
Device Device::emulator(const EmulatorOptions& options) {
  return Device(runtime::make_emulated_backend(options));
}
Device Device::dry(Target target, int sm_count) {
  return Device(runtime::make_dry_backend(target, sm_count));
}
Device Device::cuda(int ordinal) { return Device(runtime::make_cuda_backend(ordinal)); }

Device Device::named(std::string_view name, const EmulatorOptions& options) {
  if (name == "emulator") return emulator(options);
  if (name == "cuda") return cuda();
  if (name == "auto") {
    const std::optional<int> ordinal = best_gpu();
    return ordinal ? cuda(*ordinal) : emulator(options);
  }
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    int ordinal = 0;
    const char* last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + kPrefix.size(), last, ordinal);
    if (error == std::errc() && end == last) return cuda(ordinal);
  }
  fail(ErrorCode::invalid_argument, {}, fmt::format("'{}' is not a device", name),
       "choose from: auto, emulator, cuda, cuda:N");
}

const std::string& Device::name() const { return backend_->info().name; }
const std::string& Device::description() const { return backend_->info().description; }
bool Device::is_dry() const { return backend_->info().is_dry; }
bool Device::is_emulator() const { return !backend_->info().memory_space; }
std::optional<Target> Device::target() const { return backend_->info().target; }
int Device::sm_count() const { return backend_->info().sm_count; }
void Device::synchronize() const { backend_->synchronize(); }
void Device::with_context(const std::function<void()>& work) const { backend_->with_context(work); }

std::vector<double> Device::time_each(int count, const std::function<void(int)>& enqueue) const {
  return backend_->time_each(count, enqueue);
}

}  // namespace smalt
