#include "layout/shared_layout.h"

#include <algorithm>

#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt::layout {

SharedLayout SharedLayout::swizzled(Shape shape, int contiguous_axis, int element_bytes,
                                    int max_panel_bytes) {
  const auto panel =
      static_cast<int>(power_of_two_factor(shape[contiguous_axis] * element_bytes, max_panel_bytes));
  return {std::move(shape), contiguous_axis, element_bytes, panel, panel >= 32 ? panel : 0};
}

SharedLayout SharedLayout::row_major(Shape shape, int element_bytes) {
  const int last = static_cast<int>(shape.size()) - 1;
  const auto line_bytes = static_cast<int>(shape[last] * element_bytes);
  return {std::move(shape), last, element_bytes, line_bytes, 0};
}

int64_t SharedLayout::bytes() const { return element_count(shape) * element_bytes; }
int64_t SharedLayout::line_count() const { return element_count(shape) / shape[contiguous_axis]; }

int64_t SharedLayout::line_stride(int axis) const {
  int64_t stride = panel_bytes;
  for (int inner = axis + 1; inner < shape.size(); ++inner)
    stride *= inner == contiguous_axis ? 1 : shape[inner];
  return stride;
}

int SharedLayout::alignment() const {
  constexpr int kTmaDestinationAlignment = 128;
  return std::max(8 * swizzle_bytes, kTmaDestinationAlignment);  // The pattern repeats every eight lines.
}

int64_t SharedLayout::offset_of(const Shape& position) const {
  const int64_t along = position[contiguous_axis];
  int64_t offset = along / panel_elements() * panel_stride() + along % panel_elements() * element_bytes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (axis != contiguous_axis) offset += position[axis] * line_stride(axis);
  }
  return offset;
}

std::string to_string(const SharedLayout& layout) {
  return fmt::format("contiguous({}) panel({}) swizzle({})", layout.contiguous_axis, layout.panel_bytes,
                     layout.swizzle_bytes);
}

// PTX manual, "Canonical Layouts" and "Matrix Descriptor Format".
uint64_t matrix_descriptor(const SharedLayout& layout, int depth_axis) {
  const uint64_t next_panel = layout.panel_stride();
  const uint64_t next_eight_lines = 8 * layout.panel_bytes;
  const bool is_swizzled = layout.swizzle_bytes != 0;
  uint64_t leading = next_panel;
  uint64_t stride = next_eight_lines;
  if (layout.contiguous_axis == depth_axis && is_swizzled)
    leading = 16;  // Unused, and assumed to encode as 1.
  if (layout.contiguous_axis != depth_axis && !is_swizzled) std::swap(leading, stride);
  const uint64_t mode = !is_swizzled                  ? 0
                        : layout.swizzle_bytes == 128 ? 1
                        : layout.swizzle_bytes == 64  ? 2
                                                      : 3;
  return leading >> 4 << 16 | stride >> 4 << 32 | mode << 62;
}

}  // namespace smalt::layout
