#include "passes/wgmma_rules.h"

#include <algorithm>

#include "layout/fragments.h"
#include "support/diagnostics.h"

namespace smalt::passes {

using namespace ir;

std::string operand_obstacle(const Function& function, const View& view, int depth_axis) {
  const SharedLayout& layout = *view.form.shared;
  const int along = view.contiguous_axis(function);
  if (along < 0 || view.form.axes[1 - along].base_axis != layout.line_axis() ||
      view.form.axes[1 - along].step != 1 ||
      std::ranges::any_of(view.limits, [](const auto& limit) { return limit.has_value(); })) {
    return "an operand must be a block of one matrix, with no steps or overhang";
  }
  if (layout.swizzle_bytes == 0 && layout.panel_bytes != 16)
    return "an operand's buffer must be swizzled, or have lines of 16 bytes";
  if (along != depth_axis && layout.element_bytes != 2)
    return fmt::format("an operand of {} must be contiguous along K", view.dtype);

  const auto starts_on = [&](int base_axis, int64_t multiple) {
    const ValueInfo& start = function[view.origin[base_axis]];
    return start.constant.value_or(start.multiple_of) % multiple == 0;
  };
  const int unit =
      along == depth_axis ? layout::kMmaDepthBits / bit_size(view.dtype) : layout.panel_elements();
  if (!starts_on(layout.line_axis(), 8) || !starts_on(layout.contiguous_axis, unit) ||
      view.shape[along] % unit != 0) {
    return fmt::format(
        "an operand must start on a multiple of 8 lines, and start and end on a multiple of {} elements "
        "along them",
        unit);
  }
  return {};
}

std::string product_obstacle(const Function& function, const Origins& origins, const Operation& product,
                             const Warps& warps) {
  const ValueId right = product.operands[2];
  const int64_t rows = function[product.operands[0]].type.shape[0];
  if (!function.limits().has_wgmma()) return "the target has no wgmma";
  if (!function[right].view) return "the right operand must be in shared memory";
  if (warps.first % kWarpsPerWarpgroup != 0 || warps.count % kWarpsPerWarpgroup != 0) {
    return fmt::format("it takes whole warpgroups, not {} warps from warp {}", warps.count, warps.first);
  }
  if (rows % (warps.count * layout::kRowsPerWarp) != 0) {
    return fmt::format("{} warps take a multiple of {} rows, not {}", warps.count,
                       warps.count * layout::kRowsPerWarp, rows);
  }
  return operand_obstacle(function, origins.view(right), 0);
}

}  // namespace smalt::passes
