#include "passes/padding.h"

#include <algorithm>

#include "support/diagnostics.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// The bounds of one base axis of a view, if it has any.
std::optional<Span> bounds_of(Builder& builder, const View& view, const Padding& staged, int base_axis) {
  std::optional<Span> bounds = staged.along(base_axis);
  if (!view.is_shared())
    bounds = {builder.integer(0),
              builder.parameter({Parameter::Kind::extent, view.form.argument, base_axis})};
  const std::optional<View::Limit>& limit = view.limits[base_axis];
  if (!limit) return bounds;
  if (!bounds) return Span{limit->lower, limit->upper};
  return Span{maximum(builder.expr(bounds->begin), builder.expr(limit->lower)),
              minimum(builder.expr(bounds->end), builder.expr(limit->upper))};
}

/// Whether the operation's result is zero wherever its operands' padding along `axis` is.
bool keeps_zeros(const Function& function, const Origins& origins, const Operation& operation,
                 const std::vector<const Padding*>& operands, size_t axis) {
  const Op op = operation.op;
  if (op != Op::add && op != Op::subtract && op != Op::multiply && op != Op::negate && op != Op::abs &&
      op != Op::cast)
    return false;
  for (size_t index = 0; index < operands.size(); ++index) {
    const std::optional<Span> span = operands[index]->along(axis);
    const ValueId operand = operation.operands[index];
    if (span ? !span->is_zero
             : !origins.is_zero(operand) && !(op == Op::multiply && function[operand].constant))
      return false;
  }
  return true;
}

/// The same operation on the operands' masks, into which go the spans that `stays_span` rejects.
ValueId move_masks(Builder& builder, const Operation& operation, const std::vector<const Padding*>& operands,
                   const std::function<bool(int64_t axis)>& stays_span) {
  const Function& function = builder.function();
  std::vector<ValueId> masks = operation.operands;
  bool has_padding = false;
  for (size_t index = 0; index < masks.size(); ++index) {
    ValueId& mask = masks[index];
    const Shape shape = function[mask].type.shape;
    if (shape.empty()) continue;
    Padding moved = unmixed(*operands[index]);
    for (int64_t axis = 0; axis < std::ssize(moved.axes); ++axis) {
      if (stays_span(axis)) moved.axes[axis].reset();
    }
    mask = data_mask(builder, moved, shape);
    has_padding |= !function[mask].constant;
    if (function[mask].constant) mask = builder.broadcast(mask, shape);
  }
  if (!has_padding) return kNoValue;
  const Type after = function[operation.result].type;
  if (operation.op != Op::repack)
    return builder.value(operation.op, {boolean, after.shape}, masks, operation.attribute);
  const int width = bit_size(function[operation.operands[0]].type.dtype);
  const DType bits = width == 4 ? i4 : width == 8 ? i8 : width == 16 ? i16 : width == 32 ? i32 : i64;
  const ValueId ones = builder.select(masks[0], builder.integer(-1, bits), builder.integer(0, bits));
  return builder.cast(builder.value(Op::repack, after, {ones}, operation.attribute), boolean);
}

/// Padding that was mixed may end up along any axis, and is an error only where it must be skipped.
std::vector<std::optional<Span>> mixed_spans(Builder& builder, const std::vector<const Padding*>& operands,
                                             const Shape& shape) {
  std::optional<SourceLocation> mixed_at;
  for (const Padding* operand : operands) {
    for (const std::optional<Span>& span : operand->axes) {
      if (span && span->mixed_at) mixed_at = span->mixed_at;
    }
  }
  std::vector<std::optional<Span>> spans;
  if (!mixed_at) return spans;
  for (int64_t extent : shape)
    spans.emplace_back(Span{builder.integer(0), builder.integer(extent), kNoValue, false, mixed_at});
  return spans;
}

}  // namespace

Span part_of(Builder& builder, const Span& outer, ValueId origin, int64_t step, int64_t length,
             bool starts_inside) {
  const auto first_from = [&](ValueId position) {
    const Expr distance = maximum(builder.expr(position) - builder.expr(origin), builder.integer(0));
    return minimum((distance + (step - 1)) / step, builder.integer(length));
  };
  return {starts_inside ? builder.integer(0) : first_from(outer.begin), first_from(outer.end), origin,
          outer.is_zero, outer.mixed_at};
}

