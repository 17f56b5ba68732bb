#include <atomic>

#include "runtime/backend.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt::runtime {
namespace {

/// Its memory is only addresses, and a launch on it stops short of loading the kernel.
class DryBackend : public Backend {
 public:
  DryBackend(Target target, int sm_count)
      : Backend({.name = "dry",
                 .description = fmt::format("dry run ({})", name_of(target)),
                 .target = target,
                 .sm_count = std::max(sm_count, 1),
                 .memory_space = UINT64_MAX,
                 .is_dry = true}) {}

  std::shared_ptr<std::byte> allocate(size_t size) override {
    static std::atomic<uintptr_t> next{kAlignment};
    return {std::shared_ptr<void>(),
            reinterpret_cast<std::byte*>(next.fetch_add(round_up(size, kAlignment)))};
  }

  void upload(std::byte* /*destination*/, std::span<const std::byte> /*source*/) override {}
  void download(std::span<std::byte> /*destination*/, const std::byte* /*source*/) override { refuse(); }
  TensorMap encode(const TensorMapSpec& /*spec*/) override { return {}; }
  std::unique_ptr<LoadedKernel> load(const std::string& /*ptx*/, const std::string& /*entry*/,
                                     const std::string& /*source_name*/, uint32_t /*shared_bytes*/) override {
    refuse();
  }
  int resident_blocks(const LoadedKernel& /*kernel*/, const LaunchShape& /*shape*/) override { refuse(); }
  void launch(const LoadedKernel& /*kernel*/, const LaunchShape& /*shape*/, const ArgumentPack& /*arguments*/,
              Stream /*stream*/) override {}
  void synchronize() override {}
  void with_context(const std::function<void()>& work) override { work(); }
  std::vector<double> time_each(int /*count*/, const std::function<void(int)>& /*enqueue*/) override {
    refuse();
  }

 private:
  static constexpr int kAlignment = 256;

  [[noreturn]] static void refuse() {
    fail(ErrorCode::device_failure, {}, "a dry run holds no data and runs nothing",
         "use a GPU or the emulator");
  }
};

}  // namespace

std::shared_ptr<Backend> make_dry_backend(Target target, int sm_count) {
  return std::make_shared<DryBackend>(target, sm_count);
}

}  // namespace smalt::runtime
