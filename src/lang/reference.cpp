#include "lang/reference.h"

#include <algorithm>

#include "lang/trace.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt::lang {

using ir::Expr;
using ir::ValueId;
using Recipe = ir::Parameter::Kind;

Reference Reference::of_tensor(Trace& trace, int argument) {
  const ArgumentType& type = trace.function().signature[argument];
  Reference tensor{{{.argument = argument}, type.dtype, Shape(type.rank, kRunTime)}};
  tensor.origin.assign(type.rank, trace.builder().integer(0));
  tensor.limits.resize(type.rank);
  tensor.axes.assign(type.rank, {.is_whole = true});
  for (int axis = 0; axis < type.rank; ++axis) tensor.form.axes.push_back({axis});
  return tensor;
}

Reference Reference::of_view(ir::View view) {
  const size_t rank = view.shape.size();
  return {std::move(view), std::vector<Axis>(rank)};
}

std::vector<ValueId> Reference::values() const {
  std::vector<ValueId> all = reshaped ? reshaped->values() : std::vector<ValueId>();
  all.insert(all.end(), origin.begin(), origin.end());
  all.push_back(address);
  for (const Axis& axis : axes) all.push_back(axis.extent);
  for (const std::optional<Limit>& limit : limits) {
    if (limit) all.insert(all.end(), {limit->lower, limit->upper});
  }
  std::erase(all, ir::kNoValue);
  return all;
}

Expr Reference::extent(ir::Builder& builder, int axis) const {
  if (axes[axis].is_whole)
    return builder.parameter({Recipe::extent, form.argument, form.axes[axis].base_axis});
  return shape[axis] == kRunTime ? builder.expr(axes[axis].extent) : builder.integer(shape[axis]);
}

Expr Reference::tile_count(ir::Builder& builder, int axis, int64_t size) const {
  if (const std::optional<ir::TiledAxis> tiled = tiled_axis(axis, size)) return builder.tile_count(*tiled);
  return (extent(builder, axis) + (size - 1)) / size;
}

std::optional<ir::TiledAxis> Reference::tiled_axis(int axis, int64_t size) const {
  if (!axes[axis].is_whole) return std::nullopt;
  return ir::TiledAxis{form.argument, form.axes[axis].base_axis, size};
}

bool Reference::is_affine() const {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1 && shares_base_axis(axis)) return false;
  }
  return !reshaped && !shape.empty();
}

std::string Reference::describe(const Trace& trace, bool with_strides) const {
  if (!root().is_shared()) return trace.describe(root().form.argument, with_strides);
  return fmt::format("a shared view ({} {})", shape_text(shape), dtype);
}

void require_static(const Trace& trace, const Reference& reference, std::string_view operation) {
  const auto unknown = std::ranges::find(reference.shape, kRunTime);
  if (unknown == reference.shape.end()) return;
  trace.fail(ErrorCode::invalid_view,
             fmt::format("{} needs extents that are known at compile time, but axis {} of this view of {} is "
                         "a whole tensor axis or a run-time slice",
                         operation, unknown - reference.shape.begin(), reference.describe(trace)),
             "choose a tile with .tile(index, shape), or give .slice(axis, start, length) a constant length");
}

ir::View plain_view(const Trace& trace, const Reference& reference, std::string_view operation,
                    bool is_shared) {
  require_static(trace, reference, operation);
  if (reference.root().is_shared() != is_shared || reference.root().form.is_remote) {
    trace.fail(ErrorCode::invalid_view,
               fmt::format("{} needs {} here, not {}", operation,
                           is_shared ? "this block's shared memory" : "a tensor", reference.describe(trace)),
               is_shared ? "use a tile that pipeline() yields, or a buffer from shared()" : "");
  }
  if (!reference.is_affine()) {
    trace.fail(
        ErrorCode::invalid_view,
        fmt::format("{} needs a plain block of memory, but this view of {} has merged or split axes, or none",
                    operation, shape_text(reference.shape)),
        "index the view down to one tile, or use load() and store()");
  }
  return reference;
}

std::pair<ValueId, ValueId> locate(ir::Builder& builder, const Reference& reference,
                                   const std::vector<ValueId>& position, bool skips_padding) {
  const std::vector<ValueId> base = reference.part(builder, position, {}).origin;
  Expr inside = builder.integer(1, boolean);
  for (size_t axis = 0; axis < base.size(); ++axis) {
    const std::optional<ir::View::Limit>& limit = reference.limits[axis];
    if (!limit) continue;
    const Expr lower = builder.expr(limit->lower);
    inside = inside & is_within(builder.expr(base[axis]) - lower, builder.expr(limit->upper) - lower);
  }

  if (reference.reshaped) {
    Expr number = builder.integer(0);
    for (size_t axis = 0; axis < base.size(); ++axis)
      number = number * reference.base_shape[axis] + builder.expr(base[axis]);
    const Shape& shape = reference.reshaped->shape;
    std::vector<ValueId> before(shape.size());
    for (size_t axis = shape.size(); axis-- > 0; number = number / shape[axis])
      before[axis] = axis == 0 ? number : number % shape[axis];
    const auto [address, is_inside] = locate(builder, *reference.reshaped, before, skips_padding);
    return {address, inside & builder.expr(is_inside)};
  }
  if (reference.is_shared()) {
    const SharedLayout& layout = *reference.form.shared;
    Expr offset = byte_offset(builder, layout, base);
    if (layout.swizzle_mask() != 0)
      offset = offset ^ ((offset >> SharedLayout::kSwizzleShift) & layout.swizzle_mask());
    if (skips_padding && reference.fetched_from)
      inside = inside & builder.expr(locate(builder, *reference.fetched_from, base).second);
    return {builder.expr(reference.address) + offset, inside};
  }

  const int argument = reference.form.argument;
  const ArgumentType tensor = builder.function().signature[argument];
  Expr address = builder.parameter({Recipe::address, argument});
  for (int axis = 0; axis < tensor.rank; ++axis) {
    inside =
        inside & is_within(builder.expr(base[axis]), builder.parameter({Recipe::extent, argument, axis}));
    const Expr stride = axis == tensor.contiguous_axis
                            ? builder.integer(byte_size(tensor.dtype), i64)
                            : builder.parameter({Recipe::byte_stride, argument, axis});
    address = address + builder.expr(builder.cast(base[axis], i64)) * stride;
  }
  return {address, inside};
}

}  // namespace smalt::lang
