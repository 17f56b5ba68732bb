// Devices, contexts, streams, events and memory. Device 0 is a Hopper card and device 1 a Volta one, which
// Smalt does not compile for.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <optional>

#include "stand_in/state.h"

struct CUevent_st {
  CUcontext context;
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

struct CUmemPoolHandle_st {
  CUdevice device;
};

namespace smalt::stand_in {
namespace {

constexpr int kDeviceCount = 2;
bool is_initialized = false;
// Trivial to destroy, because the library's cached kernels unload their modules after a thread's objects are
// gone.
thread_local std::array<CUcontext, 64> context_stack;
thread_local size_t context_depth = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUcontext new_context(CUdevice device) {
  static auto& contexts = *new std::deque<CUctx_st>;  // Outlives the statics that unload modules at exit.
  return &contexts.emplace_back(CUctx_st{device, contexts.size() + 1});
}

bool is_device(CUdevice device) { return device >= 0 && device < kDeviceCount; }

}  // namespace

Controls& controls() {
  static auto& instance = *new Controls;
  return instance;
}

CUcontext current_context() { return context_depth == 0 ? nullptr : context_stack.at(context_depth - 1); }

CUresult enter(const char* call, bool needs_context) {
  STAND_IN_REQUIRE(is_initialized, CUDA_ERROR_NOT_INITIALIZED);
  if (controls().calls_until_failure > 0 && --controls().calls_until_failure == 0) {
    controls().failed_call = call;
    return CUDA_ERROR_UNKNOWN;
  }
  if (!needs_context) return CUDA_SUCCESS;
  return current_context() == nullptr ? CUDA_ERROR_INVALID_CONTEXT : current_context()->sticky_error;
}

std::byte* host_memory(uint64_t device_pointer, size_t size) {
  if (device_pointer >> 48 != kDeviceTag >> 48 || current_context() == nullptr) return nullptr;
  auto* address = reinterpret_cast<std::byte*>(device_pointer ^ kDeviceTag);
  const auto& allocations = current_context()->allocations;
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  const auto& [start, length] = *--after;
  return address - start + size <= length ? address : nullptr;
}

}  // namespace smalt::stand_in

using namespace smalt::stand_in;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuInit(unsigned flags) {
  STAND_IN_REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  STAND_IN_REQUIRE(visible == nullptr || *visible != '\0', CUDA_ERROR_NO_DEVICE);
  is_initialized = true;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** text) {
#define NAMED(code) \
  {                 \
    code, #code     \
  }
  static const std::map<CUresult, const char*> names{
      NAMED(CUDA_ERROR_INVALID_VALUE), NAMED(CUDA_ERROR_NO_DEVICE),       NAMED(CUDA_ERROR_INVALID_PTX),
      NAMED(CUDA_ERROR_NOT_FOUND),     NAMED(CUDA_ERROR_ILLEGAL_ADDRESS), NAMED(CUDA_ERROR_INVALID_HANDLE),
      NAMED(CUDA_ERROR_LAUNCH_FAILED), NAMED(CUDA_ERROR_OUT_OF_MEMORY),   NAMED(CUDA_ERROR_UNKNOWN)};
  *text = names.contains(error) ? names.at(error) : nullptr;
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "from the stand-in driver";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  STAND_IN_ENTER(false);
  *count = kDeviceCount;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  STAND_IN_ENTER(false);
  STAND_IN_REQUIRE(is_device(ordinal), CUDA_ERROR_INVALID_DEVICE);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  STAND_IN_ENTER(false);
  STAND_IN_REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
  std::snprintf(name, length, "Stand-in %s", device == 0 ? "Hopper" : "Volta");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  STAND_IN_ENTER(false);
  STAND_IN_REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = kSmCount; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = device == 0 ? 9 : 7; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  STAND_IN_ENTER(false);
  STAND_IN_REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
  static const std::array primaries{new_context(0), new_context(1)};
  *context = primaries.at(device);  // As documented, it does not become current.
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* /*parameters*/, unsigned /*flags*/,
                     CUdevice device) {
  STAND_IN_ENTER(false);
  *context = new_context(device);
  return cuCtxPushCurrent(*context);
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  STAND_IN_ENTER(false);
  *context = current_context();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  STAND_IN_ENTER();
  *device = current_context()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  STAND_IN_ENTER(context == nullptr);
  *id = (context != nullptr ? context : current_context())->id;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  STAND_IN_REQUIRE(context != nullptr, CUDA_ERROR_INVALID_VALUE);
  context_stack.at(context_depth++) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  STAND_IN_REQUIRE(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (context != nullptr) *context = current_context();
  --context_depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  STAND_IN_REQUIRE_STREAM(nullptr);
  return enter(__func__);
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  STAND_IN_ENTER();
  static std::deque<CUstream_st> streams;
  *stream = &streams.emplace_back(CUstream_st{current_context()});
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  STAND_IN_ENTER();
  STAND_IN_REQUIRE((flags & CU_EVENT_DISABLE_TIMING) == 0, CUDA_ERROR_INVALID_VALUE);
  *event = new CUevent_st{current_context()};
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  STAND_IN_ENTER();
  STAND_IN_REQUIRE(event->context == (stream != nullptr ? stream->context : current_context()),
                   CUDA_ERROR_INVALID_HANDLE);
  event->recorded = std::chrono::steady_clock::now();
  return CUDA_SUCCESS;
}

// Drivers keep this version beside the one that cuda.h now names.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  STAND_IN_ENTER();
  STAND_IN_REQUIRE(start->recorded && end->recorded, CUDA_ERROR_INVALID_HANDLE);
  *milliseconds = std::chrono::duration<float, std::milli>(*end->recorded - *start->recorded).count();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t size) {
  STAND_IN_ENTER();
  if (capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) STAND_IN_REQUIRE_STREAM(nullptr);
  STAND_IN_REQUIRE(size != 0, CUDA_ERROR_INVALID_VALUE);
  STAND_IN_REQUIRE(size <= size_t{1} << 32, CUDA_ERROR_OUT_OF_MEMORY);
  auto* memory = static_cast<std::byte*>(std::aligned_alloc(256, (size + 255) / 256 * 256));
  current_context()->allocations[memory] = size;
  ++controls().live_allocations;
  *pointer = reinterpret_cast<uint64_t>(memory) ^ kDeviceTag;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr pointer) {
  std::byte* memory = host_memory(pointer, 1);
  STAND_IN_REQUIRE(memory != nullptr && current_context()->allocations.erase(memory) == 1,
                   CUDA_ERROR_INVALID_VALUE);
  std::free(memory);
  --controls().live_allocations;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  STAND_IN_ENTER(false);
  STAND_IN_REQUIRE(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                       properties->handleTypes == CU_MEM_HANDLE_TYPE_NONE &&
                       properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                       is_device(properties->location.id) &&
                       std::ranges::count(properties->reserved, 0) == sizeof(properties->reserved),
                   CUDA_ERROR_INVALID_VALUE);
  static std::deque<CUmemPoolHandle_st> pools;
  *pool = &pools.emplace_back(CUmemPoolHandle_st{properties->location.id});
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool /*pool*/, CUmemPool_attribute attribute, void* /*value*/) {
  STAND_IN_ENTER(false);
  return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* pointer, size_t size, CUmemoryPool pool, CUstream stream) {
  STAND_IN_ENTER();
  STAND_IN_REQUIRE_STREAM(stream);
  STAND_IN_REQUIRE(
      pool->device == current_context()->device && capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED,
      CUDA_ERROR_INVALID_VALUE);
  return cuMemAlloc(pointer, size);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  STAND_IN_REQUIRE_STREAM(stream);
  if (controls().captured_stream == nullptr) return cuMemFree(pointer);
  controls().graph.emplace_back([pointer] { cuMemFree(pointer); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr destination, const void* source, size_t size) {
  STAND_IN_ENTER();
  STAND_IN_REQUIRE_STREAM(nullptr);
  STAND_IN_REQUIRE(host_memory(destination, size) != nullptr, CUDA_ERROR_INVALID_VALUE);
  std::memcpy(host_memory(destination, size), source, size);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* destination, CUdeviceptr source, size_t size) {
  STAND_IN_ENTER();
  STAND_IN_REQUIRE_STREAM(nullptr);
  STAND_IN_REQUIRE(host_memory(source, size) != nullptr, CUDA_ERROR_INVALID_VALUE);
  std::memcpy(destination, host_memory(source, size), size);
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
