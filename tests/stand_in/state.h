#pragma once

#include <cuda.h>

#include <map>
#include <memory>

#include "stand_in/stand_in.h"

struct CUctx_st {
  CUdevice device = 0;
  unsigned long long id = 0;
  CUresult sticky_error = CUDA_SUCCESS;  ///< A kernel's fault, which every later call in the context reports.
  std::map<std::byte*, size_t> allocations;
};

struct CUstream_st {
  CUcontext context;
};

namespace smalt::stand_in {

inline constexpr uint64_t kDeviceTag = uint64_t{0xd5} << 48;

/// Null when the thread has none.
CUcontext current_context();

/// The checks that open most calls, and the injected failure.
CUresult enter(const char* call, bool needs_context = true);

}  // namespace smalt::stand_in

#define STAND_IN_ENTER(...)                                                                 \
  if (const CUresult entered = smalt::stand_in::enter(__func__ __VA_OPT__(, ) __VA_ARGS__); \
      entered != CUDA_SUCCESS)                                                              \
  return entered
#define STAND_IN_REQUIRE_STREAM(stream)                                                             \
  STAND_IN_REQUIRE(controls().captured_stream == nullptr || controls().captured_stream == (stream), \
                   CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
#define STAND_IN_REQUIRE(condition, error) \
  if (!(condition)) return error