Padding padding_of(Builder& builder, const Origins& origins, const View& view) {
  const Function& function = builder.function();
  Padding staged;
  if (const Operation* address = view.is_shared() ? origins.of(view.address) : nullptr;
      address != nullptr && address->op == Op::stage_address) {
    staged = padding_of(builder, origins,
                        origins.view(origins.of(address->operands[0])->operands[address->number()]));
  }

  Padding padding{std::vector<std::optional<Span>>(view.shape.size())};
  for (int base_axis = 0; base_axis < std::ssize(view.origin); ++base_axis) {
    std::optional<Span> bounds = bounds_of(builder, view, staged, base_axis);
    if (!bounds) continue;
    bounds->is_zero = true;
    const ValueId origin = view.origin[base_axis];
    const bool starts_inside = function[bounds->begin].constant == 0 && origins.is_nonnegative(origin);
    bool is_spanned = false;
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      const auto [moved, step] = view.form.axes[axis];
      if (moved != base_axis || step == 0 ||
          (view.shape[axis] == 1 && view.shares_base_axis(static_cast<int>(axis))))
        continue;
      is_spanned = true;
      Span span = part_of(builder, *bounds, origin, step, view.shape[axis], starts_inside);
      if (bounds->origin != kNoValue)
        span.origin = function[origin].constant == 0 ? bounds->origin : kNoValue;
      if (function[span.begin].constant != 0 || function[span.end].constant != view.shape[axis])
        padding.axes[axis] = span;
    }
    // An index that chose the view may be outside too, unless the host counted it.
    const Operation* index = origins.of(origin);
    if (is_spanned || (index != nullptr && index->op == Op::tile_index && !view.limits[base_axis])) continue;
    const Expr is_inside = (builder.expr(bounds->begin) <= builder.expr(origin)) &
                           (builder.expr(origin) < builder.expr(bounds->end));
    padding.mask = padding.mask == kNoValue ? is_inside : is_inside & builder.expr(padding.mask);
  }
  if (padding.mask == kNoValue) return padding;
  const ValueId is_inside = std::exchange(padding.mask, kNoValue);
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    std::optional<Span>& span = padding.axes[axis];
    if (!span) span = {builder.integer(0), builder.integer(view.shape[axis]), kNoValue, true};
    span->end = builder.select(is_inside, span->end, builder.integer(0));
  }
  return padding;
}

Padding combine(Builder& builder, const Origins& origins, const Operation& operation,
                const std::vector<const Padding*>& operands) {
  Padding result;
  for (const Padding* operand : operands) {
    if (operand->mask != kNoValue && operand->mask != result.mask) {
      result.mask =
          result.mask == kNoValue ? operand->mask : builder.expr(result.mask) & builder.expr(operand->mask);
    }
    result.axes.resize(std::max(result.axes.size(), operand->axes.size()));
    for (size_t axis = 0; axis < operand->axes.size(); ++axis) {
      const std::optional<Span>& next = operand->axes[axis];
      std::optional<Span>& span = result.axes[axis];
      if (!span) span = next;
      if (!next || !span) continue;
      if (span->begin != next->begin)
        span->begin = maximum(builder.expr(span->begin), builder.expr(next->begin));
      if (span->end != next->end) span->end = minimum(builder.expr(span->end), builder.expr(next->end));
      if (next->mixed_at) span->mixed_at = next->mixed_at;
      if (span->origin == kNoValue) span->origin = next->origin;
      // A product has no meaning unless both factors are data.
      if (next->origin != kNoValue && operation.op != Op::multiply &&
          !origins.are_equal(span->origin, next->origin))
        span->mixed_at = operation.where;
    }
  }
  for (size_t axis = 0; axis < result.axes.size(); ++axis) {
    if (std::optional<Span>& span = result.axes[axis])
      span->is_zero = keeps_zeros(builder.function(), origins, operation, operands, axis);
  }
  return result;
}

Padding rearrange(Builder& builder, const Operation& operation, const std::vector<const Padding*>& operands) {
  const Shape shape = builder.function()[operation.result].type.shape;
  if (operation.op == Op::broadcast) {
    const auto& sources = operation.as<Shape>();
    const auto is_kept = [&](int64_t axis) { return std::ranges::count(sources, axis) > 0; };
    Padding padding{.mask = move_masks(builder, operation, operands, is_kept)};
    for (int64_t source : sources)
      padding.axes.push_back(source < 0 ? std::nullopt : operands[0]->along(source));
    return padding;
  }
  if (operation.op == Op::slice && !is_reversal(operation)) {
    Padding padding{operands[0]->axes,
                    move_masks(builder, operation, operands, [](int64_t) { return true; })};
    const int64_t axis = operation.as<Shape>()[0];
    if (const std::optional<Span> whole = padding.along(axis))
      padding.axes[axis] =
          part_of(builder, *whole, operation.operands[1], operation.as<Shape>()[1], shape[axis]);
    return padding;
  }
  return {mixed_spans(builder, operands, shape),
          move_masks(builder, operation, operands, [](int64_t) { return false; })};
}

Padding unmixed(Padding padding) {
  for (std::optional<Span>& span : padding.axes) {
    if (span && span->mixed_at) span.reset();
  }
  return padding;
}

Expr data_mask(Builder& builder, const Padding& padding, const Shape& shape) {
  Expr is_data = padding.mask == kNoValue ? builder.integer(1, boolean) : builder.expr(padding.mask);
  for (int axis = 0; axis < std::ssize(padding.axes); ++axis) {
    const std::optional<Span>& span = padding.axes[axis];
    if (!span) continue;
    if (span->mixed_at) {
      fail(ErrorCode::unmasked_padding, builder.where(),
           fmt::format("this must skip the padding along axis {}, but at {} tiles from different places were "
                       "combined, so a position may be data in only one of them",
                       axis, to_string(*span->mixed_at)),
           "before that line, say what padding counts as: fill_padding(x, value), or keep_padding(x) for the "
           "zeros that were loaded");
    }
    const Expr position = builder.expr(builder.value(Op::iota, {i32, shape}, {}, axis));
    is_data = is_data & (position < builder.expr(span->end));
    if (builder.function()[span->begin].constant != 0)
      is_data = is_data & (builder.expr(span->begin) <= position);
  }
  return is_data;
}

}  // namespace smalt::passes
