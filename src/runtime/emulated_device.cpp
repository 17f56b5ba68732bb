#include <sys/mman.h>

#include <algorithm>
#include <chrono>

#include "emulator/emulator.h"
#include "runtime/argument_pack.h"
#include "runtime/backend.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt::runtime {
namespace {

struct EmulatedKernel : LoadedKernel {
  explicit EmulatedKernel(emulator::Program decoded) : program(std::move(decoded)) {
    for (const ParameterSlot& slot : program.parameters()) parameter_sizes.push_back(slot.size);
  }

  emulator::Program program;
};

const emulator::Program& program_of(const LoadedKernel& kernel) {
  return static_cast<const EmulatedKernel&>(kernel).program;
}

class EmulatedBackend : public Backend {
 public:
  explicit EmulatedBackend(const EmulatorOptions& options)
      : Backend({.name = "emulator",
                 .description =
                     fmt::format("CPU emulator ({}, {} SMs)", name_of(options.target), options.sm_count),
                 .target = options.target,
                 .sm_count = options.sm_count}),
        options_(options) {}

  std::shared_ptr<std::byte> allocate(size_t size) override {
    // Each tensor has empty address space on both sides, so that an overrun cannot land in a neighbour.
    constexpr int64_t kHugePage = 2 << 20;
    const size_t margin = std::min<int64_t>(round_up(size + 1, kHugePage), 64 * kHugePage);
    const size_t mapped = size + 2 * margin + kHugePage;
    void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (size > mapped || start == MAP_FAILED) {
      fail(ErrorCode::device_failure, {}, fmt::format("cannot allocate {} bytes of host memory", size));
    }
    std::byte* data =
        static_cast<std::byte*>(start) + margin + -reinterpret_cast<uintptr_t>(start) % kHugePage;
    if (size >= kHugePage) madvise(data, size, MADV_HUGEPAGE);  // Only a hint, so it may fail.
    return {data, [=](std::byte* /*data*/) { munmap(start, mapped); }};
  }

  void upload(std::byte* destination, std::span<const std::byte> source) override {
    std::ranges::copy(source, destination);
  }

  void download(std::span<std::byte> destination, const std::byte* source) override {
    std::copy_n(source, destination.size(), destination.begin());
  }

  TensorMap encode(const TensorMapSpec& spec) override { return emulator::encode_tensor_map(spec); }

  std::unique_ptr<LoadedKernel> load(const std::string& ptx, const std::string& entry,
                                     const std::string& source_name, uint32_t /*shared_bytes*/) override {
    return std::make_unique<EmulatedKernel>(emulator::Program(ptx, entry, source_name));
  }

  int resident_blocks(const LoadedKernel& kernel, const LaunchShape& shape) override {
    return program_of(kernel).resident_blocks(shape, options_);
  }

  void launch(const LoadedKernel& kernel, const LaunchShape& shape, const ArgumentPack& arguments,
              Stream /*stream*/) override {
    const std::span<const ParameterSlot> slots = program_of(kernel).parameters();
    std::vector<std::byte> block(slots.empty() ? 0 : slots.back().offset + slots.back().size);
    for (size_t index = 0; index < slots.size(); ++index) {
      std::ranges::copy(arguments[index], block.begin() + slots[index].offset);
    }
    std::vector<emulator::Buffer> buffers;
    for (const MemoryRegion& region : arguments.regions()) {
      buffers.push_back({region.name, region.data, region.size, region.is_writable, region.is_initialized});
    }
    program_of(kernel).run(shape, block, buffers, options_);
  }

  void synchronize() override {}
  void with_context(const std::function<void()>& work) override { work(); }

  std::vector<double> time_each(int count, const std::function<void(int)>& enqueue) override {
    std::vector<double> seconds;
    for (int index = 0; index < count; ++index) {
      const auto start = std::chrono::steady_clock::now();
      enqueue(index);
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return seconds;
  }

 private:
  EmulatorOptions options_;
};

}  // namespace

std::shared_ptr<Backend> make_emulated_backend(const EmulatorOptions& options) {
  constexpr int kMaxCount = 1024;
  if (options.sm_count < 1 || options.sm_count > kMaxCount || options.threads < 0 ||
      options.threads > kMaxCount) {
    fail(ErrorCode::invalid_argument, {},
         fmt::format("the emulator was asked for {} SMs and {} threads", options.sm_count, options.threads),
         fmt::format("ask for 1 to {0} SMs and 0 to {0} threads", kMaxCount));
  }
  return std::make_shared<EmulatedBackend>(options);
}

}  // namespace smalt::runtime
