#include <smalt/ref.h>
#include <smalt/shapes.h>

#include <algorithm>
#include <numeric>

#include "lang/operands.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using ir::Expr;
using lang::kRunTime;
using lang::Reference;
using lang::Trace;

/// The elements of `source` under a new base of `shape`.
Reference rebased(Trace& trace, const Reference& source, const Shape& shape) {
  lang::require_static(trace, source, "cutting short an axis within a tile");
  ir::Builder builder = trace.builder();
  Reference result = Reference::of_view({{}, source.dtype, shape});
  result.reshaped = std::make_shared<Reference>(source);
  result.base_shape = shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    result.form.axes.push_back({axis});
    result.origin.push_back(builder.integer(0));
    result.limits.emplace_back(ir::View::Limit{builder.integer(0), builder.integer(shape[axis])});
  }
  return result;
}

/// Whether bounds on its base axis can say where `axis` ends: it moves along that one, and further in a step
/// than all other axes together.
bool can_limit(const Reference& reference, int axis) {
  const ir::ViewAxis& limited = reference.form.axes[axis];
  int64_t reach = 0;
  for (int other = 0; other < std::ssize(reference.shape); ++other) {
    const auto [base_axis, step] = reference.form.axes[other];
    if (other == axis || base_axis != limited.base_axis) continue;
    if (reference.shape[other] == kRunTime) return false;
    reach += (reference.shape[other] - 1) * step;
  }
  return reach < limited.step;
}

/// Masks what lies outside `length` positions of `axis` from the view's origin.
void limit_axis(Trace& trace, Reference& reference, int axis, Expr length) {
  if (!can_limit(reference, axis)) {
    reference = rebased(trace, reference, reference.shape);
    return;
  }
  ir::Builder& builder = *length.builder;
  const auto [base_axis, step] = reference.form.axes[axis];
  Expr lower = builder.expr(reference.origin[base_axis]);
  Expr upper = lower + length * step;
  std::optional<ir::View::Limit>& limit = reference.limits[base_axis];
  if (limit) {
    lower = maximum(lower, builder.expr(limit->lower));
    upper = minimum(upper, builder.expr(limit->upper));
  }
  limit = {lower, maximum(lower, upper)};
}

/// Moves the origin `start` along `axis`, and gives the axis a compile-time `length`. `may_overhang` says
/// that the result is meant to be masked where it passes the view's end.
void narrow(Trace& trace, Reference& reference, int axis, ir::ValueId start, int64_t length, int64_t step,
            bool may_overhang) {
  ir::Builder builder = trace.builder();
  const int64_t extent = reference.shape[axis];
  if (extent != kRunTime) {
    const std::optional<int64_t> known = trace.function()[start].constant;
    const int64_t last = known.value_or(0) + (length - 1) * step;
    if (known.value_or(0) < 0 || known.value_or(0) >= extent || (last >= extent && !may_overhang)) {
      trace.fail(ErrorCode::invalid_view,
                 fmt::format("positions {} to {} are not within axis {} of a view of {}", known.value_or(0),
                             last, axis, shape_text(reference.shape)),
                 fmt::format("stay within 0 to {}", extent - 1));
    }
    if (may_overhang && (known ? last >= extent : extent % length != 0))
      limit_axis(trace, reference, axis, builder.integer(extent));
  }
  ir::ViewAxis& moved = reference.form.axes[axis];
  reference.origin[moved.base_axis] =
      builder.expr(reference.origin[moved.base_axis]) + builder.expr(start) * moved.step;
  moved.step *= step;
  reference.shape[axis] = length;
  reference.axes[axis] = {};
}

