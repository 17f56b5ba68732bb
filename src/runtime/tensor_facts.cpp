#include "runtime/tensor_facts.h"

#include <algorithm>
#include <array>

#include "support/arithmetic.h"
#include "support/tensor_map.h"

namespace smalt::runtime {
namespace {

/// The stride of an axis with one position means nothing, so such an axis is contiguous if no other is.
int contiguous_axis(const Tensor& tensor) {
  int single = ArgumentType::kNoContiguousAxis;
  for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
    if (tensor.shape()[axis] > 1 && tensor.strides()[axis] == 1) return axis;
    if (tensor.shape()[axis] == 1) single = std::max(single, axis);
  }
  return single;
}

/// The largest stride in bytes, and the bytes that the other axes span.
std::pair<int64_t, int64_t> pitch_and_width(const Tensor& tensor) {
  int64_t pitch = 0;
  int64_t steps = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t stride = std::abs(tensor.strides()[axis]) * byte_size(tensor.dtype());
    if (stride > pitch) std::tie(pitch, steps) = std::pair(stride, tensor.shape()[axis] - 1);
  }
  return {pitch, std::ssize(tensor.footprint()) - pitch * steps};
}

}  // namespace

ArgumentType type_of(const Tensor& tensor) {
  const int size = byte_size(tensor.dtype());
  ArgumentType type{tensor.dtype(),
                    true,
                    tensor.rank(),
                    tensor.rank() - 1,
                    kTmaAlignment,
                    size,
                    element_count(tensor.shape()) == 0};
  if (type.is_empty) return type;

  type.contiguous_axis = contiguous_axis(tensor);
  const int64_t row_bytes = size * (type.contiguous_axis < 0 ? 1 : tensor.shape()[type.contiguous_axis]);
  auto offsets = reinterpret_cast<intptr_t>(tensor.data());
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (axis == type.contiguous_axis || tensor.shape()[axis] == 1) continue;
    const int64_t stride = tensor.strides()[axis] * size;
    // A tensor map cannot describe rows that overlap or run backwards, so those count as unaligned.
    offsets |= stride >= row_bytes ? stride : size;
  }
  type.alignment = static_cast<int>(power_of_two_factor(offsets, kTmaAlignment));
  type.row_alignment = static_cast<int>(power_of_two_factor(row_bytes, type.alignment));
  return type;
}

bool may_overlap_itself(const Tensor& tensor) {
  std::array<std::pair<int64_t, int64_t>, kMaxTensorRank> axes{};  // Stride and extent.
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] == 0) return false;
    axes[axis] = {std::abs(tensor.strides()[axis]), tensor.shape()[axis]};
  }
  std::ranges::sort(axes);
  int64_t span = 1;
  for (const auto& [stride, extent] : axes) {
    if (extent <= 1) continue;
    if (stride < span) return true;
    span += (extent - 1) * stride;
  }
  return false;
}

bool may_overlap(const Tensor& first, const Tensor& second) {
  const std::span<std::byte> a = first.footprint();
  const std::span<std::byte> b = second.footprint();
  const int64_t distance = reinterpret_cast<intptr_t>(b.data()) - reinterpret_cast<intptr_t>(a.data());
  if (a.empty() || b.empty() || distance >= std::ssize(a) || -distance >= std::ssize(b)) return false;

  const auto [pitch, first_width] = pitch_and_width(first);
  const auto [second_pitch, second_width] = pitch_and_width(second);
  if (pitch == 0 || pitch != second_pitch) return true;
  const int64_t column = (distance % pitch + pitch) % pitch;
  return column < first_width || column + second_width > pitch;
}

}  // namespace smalt::runtime
