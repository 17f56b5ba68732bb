#include "ir/tma.h"

#include <algorithm>

#include "support/arithmetic.h"
#include "support/diagnostics.h"
#include "support/tensor_map.h"

namespace smalt::ir {

TmaCopy::TmaCopy(const Function& function, View global, View shared, bool is_store, int sharers,
                 bool has_own_map)
    : global_(std::move(global)), shared_(std::move(shared)), sharers_(sharers), has_own_map_(has_own_map) {
  obstacle_ = check_tensor(function, is_store);
  if (obstacle_.empty()) obstacle_ = plan_boxes(function);
}

std::string TmaCopy::check_tensor(const Function& function, bool is_store) const {
  const ArgumentType& tensor = function.signature[global_.form.argument];
  const int along = global_.contiguous_axis(function);
  if (!function.limits().has_tma()) return fmt::format("{} has no TMA", name_of(function.target));
  if (along < 0 || along != shared_.contiguous_axis(function))
    return "the two views must run along memory on the same axis";
  if (tensor.alignment < kTmaAlignment)
    return "the tensor's address and strides must be multiples of 16 bytes, with rows that do not overlap";

  const auto is_whole_units = [&](ValueId elements) {
    return function[elements].multiple_of * byte_size(tensor.dtype) % kTmaAlignment == 0;
  };
  const std::optional<View::Limit>& limit = global_.limits[tensor.contiguous_axis];
  if (!is_whole_units(global_.origin[tensor.contiguous_axis]) || (limit && !is_whole_units(limit->lower))) {
    return "the tile's start along the contiguous axis must be known to be a multiple of 16 bytes";
  }
  if (is_store && !tensor.is_empty &&
      (tensor.row_alignment < kTmaAlignment || (limit && !is_whole_units(limit->upper)))) {
    return "a row must end on a multiple of 16 bytes, since TMA clips a store no finer";
  }
  const auto is_limited = [](const View& view) {
    return std::ranges::any_of(view.limits, [](const auto& each) { return each.has_value(); });
  };
  if ((is_limited(global_) && !has_own_map_) || is_limited(shared_))
    return "TMA clips at the tensor's ends, not at a slice's";
  return {};
}

std::string TmaCopy::plan_boxes(const Function& function) {
  const SharedLayout& layout = *shared_.form.shared;
  const Shape& shape = global_.shape;
  const int along = global_.contiguous_axis(function);
  int across = -1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis == along || shape[axis] == 1) continue;
    const ViewAxis& staged = shared_.form.axes[axis];
    if (staged.base_axis != layout.line_axis() || staged.step != 1 || global_.form.axes[axis].step != 1) {
      return "a copy is one matrix, with no steps";
    }
    across = axis;
  }

  // One box for each panel, cut further when it is too long for TMA or there are too few to share.
  const int64_t lines = across < 0 ? 1 : shape[across];
  const int64_t width = layout.panel_elements() <= kMaxBoxExtent || lines > 1
                            ? layout.panel_elements()
                            : power_of_two_factor(shape[along], kMaxBoxExtent);
  const int alignment = std::max(layout.alignment, 128);
  const int64_t line_group = alignment / power_of_two_factor(layout.panel_bytes, alignment);
  const bool should_share = shape[along] / width < sharers_ && lines % (line_group * sharers_) == 0;
  int64_t height = std::min<int64_t>(should_share ? lines / sharers_ : lines, kMaxBoxExtent);
  while (height > 0 && lines % height != 0) height -= line_group;

  const auto starts_on = [&](int base_axis, int64_t multiple) {
    const ValueInfo& start = function[shared_.origin[base_axis]];
    return start.constant.value_or(start.multiple_of) % multiple == 0;
  };
  const bool is_whole = height > 0 && width <= kMaxBoxExtent && shape[along] % width == 0 &&
                        width * layout.element_bytes % kTmaAlignment == 0;
  const bool is_aligned = starts_on(layout.contiguous_axis, width) &&
                          (layout.line_axis() < 0 || starts_on(layout.line_axis(), line_group));
  for (int64_t column = 0; is_whole && column < shape[along]; column += width) {
    for (int64_t line = 0; line < lines; line += height) {
      Shape& box = boxes_.emplace_back(shape.size());
      box[along] = column;
      if (across >= 0) box[across] = line;
    }
  }
  const bool are_boxes_aligned = width == shape[along] || width == layout.panel_elements() ||
                                 width * layout.element_bytes % alignment == 0;
  if (!is_whole || !is_aligned || !are_boxes_aligned) {
    return fmt::format(
        "the shared tile must be whole panels of its buffer ({} elements, at most {} and a multiple of 16 "
        "bytes), from a line that is a multiple of {}",
        layout.panel_elements(), kMaxBoxExtent, line_group);
  }

  map_ = {.kind = Parameter::Kind::tensor_map,
          .argument = global_.form.argument,
          .box = Shape(global_.origin.size(), 1),
          .swizzle_bytes = layout.swizzle_bytes};
  map_.box[global_.form.axes[along].base_axis] = width;
  if (across >= 0) map_.box[global_.form.axes[across].base_axis] = height;
  return {};
}

