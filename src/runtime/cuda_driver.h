#pragma once

// The part of the CUDA driver's binary interface that Smalt calls, so that building needs no toolkit.
// tests/stand_in implements the other side against NVIDIA's own cuda.h, which checks these declarations.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "support/launch_shape.h"

namespace smalt::runtime::cuda {

using Result = int;
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Event = struct OpaqueEvent*;
using Pool = struct OpaquePool*;

inline constexpr Result kSuccess = 0;
inline constexpr Result kInvalidValue = 1;

enum class DeviceAttribute : int { sm_count = 16, capability_major = 75, capability_minor = 76 };
enum class FunctionAttribute : int { local_bytes = 3, max_dynamic_shared_bytes = 8 };
enum class PoolAttribute : int { release_threshold = 4 };
enum class CaptureMode : int { global = 0, relaxed = 2 };
enum class JitOption : int { info_log = 3, info_log_size, error_log, error_log_size, verbose = 12 };

/// A `CUlaunchAttribute` that holds the cluster's dimensions.
struct LaunchAttribute {
  enum class Id : int { ignore = 0, cluster_dimension = 4, programmatic_stream_serialization = 6 };

  Id id = Id::cluster_dimension;
  alignas(8) Dim3 values{};
  std::array<std::byte, 52> rest_of_union{};
};

/// A `CUmemPoolProps` for pinned memory on a device.
struct PoolProperties {
  int allocation_type = 1;
  int handle_types = 0;
  int location_type = 1;
  int ordinal = 0;
  alignas(8) std::array<std::byte, 72> rest{};
};

struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  uint32_t shared_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  uint32_t attribute_count;
};

/// Throws the `Error` for a failed call, a `Fault` if a kernel caused it. `detail` is added to the message.
[[noreturn]] void fail_call(const char* symbol, Result result, std::string_view detail = {});

/// Throws an `Error` when there is no driver, or one too old to have `symbol`.
void* find_symbol(const char* symbol);

/// A driver function. Calling it checks the result.
template <typename... Parameters>
struct Call {
  Call(const char* name)  // Implicit, so that the table below stays a list of names.
      : symbol(name), unchecked(reinterpret_cast<Result (*)(Parameters...)>(find_symbol(name))) {}

  void operator()(Parameters... arguments) const {
    if (const Result result = unchecked(arguments...); result != kSuccess) fail_call(symbol, result);
  }

  const char* symbol;
  Result (*unchecked)(Parameters...);
};

struct Driver {
  Call<unsigned> init = "cuInit";
  Call<int*> device_count = "cuDeviceGetCount";
  Call<int*, int> device = "cuDeviceGet";
  Call<char*, int, int> device_name = "cuDeviceGetName";
  Call<int*, DeviceAttribute, int> device_attribute = "cuDeviceGetAttribute";

  Call<Context*, int> retain_primary_context = "cuDevicePrimaryCtxRetain";
  Call<Context*> current_context = "cuCtxGetCurrent";
  Call<int*> current_device = "cuCtxGetDevice";
  Call<Context, unsigned long long*> context_id = "cuCtxGetId";
  Call<Context> push_context = "cuCtxPushCurrent_v2";
  Call<Context*> pop_context = "cuCtxPopCurrent_v2";
  Call<> synchronize = "cuCtxSynchronize";

  Call<unsigned long long*, size_t> allocate = "cuMemAlloc_v2";
  Call<unsigned long long> free = "cuMemFree_v2";
  Call<Pool*, const PoolProperties*> create_pool = "cuMemPoolCreate";
  Call<Pool, PoolAttribute, void*> set_pool_attribute = "cuMemPoolSetAttribute";
  Call<unsigned long long*, size_t, Pool, void*> allocate_in_stream = "cuMemAllocFromPoolAsync";
  Call<unsigned long long, void*> free_in_stream = "cuMemFreeAsync";
  Call<CaptureMode*> exchange_capture_mode = "cuThreadExchangeStreamCaptureMode";
  Call<unsigned long long, const void*, size_t> upload = "cuMemcpyHtoD_v2";
  Call<void*, unsigned long long, size_t> download = "cuMemcpyDtoH_v2";
  Call<void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const uint32_t*, const uint32_t*, int,
       int, int, int>
      encode_tiled = "cuTensorMapEncodeTiled";

  Call<Module*, const void*, unsigned, JitOption*, void**> load_module = "cuModuleLoadDataEx";
  Call<Module> unload_module = "cuModuleUnload";
  Call<Function*, Module, const char*> module_function = "cuModuleGetFunction";
  Call<Function, FunctionAttribute, int> set_function_attribute = "cuFuncSetAttribute";
  Call<int*, FunctionAttribute, Function> function_attribute = "cuFuncGetAttribute";
  Call<Function, size_t, size_t*, size_t*> parameter_info = "cuFuncGetParamInfo";
  Call<int*, Function, int, size_t> blocks_per_sm = "cuOccupancyMaxActiveBlocksPerMultiprocessor";
  Call<int*, Function, const LaunchConfig*> active_clusters = "cuOccupancyMaxActiveClusters";
  Call<const LaunchConfig*, Function, void**, void**> launch = "cuLaunchKernelEx";

  Call<Event*, unsigned> create_event = "cuEventCreate";
  Call<Event> destroy_event = "cuEventDestroy_v2";
  Call<Event, void*> record_event = "cuEventRecord";
  Call<float*, Event, Event> elapsed_milliseconds = "cuEventElapsedTime";
};

/// Loads and initialises the driver on first use. Throws an `Error` that says why that failed.
const Driver& driver();

}  // namespace smalt::runtime::cuda
