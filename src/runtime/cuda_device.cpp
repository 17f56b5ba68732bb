#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "runtime/argument_pack.h"
#include "runtime/backend.h"
#include "runtime/cuda_driver.h"
#include "support/diagnostics.h"

namespace smalt::runtime {
namespace {

using cuda::driver;

/// Makes a context current for a scope, and leaves the caller's as it was.
class ContextScope {
 public:
  explicit ContextScope(cuda::Context context) { driver().push_context(context); }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    cuda::Context popped = nullptr;
    driver().pop_context.unchecked(&popped);  // Undoes a push that succeeded.
  }
};

/// Lets this thread make calls that a stream's capture, by any thread, would otherwise forbid.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().exchange_capture_mode.unchecked(&mode_); }  // Fails only for a bad mode.
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { driver().exchange_capture_mode.unchecked(&mode_); }

 private:
  cuda::CaptureMode mode_ = cuda::CaptureMode::relaxed;
};

/// Frees a resource from a destructor. That fails only when the context is gone, and the resource with it.
template <typename... Handles>
void release(cuda::Context context, const cuda::Call<Handles...>& call, Handles... handles) noexcept {
  const RelaxedCapture relaxed;
  if (driver().push_context.unchecked(context) != cuda::kSuccess) return;
  call.unchecked(handles...);
  driver().pop_context.unchecked(&context);
}

/// The device's default pool gives its memory back at every synchronisation, and its settings are the
/// caller's.
cuda::Pool scratch_pool(int ordinal) {
  static std::mutex mutex;
  static std::map<int, cuda::Pool> pools;
  const std::lock_guard lock(mutex);
  if (const auto known = pools.find(ordinal); known != pools.end()) return known->second;
  const cuda::PoolProperties properties{.ordinal = ordinal};
  uint64_t kept_bytes = 256 << 20;
  cuda::Pool pool = nullptr;
  driver().create_pool(&pool, &properties);
  driver().set_pool_attribute(pool, cuda::PoolAttribute::release_threshold, &kept_bytes);
  return pools[ordinal] = pool;
}

struct CudaKernel : LoadedKernel {
  ~CudaKernel() override {
    if (module != nullptr) release(context, driver().unload_module, module);
  }

  cuda::Context context = nullptr;
  cuda::Module module = nullptr;
  cuda::Function function = nullptr;
};

cuda::Function function_of(const LoadedKernel& kernel) {
  return static_cast<const CudaKernel&>(kernel).function;
}

/// A launch configuration together with the attributes that it points to.
struct Configuration {
  Configuration(const LaunchShape& shape, Stream stream)
      : config{shape.grid, shape.block, shape.shared_bytes, stream, attributes.data(), 0} {
    using enum cuda::LaunchAttribute::Id;
    if (volume(shape.cluster) > 1)
      attributes.at(config.attribute_count++) = {cluster_dimension, shape.cluster};
    if (shape.overlaps_prior_kernel)
      attributes.at(config.attribute_count++) = {programmatic_stream_serialization, {1}};
  }
  Configuration(const Configuration&) = delete;
  Configuration& operator=(const Configuration&) = delete;

  std::array<cuda::LaunchAttribute, 2> attributes{};
  cuda::LaunchConfig config;
};

/// The `CUtensorMapDataType`. One-byte types are all moved as bytes.
int tensor_map_type(DType dtype) {
  switch (dtype) {
    case DType::i16:
    case DType::u16: return 1;
    case DType::u32: return 2;
    case DType::i32: return 3;
    case DType::u64: return 4;
    case DType::i64: return 5;
    case DType::f16: return 6;
    case DType::f32: return 7;
    case DType::f64: return 8;
    case DType::bf16: return 9;
    default: return 0;
  }
}

int device_at(int ordinal) {
  int device = 0;
  driver().device(&device, ordinal);
  return device;
}

int attribute(int device, cuda::DeviceAttribute which) {
  int value = 0;
  driver().device_attribute(&value, which, device);
  return value;
}

int gpu_count() {
  int count = 0;
  driver().device_count(&count);
  return count;
}

Gpu describe(int ordinal) {
  const int device = device_at(ordinal);
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size() - 1, device);
  const int capability = attribute(device, cuda::DeviceAttribute::capability_major) * 10 +
                         attribute(device, cuda::DeviceAttribute::capability_minor);
  return {ordinal,
          fmt::format("{} (sm_{}, {} SMs)", name.data(), capability,
                      attribute(device, cuda::DeviceAttribute::sm_count)),
          target_for(capability)};
}

class CudaBackend : public Backend {
 public:
  CudaBackend(BackendInfo info, cuda::Context context, int ordinal)
      : Backend(std::move(info)), context_(context), ordinal_(ordinal) {}

