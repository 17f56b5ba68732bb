#include "ir/view.h"

#include <algorithm>
#include <bit>

#include "support/arithmetic.h"

namespace smalt::ir {

View View::of_shared(Builder& builder, ValueId address, DType dtype, const SharedLayout& layout) {
  const size_t rank = layout.shape.size();
  View view{{.shared = std::make_shared<SharedLayout>(layout)}, dtype, layout.shape, address};
  view.origin.assign(rank, builder.integer(0));
  view.limits.resize(rank);
  for (int axis = 0; axis < rank; ++axis) view.form.axes.push_back({axis});
  return view;
}

View View::unpack(const Function& function, const Operation& view) {
  const ValueInfo& info = function[view.result];
  View unpacked{*info.view, info.type.dtype, info.type.shape};
  const size_t rank =
      unpacked.is_shared() ? info.view->shared->shape.size() : function.signature[info.view->argument].rank;
  auto next = view.operands.begin();
  if (unpacked.is_shared()) unpacked.address = *next++;
  unpacked.origin.assign(next, next + rank);
  next += rank;
  unpacked.limits.resize(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if ((info.view->limited_axes >> axis & 1) == 0) continue;
    unpacked.limits[axis] = {next[0], next[1]};
    next += 2;
  }
  return unpacked;
}

ValueId View::pack(Builder& builder) const {
  auto packed = std::make_shared<ViewForm>(form);
  packed->limited_axes = 0;
  std::vector<ValueId> operands = origin;
  if (is_shared()) operands.insert(operands.begin(), address);
  for (size_t axis = 0; axis < limits.size(); ++axis) {
    const std::optional<Limit>& limit = limits[axis];
    if (!limit) continue;
    packed->limited_axes |= 1U << axis;
    operands.insert(operands.end(), {limit->lower, limit->upper});
  }
  const ValueId view = builder.value(Op::view, {dtype, shape, Storage::memory}, std::move(operands));
  builder.function()[view].view = std::move(packed);
  return view;
}

int View::contiguous_axis(const Function& function) const {
  const int wanted =
      is_shared() ? form.shared->contiguous_axis : function.signature[form.argument].contiguous_axis;
  int found = -1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const bool runs_along = form.axes[axis].base_axis == wanted && form.axes[axis].step == 1;
    if (runs_along && (found < 0 || shape[axis] > 1)) found = axis;
  }
  return found;
}

bool View::shares_base_axis(int axis) const {
  for (int other = 0; other < std::ssize(shape); ++other) {
    if (other != axis && shape[other] != 1 && form.axes[other].base_axis == form.axes[axis].base_axis)
      return true;
  }
  return false;
}

View View::part(Builder& builder, const std::vector<ValueId>& offsets, Shape part_shape) const {
  View result = *this;
  result.shape = std::move(part_shape);
  for (size_t axis = 0; axis < offsets.size(); ++axis) {
    ValueId& start = result.origin[form.axes[axis].base_axis];
    start = builder.expr(start) + builder.expr(offsets[axis]) * form.axes[axis].step;
  }
  return result;
}

View View::part(Builder& builder, const Shape& offsets, Shape part_shape) const {
  std::vector<ValueId> constants(offsets.size());
  std::ranges::transform(offsets, constants.begin(),
                         [&](int64_t offset) { return builder.integer(offset).id; });
  return part(builder, constants, std::move(part_shape));
}

Expr byte_offset(Builder& builder, const SharedLayout& layout, const std::vector<ValueId>& position) {
  const Expr along = builder.expr(position[layout.contiguous_axis]);
  const int width = layout.panel_elements();
  Expr offset = along * layout.element_bytes;
  if (layout.shape[layout.contiguous_axis] > width) {  // Then the width is a power of two.
    offset = (along >> std::countr_zero(static_cast<unsigned>(width))) * layout.panel_stride() +
             (along & (width - 1)) * layout.element_bytes;
  }
  for (int axis = 0; axis < std::ssize(position); ++axis) {
    if (axis != layout.contiguous_axis) offset = offset + builder.expr(position[axis]) * layout.stride(axis);
  }
  return offset;
}

int vector_bytes(const Function& function, const View& view) {
  const int size = byte_size(view.dtype);
  const int axis = view.contiguous_axis(function);
  if (axis < 0) return size;
  const int base_axis = view.form.axes[axis].base_axis;
  int64_t elements = function[view.origin[base_axis]].multiple_of;
  if (const std::optional<View::Limit>& limit = view.limits[base_axis]) {
    elements |= function[limit->lower].multiple_of | function[limit->upper].multiple_of;
  }
  const int rows =
      view.is_shared() ? view.form.shared->panel_bytes : function.signature[view.form.argument].row_alignment;
  return static_cast<int>(power_of_two_factor(elements * size | rows, 16));
}

int copy_bytes(const Function& function, const View& source, const View& destination) {
  const int size = byte_size(source.dtype);
  const int axis = source.contiguous_axis(function);
  if (axis < 0 || axis != destination.contiguous_axis(function)) return size;
  return static_cast<int>(
      power_of_two_factor(source.shape[axis] * size,
                          std::min(vector_bytes(function, source), vector_bytes(function, destination))));
}

SharedLayout stage_layout(const Function& function, const View& view) {
  const int last = static_cast<int>(view.shape.size()) - 1;
  const int axis = view.contiguous_axis(function);
  return SharedLayout::swizzled(view.shape, axis >= 0 && axis == last - 1 ? axis : last,
                                byte_size(view.dtype));
}

}  // namespace smalt::ir