/// `index`, which counts runs of `size` along an axis. One that is far outside is brought to just outside, or
/// its 32-bit position could wrap around to one inside.
ir::ValueId bounded(Trace& trace, const Reference& reference, int axis, ir::ValueId index, int64_t size) {
  const int64_t stride = size * reference.form.axes[axis].step;
  if (reference.shape[axis] != kRunTime || stride <= 1) return index;
  // The bound keeps what is known of the position's alignment, where that matters and there is room.
  const int64_t multiple = stride < 512 ? trace.function()[index].multiple_of : 1;
  ir::Builder builder = trace.builder();
  return builder.elementwise(ir::Op::bound_index,
                             {index, builder.integer(round_up(ceil_div(ir::kMaxExtent, stride), multiple))});
}

void choose_tile(Trace& trace, Reference& reference, int axis, const Operand& index, int64_t size) {
  const ir::ValueId position = lang::index_of(trace, index, "a tile's index");
  if (const auto indexed = reference.tiled_axis(axis, size)) trace.require_same_extent(position, *indexed);
  ir::Builder builder = trace.builder();
  narrow(trace, reference, axis, builder.expr(bounded(trace, reference, axis, position, size)) * size, size,
         1, true);
}

void select_axes(Reference& reference, const std::vector<int>& order) {
  const auto pick = [&](auto& list) {
    std::remove_cvref_t<decltype(list)> picked;
    for (int axis : order) picked.push_back(list[axis]);
    list = std::move(picked);
  };
  pick(reference.shape);
  pick(reference.axes);
  pick(reference.form.axes);
}

/// The axes of `source` as a view of `shape`, if that only splits axes or rejoins those that were split.
std::optional<std::vector<ir::ViewAxis>> affine_axes(const Reference& source, const Shape& shape) {
  std::vector<ir::ViewAxis> axes(shape.size(), {0, 0});
  int next = static_cast<int>(source.shape.size());
  ir::ViewAxis run{0, 0};
  int64_t left = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    while (left % shape[axis] != 0) {
      const ir::ViewAxis& outer = source.form.axes[--next];
      if (source.shape[next] == 1) continue;
      if (left == 1) run = outer;
      if (outer.base_axis != run.base_axis || outer.step != run.step * left) return std::nullopt;
      left *= source.shape[next];
    }
    axes[axis] = run;
    run.step *= shape[axis];
    left /= shape[axis];
  }
  return axes;
}

}  // namespace

Ref lang::step_along(const Ref& matrix, int axis, const Value& index, int64_t size, bool may_pass_end) {
  Trace& trace = Trace::current();
  Reference result = trace.use(matrix);
  ir::Builder builder = trace.builder();
  if (may_pass_end && result.shape[axis] != kRunTime)
    limit_axis(trace, result, axis, builder.integer(result.shape[axis]));
  choose_tile(trace, result, axis, index, size);
  return trace.wrap(std::move(result));
}

DType Ref::dtype() const { return Trace::current().use(*this).dtype; }
int Ref::rank() const { return static_cast<int>(shape().size()); }
Shape Ref::shape() const { return Trace::current().use(*this).shape; }

Value Ref::extent(int axis, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  ir::Builder builder = trace.builder();
  return trace.wrap(trace.use(*this).extent(builder, lang::axis_of(trace, axis, rank())));
}

int64_t Ref::fixed_extent(int axis, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  const Reference reference = trace.use(*this);
  axis = lang::axis_of(trace, axis, rank());
  if (reference.shape[axis] != kRunTime) return reference.shape[axis];
  if (!reference.axes[axis].is_whole) {
    trace.fail(ErrorCode::invalid_view,
               fmt::format("axis {} is a run-time slice, so its extent cannot be fixed", axis),
               "fix the tensor's own extent");
  }
  return trace.fix_extent(reference.form.argument, reference.form.axes[axis].base_axis);
}

Ref Ref::tile(const Operands& index, const Shape& shape, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  lang::check_tile_shape(trace, shape);
  Reference tile = trace.use(*this);
  if (shape.size() != tile.shape.size() || index.size() != shape.size()) {
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("the index has {} axes and the tile has {}, but this view of {} has {}",
                           index.size(), shape.size(), tile.describe(trace), tile.shape.size()),
               tile.shape.size() > shape.size() ? "index the leading axes first, as in t[b].tile(...)"
                                                : "give one index and one extent for each axis");
  }
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    choose_tile(trace, tile, axis, index[axis], shape[axis]);
  return trace.wrap(std::move(tile));
}