  std::shared_ptr<std::byte> allocate(size_t size) override {
    const ContextScope scope(context_);
    const RelaxedCapture relaxed;
    unsigned long long address = 0;
    driver().allocate(&address, std::max<size_t>(size, 1));  // The driver refuses a size of zero.
    return {reinterpret_cast<std::byte*>(address),
            [context = context_, address](std::byte*) { release(context, driver().free, address); }};
  }

  std::shared_ptr<std::byte> allocate_in(Stream stream, size_t size) override {
    const ContextScope scope(context_);
    const RelaxedCapture relaxed;
    unsigned long long address = 0;
    driver().allocate_in_stream(&address, std::max<size_t>(size, 1), scratch_pool(ordinal_), stream);
    return {reinterpret_cast<std::byte*>(address), [context = context_, address, stream](std::byte*) {
              release(context, driver().free_in_stream, address, stream);
            }};
  }

  // The driver's copies are ordered with the default stream only, and the caller may be using others.
  void upload(std::byte* destination, std::span<const std::byte> source) override {
    if (source.empty()) return;
    const ContextScope scope(context_);
    driver().synchronize();
    driver().upload(reinterpret_cast<uintptr_t>(destination), source.data(), source.size());
    driver().synchronize();
  }

  void download(std::span<std::byte> destination, const std::byte* source) override {
    if (destination.empty()) return;
    const ContextScope scope(context_);
    driver().synchronize();
    driver().download(destination.data(), reinterpret_cast<uintptr_t>(source), destination.size());
  }

  TensorMap encode(const TensorMapSpec& spec) override {
    constexpr std::array<uint32_t, kMaxTensorRank> kEveryElement{1, 1, 1, 1, 1};
    constexpr int kNotInterleaved = 0;
    constexpr int kFetch256BytesIntoL2 = 3;
    const int swizzle =
        static_cast<int>(std::bit_width(spec.swizzle_bytes / 32U));  // 32, 64, 128 are 1, 2, 3.
    const ContextScope scope(context_);
    TensorMap map;
    driver().encode_tiled(&map, tensor_map_type(spec.dtype), spec.rank, reinterpret_cast<void*>(spec.address),
                          spec.extents.data(), &spec.byte_strides[1], spec.box.data(), kEveryElement.data(),
                          kNotInterleaved, swizzle, kFetch256BytesIntoL2, spec.fill_nan ? 1 : 0);
    return map;
  }

  std::unique_ptr<LoadedKernel> load(const std::string& ptx, const std::string& entry,
                                     const std::string& source_name, uint32_t shared_bytes) override {
    const ContextScope scope(context_);
    const RelaxedCapture relaxed;
    auto kernel = std::make_unique<CudaKernel>();
    kernel->context = context_;
    assemble(ptx, source_name, *kernel);
    const auto& find = driver().module_function;
    if (const auto result = find.unchecked(&kernel->function, kernel->module, entry.c_str())) {
      cuda::fail_call(find.symbol, result,
                      fmt::format("looking for the kernel '{}' in {}", entry, source_name));
    }
    driver().set_function_attribute(kernel->function, cuda::FunctionAttribute::max_dynamic_shared_bytes,
                                    static_cast<int>(shared_bytes));
    read_parameter_sizes(*kernel);
    int local_bytes = 0;  // A kernel from the driver's own cache comes with no log.
    driver().function_attribute(&local_bytes, cuda::FunctionAttribute::local_bytes, kernel->function);
    if (local_bytes != 0 && kernel->jit_log.empty())
      kernel->jit_log = fmt::format("{} bytes stack frame", local_bytes);
    return kernel;
  }

  int resident_blocks(const LoadedKernel& kernel, const LaunchShape& shape) override {
    const ContextScope scope(context_);
    int count = 0;
    if (volume(shape.cluster) == 1) {
      driver().blocks_per_sm(&count, function_of(kernel), volume(shape.block), shape.shared_bytes);
      return count * info().sm_count;
    }
    LaunchShape one_cluster = shape;
    one_cluster.grid = shape.cluster;
    const Configuration configuration(one_cluster, nullptr);
    driver().active_clusters(&count, function_of(kernel), &configuration.config);
    return count * static_cast<int>(volume(shape.cluster));
  }

  void launch(const LoadedKernel& kernel, const LaunchShape& shape, const ArgumentPack& arguments,
              Stream stream) override {
    std::vector<void*> pointers(arguments.size());
    for (size_t index = 0; index < pointers.size(); ++index) {
      pointers[index] = const_cast<std::byte*>(arguments[index].data());
    }
    const Configuration configuration(shape, stream);
    const ContextScope scope(context_);
    driver().launch(&configuration.config, function_of(kernel), pointers.data(), nullptr);
  }

