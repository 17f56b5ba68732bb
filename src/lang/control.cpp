#include <smalt/tile.h>

#include "lang/operands.h"
#include "support/diagnostics.h"

namespace smalt {

using ir::Op;
using lang::condition_of;
using lang::Trace;

Target current_target() { return Trace::current().function().target; }

void when(Operand condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
  Trace& trace = Trace::at(condition.where());
  const ir::ValueId holds = condition_of(trace, condition);
  trace.in_scope({Op::when, {holds}}, then);
  if (!otherwise) return;
  ir::Builder builder = Trace::at(condition.where()).builder();
  trace.in_scope({Op::when, {builder.expr(holds) ^ 1}}, otherwise);
}

void while_loop(const std::function<Value()>& condition, const std::function<void()>& body,
                SourceLocation where) {
  Trace& trace = Trace::at(where);
  trace.in_scope({Op::repeat}, [&] {
    const Value holds = condition();
    const ir::ValueId checked = condition_of(Trace::at(where), {holds, where});
    trace.builder().effect(Op::break_unless, {checked});
    body();
  });
}

Loop<Value> range(Operand begin, Operand end, Operand step) {
  return Loop<Value>([first = detail::value_of(begin), last = detail::value_of(end),
                      stride = detail::value_of(step), where = end.where()] {
    detail::open_range({first, where}, {last, where}, {stride, where});
    return detail::loop_index();
  });
}

Loop<Value> range(Operand end) { return range({0, end.where()}, end); }

Loop<std::vector<Value>> tiles(const Ref& tensor, const Shape& shape, TilesOptions options,
                               SourceLocation where) {
  return Loop<std::vector<Value>>([=] {
    detail::open_tiles(tensor, shape, options, where);
    std::vector<Value> index;
    index.reserve(shape.size());
    for (int axis = 0; axis < std::ssize(shape); ++axis) index.push_back(detail::tile_index(axis));
    return index;
  });
}

namespace detail {

int current_scope() { return Trace::current().current_scope(); }
void close_scope(int scope) { Trace::current().close_scope(scope); }
bool is_made_from(const Value& tile, const Value& variable) {
  return Trace::current().is_made_from(tile, variable);
}
Value mark_update(const Value& variable, const Value& tile) {
  return Trace::current().mark_update(variable, tile);
}
Value loop_index() { return Trace::current().wrap(Trace::current().innermost().result); }

namespace {

constexpr std::string_view kTrapIfCutShort = R"(  .reg .pred range_exceeds_i32;
  setp.ne.s32 range_exceeds_i32, $2, 0;
  @range_exceeds_i32 trap;
  mov.b32 $0, $1;)";

}  // namespace

void open_range(Operand begin, Operand end, Operand step) {
  Trace& trace = Trace::at(end.where());
  const ir::ValueId given = lang::index_of(trace, step, "a range's step");
  if (const int64_t known = trace.function()[given].constant.value_or(1); known < 1) {
    trace.fail(ErrorCode::invalid_argument, fmt::format("a range's step is {}, but must be 1 or more", known),
               "count upward, and compute the index from the count");
  }
  const ir::ValueId first = lang::index_of(trace, begin, "a range's start");
  ir::ValueId last = lang::index_of(trace, end, "a range's end");
  const auto is_wide = [&](const Operand& bound) {
    return lang::is_value(bound) && lang::is_wider_than_index(lang::dtype_of(trace, bound));
  };
  if (is_wide(begin) || is_wide(end)) {
    const Trace::PinnedLocation pinned(trace);
    const Value from = trace.wrap(first), to = trace.wrap(last);
    const auto differs = [&](const Value& cut, const Operand& whole) {
      return cast(cut, lang::dtype_of(trace, whole)) != whole;
    };
    const Value is_cut_short = (differs(from, begin) | differs(to, end)) & (from <= to);
    last = trace.use(inline_ptx(kTrapIfCutShort, i32, {to, cast(is_cut_short, i32)}));
  }
  ir::Function& function = trace.function();
  ir::Builder builder = trace.builder();
  const ir::ValueId stride = maximum(builder.expr(given), builder.integer(1));
  const int multiple = std::min(function[first].multiple_of, function[stride].multiple_of);
  trace.open_scope({Op::loop, {first, last, stride}, function.add_value({.multiple_of = multiple})});
}

void open_tiles(const Ref& tensor, std::span<const int64_t> shape, TilesOptions options,
                SourceLocation where) {
  Trace& trace = Trace::at(where);
  lang::check_tile_shape(trace, {shape.begin(), shape.end()});
  const lang::Reference reference = trace.use(tensor);
  if (reference.shape.size() != shape.size()) {
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("the tile has {} axes, but {} has {}", shape.size(), reference.describe(trace),
                           reference.shape.size()),
               "give an extent for each axis, with 1 for those that just count");
  }
  if (options.cluster_blocks < 1 || options.cluster_blocks > 2) {
    trace.fail(ErrorCode::invalid_argument,
               fmt::format("cluster_blocks is {}, but must be 1 or 2", options.cluster_blocks));
  }
  ir::TileGrid grid{.most_cluster_blocks = options.cluster_blocks, .where = trace.where()};
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const std::optional<ir::TiledAxis> tiled = reference.tiled_axis(axis, shape[axis]);
    if (!tiled) {
      trace.fail(ErrorCode::invalid_view,
                 fmt::format("the host counts the tiles, so axis {} must be a whole axis of a tensor", axis),
                 "pass tiles() the tensor, and slice it inside the loop");
    }
    grid.axes.push_back(*tiled);
  }

  std::optional<ir::TileGrid>& known = trace.function().launch.grid;
  const ir::Operation& outer = trace.innermost();
  const bool is_first_in_role =
      outer.op == Op::role && !contains(outer.body, Op::tiles) && (!known || known->axes == grid.axes);
  if (!is_first_in_role && (known || !trace.is_outermost())) {
    trace.fail(ErrorCode::misplaced_operation,
               "a kernel has one tiles() loop, outside all others, because blocks do not wait for each "
               "other; with roles, each may have the same one",
               "use range() for an inner loop, or a second kernel");
  }
  known = std::move(grid);
  trace.open_scope({Op::tiles});
}

Value tile_index(int axis) {
  Trace& trace = Trace::current();
  const ir::ValueId index = trace.builder().index(Op::tile_index, axis);
  if (const std::optional<ir::TileGrid>& grid = trace.function().launch.grid)
    trace.set_walked_axis(index, grid->axes[axis]);
  return trace.wrap(index);
}

}  // namespace detail
}  // namespace smalt