TileSequence Ref::tile_row(Operand i, const Shape& shape) const {
  return {*this, 1, detail::value_of(i), shape};
}
TileSequence Ref::tile_column(Operand j, const Shape& shape) const {
  return {*this, 0, detail::value_of(j), shape};
}

Ref Ref::tiled(const Shape& tiling, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  Reference result = trace.use(*this);
  // A run-time extent is rounded up to whole tiles, so here it stands as one that divides.
  Shape known = result.shape;
  for (size_t back = 1; back <= known.size(); ++back) {
    int64_t& extent = known[known.size() - back];
    if (extent == kRunTime)
      extent = back <= tiling.size() ? std::max<int64_t>(tiling[tiling.size() - back], 1) : 1;
  }
  const Shape tiled = tile_shape(known, tiling, trace.where());

  ir::Builder builder = trace.builder();
  for (size_t part = 0, axis = known.size() - tiling.size(); part < tiling.size(); ++part, ++axis) {
    result.shape.push_back(tiling[part]);
    result.form.axes.push_back(result.form.axes[axis]);
    result.axes.emplace_back();
    result.axes[axis] = {result.shape[axis] == kRunTime
                             ? result.tile_count(builder, static_cast<int>(axis), tiling[part]).id
                             : ir::kNoValue};
    if (result.shape[axis] != kRunTime) result.shape[axis] = tiled[axis];
    result.form.axes[axis].step *= tiling[part];
  }
  return trace.wrap(std::move(result));
}

Ref Ref::at(int axis, Operand index) const {
  Trace& trace = Trace::at(index.where());
  Reference result = trace.use(*this);
  axis = lang::axis_of(trace, axis, result.shape.size());
  const ir::ValueId position = lang::index_of(trace, index, "an index");
  if (const auto indexed = result.tiled_axis(axis, 1)) trace.require_same_extent(position, *indexed);
  narrow(trace, result, axis, bounded(trace, result, axis, position, 1), 1, 1, false);
  std::vector<int> others(result.shape.size());
  std::iota(others.begin(), others.end(), 0);
  std::erase(others, axis);
  select_axes(result, others);
  return trace.wrap(std::move(result));
}

Ref Ref::slice(int axis, Operand start, Operand length, int64_t step) const {
  Trace& trace = Trace::at(start.where());
  Reference result = trace.use(*this);
  axis = lang::axis_of(trace, axis, result.shape.size());
  const ir::ValueId first = lang::index_of(trace, start, "a slice's start");
  const ir::ValueId count = lang::index_of(trace, length, "a slice's length");
  const std::optional<int64_t> known = trace.function()[count].constant;
  if (step < 1 || step > ir::kMaxExtent || known.value_or(1) < 1) {
    trace.fail(ErrorCode::invalid_view,
               step < 1 || step > ir::kMaxExtent ? fmt::format("a view cannot have a step of {}", step)
                                                 : fmt::format("a view cannot have {} elements", *known),
               step < 0 ? "load the tile, and reverse that with a negative step" : "take 1 or more");
  }
  if (known) {
    narrow(trace, result, axis, first, *known, step, false);
    return trace.wrap(std::move(result));
  }
  ir::Builder builder = trace.builder();
  if (!can_limit(result, axis)) result = rebased(trace, result, result.shape);
  if (result.shape[axis] != kRunTime) limit_axis(trace, result, axis, builder.integer(result.shape[axis]));
  result.shape[axis] = kRunTime;
  narrow(trace, result, axis, first, kRunTime, step, false);
  // No tensor is longer, and the slice's end must fit 32 bits.
  const ir::ViewAxis& moved = result.form.axes[axis];
  const Expr origin = maximum(builder.expr(result.origin[moved.base_axis]), builder.integer(0));
  const Expr room = (builder.integer(ir::kMaxExtent) - origin + (moved.step - 1)) / moved.step;
  const Expr kept = maximum(minimum(builder.expr(count), room), builder.integer(0));
  limit_axis(trace, result, axis, kept);
  result.axes[axis].extent = kept;
  return trace.wrap(std::move(result));
}

