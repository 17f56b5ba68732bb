#include <smalt/tile.h>

#include "lang/operands.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"
#include "support/tensor_map.h"

namespace smalt {
namespace {

using lang::Reference;
using lang::Trace;

ir::TiledAxis walked_axis(const Trace& trace, const TileSequence& sequence) {
  const Reference first = trace.use(sequence.first());
  if (first.shape.size() != 2 || first.in_shared != ir::kNoValue) {
    trace.fail(ErrorCode::invalid_tile, "a pipeline walks the tiles of matrices",
               "pass it tile_row() or tile_column() of a tensor");
  }
  lang::check_axis(trace, sequence.axis(), 2);
  return {first.argument, sequence.axis(), first.shape[sequence.axis()]};
}

/// Rejects what TMA cannot copy into a swizzled tile.
void check_fetchable(Trace& trace, const Reference& tile) {
  const ArgumentType& type = trace.function().signature[tile.argument];
  const int per_unit = kTmaAlignment / byte_size(type.dtype);
  if (type.contiguous_axis == ArgumentType::kNoContiguousAxis || type.alignment < kTmaAlignment) {
    trace.fail(
        ErrorCode::misaligned_tensor,
        fmt::format("a pipeline cannot load {}: one axis must be contiguous, and the address and the other "
                    "stride must be multiples of {} bytes",
                    trace.describe(tile.argument, true), kTmaAlignment),
        fmt::format("copy it into a tensor whose rows start every multiple of {} elements", per_unit));
  }
  const int64_t along = tile.shape[type.contiguous_axis];
  const int64_t across = tile.shape[1 - type.contiguous_axis];
  if (along % per_unit != 0 || across % 8 != 0) {
    Shape fitting = tile.shape;
    fitting[type.contiguous_axis] = round_up(along, per_unit);
    fitting[1 - type.contiguous_axis] = round_up(across, 8);
    trace.fail(
        ErrorCode::invalid_tile,
        fmt::format("a pipelined {} tile needs a multiple of {} along its contiguous axis and of 8 across "
                    "it, but this one is {}",
                    type.dtype, per_unit, shape_text(tile.shape)),
        fmt::format("make it {}", shape_text(fitting)));
  }
}

}  // namespace

Loop<Value> range(Operand begin, Operand end, int step) {
  return Loop<Value>(
      [first = detail::value_of(begin), last = detail::value_of(end), step, where = end.where()] {
        detail::open_range({first, where}, {last, where}, step);
        return detail::loop_index();
      });
}

Loop<Value> range(Operand end) { return range({0, end.where()}, end); }

namespace detail {

int current_scope() { return Trace::current().current_scope(); }
void close_scope(int scope) { Trace::current().close_scope(scope); }
Value loop_index() { return Trace::current().wrap(Trace::current().innermost().result); }

void open_range(Operand begin, Operand end, int step) {
  Trace& trace = Trace::at(end.where());
  constexpr int64_t kMaxStep =
      INT32_MAX - ir::kMaxExtent;  // So that stepping past an extent cannot overflow.
  if (step < 1 || step > kMaxStep) {
    trace.fail(ErrorCode::invalid_argument,
               fmt::format("a range's step is {}, but must be 1 to {}", step, kMaxStep));
  }
  trace.open_scope({ir::Op::loop,
                    {lang::index_of(trace, begin, "a range's start"),
                     lang::index_of(trace, end, "a range's end"), trace.builder().integer(step)},
                    trace.function().add_value({})});
}

void open_tiles(const Ref& tensor, std::span<const int64_t> shape, TilesOptions options,
                SourceLocation where) {
  Trace& trace = Trace::at(where);
  const Shape tile(shape.begin(), shape.end());
  lang::check_tile_shape(trace, tile);
  const int argument = lang::use_tensor(trace, tensor, tile.size()).argument;
  std::optional<ir::TileGrid>& grid = trace.function().launch.grid;
  if (grid || !trace.is_outermost()) {
    trace.fail(ErrorCode::misplaced_operation,
               "a kernel has one tiles() loop, outside all others, because blocks do not wait for each other",
               "use range() for an inner loop, or a second kernel");
  }
  if (options.cluster_blocks < 1 || options.cluster_blocks > 2) {
    trace.fail(ErrorCode::invalid_argument,
               fmt::format("cluster_blocks is {}, but must be 1 or 2", options.cluster_blocks));
  }
  grid = {argument, tile, options.cluster_blocks, 0, trace.where()};
  trace.open_scope({ir::Op::tiles});
}

Value tile_index(int axis) {
  Trace& trace = Trace::current();
  const ir::TileGrid& grid = trace.function().launch.grid.value();
  const ir::ValueId index = trace.builder().index(ir::Op::tile_index, axis);
  trace.set_walked_axis(index, {grid.argument, axis, grid.tile[axis]});
  return trace.wrap(index);
}

void open_pipeline(std::span<const TileSequence> sequences, PipelineOptions options, SourceLocation where) {
  Trace& trace = Trace::at(where);
  if (options.stages < 0) {
    trace.fail(ErrorCode::invalid_argument,
               fmt::format("stages is {}, but must be 1 or more, or 0 for as many as fit", options.stages));
  }
  const ir::TiledAxis walked = walked_axis(trace, sequences.front());
  const ir::ValueId step = trace.function().add_value({});
  trace.set_walked_axis(step, walked);
  trace.open_scope({ir::Op::pipeline, {trace.builder().tile_count(walked)}, step, options.stages});
}

Ref fetch(const TileSequence& sequence) {
  Trace& trace = Trace::current();
  const ir::TiledAxis walked = walked_axis(trace, sequence);
  const ir::ValueId step = trace.innermost().result;
  Reference tile = trace.use(sequence.first());
  check_fetchable(trace, tile);
  trace.require_same_extent(step, walked);

  ir::Function& function = trace.function();
  const ArgumentType type = function.signature[tile.argument];
  ir::Builder builder = trace.builder();
  tile.origin[walked.axis] =
      builder.scalar(tile.origin[walked.axis]) + builder.scalar(step) * walked.tile_size;
  tile.in_shared =
      builder.value(ir::Op::fetch, {type.dtype, tile.shape, ir::Storage::shared}, tile.origin, tile.argument);
  function[tile.in_shared].shared = std::make_shared<layout::SharedLayout>(
      layout::SharedLayout::swizzled(tile.shape, type.contiguous_axis, byte_size(type.dtype)));

  ir::TensorUse& use = function.launch.uses[tile.argument];
  use.pipelined_axis = walked.axis;
  if (!use.is_stored) use.where = trace.where();
  return trace.wrap(std::move(tile));
}

}  // namespace detail
}  // namespace smalt
