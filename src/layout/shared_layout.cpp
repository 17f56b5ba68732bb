#include <smalt/layout.h>

#include <algorithm>

#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt {

SharedLayout SharedLayout::swizzled(Shape shape, int contiguous_axis, int element_bytes,
                                    int max_panel_bytes) {
  constexpr int kTmaAlignment = 128;
  const int rank = static_cast<int>(shape.size());
  if (contiguous_axis < std::max(rank - 2, 0) || contiguous_axis >= rank || std::ranges::min(shape) < 1 ||
      std::ranges::max(shape) > 1 << 20 || element_bytes < 1 || element_bytes > 8 ||
      (max_panel_bytes & (max_panel_bytes - 1)) != 0 ||
      (max_panel_bytes != 0 && (max_panel_bytes < 16 || max_panel_bytes > 128))) {
    fail(ErrorCode::invalid_layout, {},
         fmt::format("no buffer of {} has contiguous axis {}, elements of {} bytes and panels of {}",
                     shape_text(shape), contiguous_axis, element_bytes, max_panel_bytes),
         "make one of the last two axes contiguous, with panels of 0, 16, 32, 64 or 128 bytes");
  }
  const auto line_bytes = static_cast<int>(shape[contiguous_axis] * element_bytes);
  SharedLayout layout{std::move(shape), contiguous_axis, element_bytes, line_bytes, 0, kTmaAlignment};
  if (max_panel_bytes == 0 || line_bytes % 16 != 0 || layout.line_axis() < 0 ||
      layout.shape[layout.line_axis()] % 8 != 0)
    return layout;
  layout.panel_bytes = static_cast<int>(power_of_two_factor(line_bytes, max_panel_bytes));
  layout.swizzle_bytes = layout.panel_bytes >= 32 ? layout.panel_bytes : 0;
  layout.alignment = 8 * layout.panel_bytes;  // The pattern repeats every eight lines.
  return layout;
}

SharedLayout SharedLayout::row_major(Shape shape, int element_bytes) {
  const int last = static_cast<int>(shape.size()) - 1;
  SharedLayout layout = swizzled(std::move(shape), last, element_bytes, 0);
  layout.alignment = 1;
  return layout;
}

// The two axes of the matrix add up to 2 rank - 3.
int SharedLayout::line_axis() const { return 2 * static_cast<int>(shape.size()) - 3 - contiguous_axis; }

int64_t SharedLayout::panel_stride() const {
  return (line_axis() < 0 ? 1 : shape[line_axis()]) * panel_bytes;
}

int64_t SharedLayout::stride(int axis) const {
  if (axis >= 0 && axis == line_axis()) return panel_bytes;
  int64_t bytes = round_up(shape[contiguous_axis] / panel_elements() * panel_stride(), alignment);
  for (int inner = axis + 1; inner + 2 < std::ssize(shape); ++inner) bytes *= shape[inner];
  return bytes;
}

int64_t SharedLayout::bytes() const { return stride(-1); }

int64_t SharedLayout::offset_of(const Shape& position) const {
  const int64_t along = position[contiguous_axis];
  int64_t offset = along / panel_elements() * panel_stride() + along % panel_elements() * element_bytes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis != contiguous_axis) offset += position[axis] * stride(axis);
  }
  return offset;
}

std::string to_string(const SharedLayout& layout) {
  return fmt::format("{} contiguous({}) panel({}) swizzle({})", shape_text(layout.shape),
                     layout.contiguous_axis, layout.panel_bytes, layout.swizzle_bytes);
}

}  // namespace smalt