Ref Ref::partition(int axis, int64_t count, Operand index) const {
  Trace& trace = Trace::at(index.where());
  const Trace::PinnedLocation pinned(trace);
  Reference result = trace.use(*this);
  axis = lang::axis_of(trace, axis, result.shape.size());
  if (count < 1 || count > ir::kMaxExtent - 1)
    trace.fail(ErrorCode::invalid_view, fmt::format("a view cannot be cut in {} parts", count));
  if (result.shape[axis] == kRunTime) {
    const Value length = (extent(axis) + (count - 1)) / count;
    const ir::ValueId part = lang::index_of(trace, index, "a part's index");
    ir::Builder builder = trace.builder();
    const Value start =
        trace.wrap(builder.elementwise(ir::Op::bound_index, {part, builder.integer(count)})) * length;
    return slice(axis, start, minimum(length, extent(axis) - start));
  }
  const int64_t length = ceil_div(result.shape[axis], count);
  ir::Builder builder = trace.builder();
  if (length * count != result.shape[axis]) {
    limit_axis(trace, result, axis, builder.integer(result.shape[axis]));
    result.shape[axis] = length * count;
  }
  narrow(trace, result, axis, builder.expr(lang::index_of(trace, index, "a part's index")) * length, length,
         1, false);
  return trace.wrap(std::move(result));
}

Ref Ref::transposed(std::vector<int> order, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  Reference result = trace.use(*this);
  select_axes(result, lang::permutation_of(trace, std::move(order), result.shape.size()));
  return trace.wrap(std::move(result));
}

Ref Ref::reshaped(Shape shape, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  Reference result = trace.use(*this);
  lang::require_static(trace, result, "a reshape");
  shape = lang::reshaped_shape(trace, result.shape, std::move(shape));
  std::optional<std::vector<ir::ViewAxis>> axes = affine_axes(result, shape);
  if (!axes) return trace.wrap(rebased(trace, result, shape));
  result.form.axes = std::move(*axes);
  result.axes.assign(shape.size(), {});
  result.shape = std::move(shape);
  return trace.wrap(std::move(result));
}

Ref Ref::collapse_batch(SourceLocation where) const {
  Trace& trace = Trace::at(where);
  lang::require_static(trace, trace.use(*this), "collapse_batch");
  const Shape collapsed = collapse_batch_dims(shape(), trace.where());
  std::vector<int> rows_first(rank());
  std::iota(rows_first.begin(), rows_first.end(), 0);
  std::rotate(rows_first.begin(), rows_first.end() - 2, rows_first.end() - 1);
  return transposed(rows_first, where).reshaped(collapsed, where);
}

Ref Ref::expand_batch(const Shape& batch, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  lang::require_static(trace, trace.use(*this), "expand_batch");
  Shape rows_first = expand_batch_dims(shape(), batch, trace.where());
  std::rotate(rows_first.begin(), rows_first.end() - 2, rows_first.end() - 1);
  std::vector<int> order(rows_first.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  return reshaped(rows_first, where).transposed(order, where);
}

Ref Ref::as(DType dtype, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  Reference result = trace.use(*this);
  if (!is_storable(dtype) || bit_size(dtype) != bit_size(result.dtype)) {
    trace.fail(ErrorCode::dtype_mismatch,
               fmt::format("a view of {} cannot be read as {}, which has another width", result.dtype, dtype),
               fmt::format("load it, then use bitcast(value, {})", dtype));
  }
  result.dtype = dtype;
  return trace.wrap(std::move(result));
}

Ref Ref::with_cache(Cache cache, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  Reference result = trace.use(*this);
  result.form.cache = cache;
  return trace.wrap(std::move(result));
}

}  // namespace smalt
