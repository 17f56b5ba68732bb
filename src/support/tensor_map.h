#pragma once

#include <smalt/dtype.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace smalt {

inline constexpr int kMaxTensorRank = 5;
inline constexpr int kMaxBoxExtent = 256;
/// TMA addresses global memory in units of this many bytes.
inline constexpr int kTmaAlignment = 16;

/// The arguments of `cuTensorMapEncodeTiled`. Unlike a `Shape`, the arrays are innermost axis first.
struct TensorMapSpec {
  uint64_t address = 0;
  DType dtype = DType::u8;
  int rank = 0;
  std::array<uint64_t, kMaxTensorRank> extents{};
  std::array<uint64_t, kMaxTensorRank> byte_strides{};  ///< The first is the element size.
  std::array<uint32_t, kMaxTensorRank> box{};
  int swizzle_bytes = 0;  ///< 0, 32, 64 or 128.
  bool fill_nan = false;  ///< Whether elements outside the tensor load as NaN rather than zero.
};

/// A tensor map in a device's own encoding.
struct alignas(128) TensorMap {
  std::array<std::byte, 128> bytes{};
};

/// The first of the driver's documented rules that `spec` breaks, with the values.
std::optional<std::string> broken_rule(const TensorMapSpec& spec);

}  // namespace smalt
