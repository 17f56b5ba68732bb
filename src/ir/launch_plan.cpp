#include "ir/launch_plan.h"

#include "support/arithmetic.h"

namespace smalt::ir {

std::vector<int> tensor_map_axes(int rank, int contiguous_axis) {
  std::vector<int> axes{contiguous_axis};
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (axis != contiguous_axis) axes.push_back(axis);
  }
  return axes;
}

std::optional<int64_t> LaunchPlan::fixed_value(const Parameter& parameter) const {
  const auto fixed = fixed_extents.find({parameter.argument, parameter.axis});
  if (fixed == fixed_extents.end()) return std::nullopt;
  if (parameter.kind == Parameter::Kind::tile_count) return ceil_div(fixed->second, parameter.tile_size);
  return parameter.kind == Parameter::Kind::extent ? std::optional(fixed->second) : std::nullopt;
}

}  // namespace smalt::ir
