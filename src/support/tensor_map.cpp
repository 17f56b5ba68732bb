#include "support/tensor_map.h"

#include "support/diagnostics.h"

namespace smalt {
namespace {

std::optional<std::string> broken_axis_rule(const TensorMapSpec& spec, int axis) {
  const int shown = spec.rank - 1 - axis;  // Users count from the outermost axis.
  const uint64_t stride = spec.byte_strides[axis];
  if (spec.extents[axis] == 0 || spec.extents[axis] > uint64_t{1} << 32) {
    return fmt::format("axis {} has extent {}, but must have 1 to 2^32", shown, spec.extents[axis]);
  }
  if (spec.box[axis] == 0 || spec.box[axis] > kMaxBoxExtent) {
    return fmt::format("the box has {} elements along axis {}, but must have 1 to {}", spec.box[axis], shown,
                       kMaxBoxExtent);
  }
  if (axis == 0 && stride != byte_size(spec.dtype)) {
    return fmt::format("the innermost axis has a stride of {} bytes, but must be contiguous", stride);
  }
  if (axis > 0 && (stride % kTmaAlignment != 0 || stride >= uint64_t{1} << 40)) {
    return fmt::format("axis {} has a stride of {} bytes, but must have a multiple of {} below 2^40", shown,
                       stride, kTmaAlignment);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> broken_rule(const TensorMapSpec& spec) {
  if (spec.rank < 1 || spec.rank > kMaxTensorRank) {
    return fmt::format("the rank is {}, but must be 1 to {}", spec.rank, kMaxTensorRank);
  }
  if (spec.address % kTmaAlignment != 0) {
    return fmt::format("the address {:#x} is not a multiple of {} bytes", spec.address, kTmaAlignment);
  }
  for (int axis = 0; axis < spec.rank; ++axis) {
    if (auto rule = broken_axis_rule(spec, axis)) return rule;
  }
  const int swizzle = spec.swizzle_bytes;
  const int row_bytes = spec.box[0] * byte_size(spec.dtype);
  if (swizzle != 0 && swizzle != 32 && swizzle != 64 && swizzle != 128) {
    return fmt::format("the swizzle is {} bytes, but must be 0, 32, 64 or 128", swizzle);
  }
  if (row_bytes % kTmaAlignment != 0) {
    return fmt::format("a row of the box has {} bytes, not a multiple of {}", row_bytes, kTmaAlignment);
  }
  if (swizzle != 0 && row_bytes > swizzle) {
    return fmt::format("a row of the box has {} bytes, more than the swizzle's {}", row_bytes, swizzle);
  }
  if (spec.fill_nan && (!is_float(spec.dtype) || byte_size(spec.dtype) == 1)) {
    return fmt::format("a NaN fill needs a float type of 16 bits or more, not {}", spec.dtype);
  }
  return std::nullopt;
}

}  // namespace smalt