std::vector<ValueId> TmaCopy::constant_box(Builder& builder, size_t index) const {
  std::vector<ValueId> box;
  for (int64_t start : boxes_[index]) box.push_back(builder.integer(start));
  return box;
}

Expr TmaCopy::address_of(Builder& builder, const std::vector<ValueId>& box) const {
  return builder.expr(shared_.address) +
         byte_offset(builder, *shared_.form.shared, shared_.part(builder, box, {}).origin);
}

std::vector<ValueId> TmaCopy::coordinates_of(Builder& builder, const std::vector<ValueId>& box) const {
  const std::vector<ValueId> origin = global_.part(builder, box, {}).origin;
  const ArgumentType tensor = builder.function().signature[global_.form.argument];
  std::vector<ValueId> coordinates;
  for (int axis : tensor_map_axes(tensor.rank, tensor.contiguous_axis)) {
    const std::optional<View::Limit>& limit = global_.limits[axis];
    coordinates.push_back(limit ? builder.expr(origin[axis]) - builder.expr(limit->lower) : origin[axis]);
  }
  return coordinates;
}

void TmaCopy::load(Builder& builder, ValueId map, ValueId barrier, bool is_leader_tracked) const {
  const Tma form{sharers_ == 1 ? 0 : (1 << sharers_) - 1, global_.form.cache, {}, is_leader_tracked};
  if (is_leader_tracked)
    barrier = builder.value(Op::map_shared, {}, {barrier, builder.index(Op::cluster_rank) & ~1});
  const Expr rank = sharers_ == 1 ? builder.integer(0) : builder.index(Op::cluster_rank);
  for (size_t first = 0; first < boxes_.size(); first += sharers_) {
    // The blocks take these boxes in turn.
    const size_t count = std::min<size_t>(sharers_, boxes_.size() - first);
    std::vector<ValueId> box = constant_box(builder, first);
    for (size_t other = 1; other < count; ++other) {
      for (size_t axis = 0; axis < box.size(); ++axis) {
        const int64_t start = boxes_[first + other][axis];
        if (start != boxes_[first][axis])
          box[axis] =
              builder.select(equal(rank, static_cast<int64_t>(other)), builder.integer(start), box[axis]);
      }
    }
    std::vector<ValueId> operands = coordinates_of(builder, box);
    operands.insert(operands.begin(), {map, address_of(builder, box), barrier});
    builder.when(count < sharers_ ? rank < count : builder.integer(1, boolean),
                 [&] { builder.effect(Op::tma_load, operands, form); });
  }
}

void TmaCopy::store(Builder& builder, ValueId map, std::optional<Atomic> reduction) const {
  for (size_t index = 0; index < boxes_.size(); ++index) {
    const std::vector<ValueId> box = constant_box(builder, index);
    std::vector<ValueId> operands = coordinates_of(builder, box);
    operands.insert(operands.begin(), {map, address_of(builder, box)});
    builder.effect(Op::tma_store, operands, Tma{0, global_.form.cache, reduction});
  }
}

void TmaCopy::prefetch(Builder& builder, ValueId map) const {
  for (size_t index = 0; index < boxes_.size(); ++index) {
    std::vector<ValueId> operands = coordinates_of(builder, constant_box(builder, index));
    operands.insert(operands.begin(), map);
    builder.effect(Op::tma_prefetch, operands, Tma{0, global_.form.cache});
  }
}

}  // namespace smalt::ir