  void synchronize() override {
    const ContextScope scope(context_);
    driver().synchronize();
  }

  void with_context(const std::function<void()>& work) override {
    const ContextScope scope(context_);
    work();
  }

  std::vector<double> time_each(int count, const std::function<void(int)>& enqueue) override {
    const ContextScope scope(context_);
    std::vector<std::shared_ptr<cuda::OpaqueEvent>> events;
    for (int index = 0; index <= count; ++index) {
      cuda::Event event = nullptr;
      driver().create_event(&event, 0);
      events.emplace_back(event, driver().destroy_event.unchecked);
    }
    for (int index = 0; index <= count; ++index) {
      driver().record_event(events[index].get(), nullptr);
      if (index < count) enqueue(index);
    }
    driver().synchronize();
    std::vector<double> seconds;
    for (int index = 0; index < count; ++index) {
      float milliseconds = 0;
      driver().elapsed_milliseconds(&milliseconds, events[index].get(), events[index + 1].get());
      seconds.push_back(milliseconds * 1e-3);
    }
    return seconds;
  }

 private:
  static void assemble(const std::string& ptx, const std::string& source_name, CudaKernel& kernel) {
    using enum cuda::JitOption;
    constexpr size_t kLogSize = 16384;
    std::vector<char> info(kLogSize);
    std::vector<char> errors(kLogSize);
    const auto number = [](size_t value) { return reinterpret_cast<void*>(value); };
    std::array options{info_log, info_log_size, error_log, error_log_size, verbose};
    std::array<void*, options.size()> values{info.data(), number(kLogSize), errors.data(), number(kLogSize),
                                             number(1)};
    const auto& load = driver().load_module;
    cuda::Module module = nullptr;
    if (const auto result =
            load.unchecked(&module, ptx.c_str(), options.size(), options.data(), values.data())) {
      cuda::fail_call(load.symbol, result, fmt::format("assembling {}\n{}", source_name, errors.data()));
    }
    kernel.module = module;
    kernel.jit_log = info.data();
  }

  /// The driver has no call for the count; it refuses the first index past the end.
  static void read_parameter_sizes(CudaKernel& kernel) {
    const auto& query = driver().parameter_info;
    for (size_t index = 0;; ++index) {
      size_t offset = 0;
      size_t size = 0;
      const cuda::Result result = query.unchecked(kernel.function, index, &offset, &size);
      if (result == cuda::kInvalidValue) return;
      if (result != cuda::kSuccess) cuda::fail_call(query.symbol, result);
      kernel.parameter_sizes.push_back(size);
    }
  }

  cuda::Context context_;
  int ordinal_;
};

cuda::Context current_context() {
  cuda::Context context = nullptr;
  driver().current_context(&context);
  return context;
}

}  // namespace

std::optional<int> current_cuda_ordinal() {
  if (current_context() == nullptr) return std::nullopt;
  int device = 0;
  driver().current_device(&device);
  for (int ordinal = 0; ordinal < gpu_count(); ++ordinal) {
    if (device_at(ordinal) == device) return ordinal;
  }
  return std::nullopt;
}

std::shared_ptr<Backend> make_cuda_backend(int ordinal) {
  if (ordinal < 0 || ordinal >= gpu_count()) {
    fail(ErrorCode::device_failure, {},
         fmt::format("there is no cuda:{}; the GPU count is {}", ordinal, gpu_count()),
         "`smalt devices` lists them");
  }
  const int device = device_at(ordinal);
  cuda::Context context = current_context();
  // Never released: loaded kernels outlive the Device that made them, and a context is slow to rebuild.
  if (current_cuda_ordinal() != ordinal) driver().retain_primary_context(&context, device);
  unsigned long long id = 0;
  driver().context_id(context, &id);
  const Gpu gpu = describe(ordinal);
  return std::make_shared<CudaBackend>(
      BackendInfo{fmt::format("cuda:{}", ordinal), gpu.description, gpu.target,
                  attribute(device, cuda::DeviceAttribute::sm_count), id},
      context, ordinal);
}

}  // namespace smalt::runtime

smalt::GpuSurvey smalt::survey_gpus() {
  GpuSurvey survey;
  try {
    for (int ordinal = 0; ordinal < runtime::gpu_count(); ++ordinal) {
      survey.gpus.push_back(runtime::describe(ordinal));
    }
    if (survey.gpus.empty()) survey.why_none = "the CUDA driver sees no GPU";
  } catch (const Error& error) {
    survey = {.why_none = error.message()};
  }
  return survey;
}
