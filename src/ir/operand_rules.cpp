#include "ir/operand_rules.h"

#include <algorithm>

#include "support/diagnostics.h"

namespace smalt::ir {

std::string operand_obstacle(const Function& function, const View& view, int depth_axis, int step_bytes) {
  const SharedLayout& layout = *view.form.shared;
  const int along = view.contiguous_axis(function);
  if (along < 0 || view.form.axes[1 - along].base_axis != layout.line_axis() ||
      view.form.axes[1 - along].step != 1 ||
      std::ranges::any_of(view.limits, [](const auto& limit) { return limit.has_value(); })) {
    return "an operand must be a block of one matrix, with no steps or overhang";
  }
  if (layout.swizzle_bytes == 0 && layout.panel_bytes != 16)
    return "an operand's buffer must be swizzled, or have lines of 16 bytes";
  const bool can_transpose =
      layout.element_bytes == 2 ||
      (layout.element_bytes == 1 && view.dtype != e2m1x2 && function.limits().has_tcgen05());
  if (along != depth_axis && !can_transpose)
    return fmt::format("an operand of {} must be contiguous along K", view.dtype);
  if (along == depth_axis && layout.swizzle_bytes != 0 && layout.swizzle_bytes < step_bytes)
    return fmt::format("this operand's swizzle must be of at least {} bytes", step_bytes);

  const auto starts_on = [&](int base_axis, int64_t multiple) {
    const ValueInfo& start = function[view.origin[base_axis]];
    return start.constant.value_or(start.multiple_of) % multiple == 0;
  };
  const int unit = along == depth_axis ? step_bytes / layout.element_bytes : layout.panel_elements();
  if (!starts_on(layout.line_axis(), 8) || !starts_on(layout.contiguous_axis, unit) ||
      view.shape[along] % unit != 0) {
    return fmt::format(
        "an operand must start on a multiple of 8 lines, and start and end on a multiple of {} elements "
        "along them",
        unit);
  }
  return {};
}

// PTX manual, "Matrix Shape" and "Transpose and Negate operations" of tcgen05.
int tcgen05_column_step(const Function& function, const View& right, bool is_collective) {
  const bool is_transposed_byte = byte_size(right.dtype) == 1 && right.contiguous_axis(function) == 1;
  const bool is_coarse =
      is_transposed_byte || (!is_float(right.dtype) && (is_collective || right.shape[1] > 32));
  return (is_coarse ? 16 : 8) * (is_collective ? 2 : 1);
}

}  // namespace smalt::ir
