#pragma once

// A stand-in for libcuda.so.1 that enforces the documented rules of each call and runs kernels on the
// emulator. Its device pointers cannot be read by the host: each is a host address with a tag in the upper
// bits.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace smalt::stand_in {

inline constexpr int kSmCount = 6;
/// Fewer than the SMs would suggest, as on a card whose SMs do not all pair up.
inline constexpr int kActiveClusters = 2;

struct LaunchRecord {
  void* stream;
  void* context;
  unsigned blocks;
  unsigned cluster_blocks;
};

/// What the tests can see and set.
struct Controls {
  std::vector<LaunchRecord> launches;
  int modules_loaded = 0;
  int live_allocations = 0;
  /// Counts calls down; the one that reaches zero fails with CUDA_ERROR_UNKNOWN. Calls that release are
  /// exempt.
  int calls_until_failure = -1;
  std::string failed_call;
  /// While this is set, the stream's work goes to `graph`, and calls that would wait or use another stream
  /// fail.
  void* captured_stream = nullptr;
  std::vector<std::function<void()>> graph;
};

Controls& controls();

/// The host memory behind `size` bytes of one allocation of the current context, or null.
std::byte* host_memory(uint64_t device_pointer, size_t size);

}  // namespace smalt::stand_in
