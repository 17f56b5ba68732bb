// Reads any text as a launch file, up to the launch. An `Error` is a right answer.

#include <smalt/error.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "runtime/backend.h"
#include "runtime/launch_file.h"

namespace smalt::runtime {
namespace {

/// Has little memory and refuses every launch, so that no input can fill the host or write a file.
class RefusingBackend : public Backend {
 public:
  RefusingBackend() : Backend({.name = "fuzzer", .target = Target::sm_90a}) {}

  std::shared_ptr<std::byte> allocate(size_t size) override {
    constexpr size_t kMaxBytes = 1 << 20;
    constexpr std::align_val_t kAlignment{256};
    if (size > kMaxBytes) refuse();
    return {static_cast<std::byte*>(operator new(size, kAlignment)),
            [](std::byte* data) { operator delete(data, kAlignment); }};
  }
  TensorMap encode(const TensorMapSpec& /*spec*/) override { return {}; }
  std::unique_ptr<LoadedKernel> load(const std::string& /*ptx*/, const std::string& /*entry*/,
                                     const std::string& /*source_name*/, uint32_t /*shared_bytes*/) override {
    return std::make_unique<LoadedKernel>();
  }

  void upload(std::byte* /*destination*/, std::span<const std::byte> /*source*/) override { refuse(); }
  void download(std::span<std::byte> /*destination*/, const std::byte* /*source*/) override { refuse(); }
  int resident_blocks(const LoadedKernel& /*kernel*/, const LaunchShape& /*shape*/) override { refuse(); }
  void launch(const LoadedKernel& /*kernel*/, const LaunchShape& /*shape*/, const ArgumentPack& /*arguments*/,
              Stream /*stream*/) override {
    refuse();
  }
  void synchronize() override { refuse(); }
  void with_context(const std::function<void()>& /*work*/) override { refuse(); }
  std::vector<double> time_each(int /*count*/, const std::function<void(int)>& /*enqueue*/) override {
    refuse();
  }

 private:
  [[noreturn]] static void refuse() { throw Error(ErrorCode::device_failure, {}, "refused"); }
};

/// A temporary folder with one file for inputs to name.
struct Folder {
  Folder() {
    std::filesystem::create_directory(path);
    std::ofstream(path / "kernel.ptx") << "sixteen bytes...";
  }
  ~Folder() { std::filesystem::remove_all(path); }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("smalt-fuzz-" + std::to_string(getpid()));
};

void run(std::string_view json) {
  // A slash, plain or escaped, could name a file outside the folder.
  for (std::string_view slash : {"/", "u002f", "u002F"}) {
    if (json.find(slash) != std::string_view::npos) return;
  }
  static const Folder folder;
  const std::filesystem::path path = folder.path / "launch.json";
  std::filesystem::remove(path);  // Some file systems flush a file that is truncated and written again.
  std::ofstream(path, std::ios::binary) << json;
  RefusingBackend backend;
  run_launch_file(path, backend);
}

}  // namespace
}  // namespace smalt::runtime

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    smalt::runtime::run({reinterpret_cast<const char*>(data), size});
  } catch (const smalt::Error& error) {
    if (error.code() == smalt::ErrorCode::internal) throw;
  }
  return 0;
}
