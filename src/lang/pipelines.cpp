#include <smalt/tile.h>

#include "lang/operands.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt {

using ir::Op;
using lang::Reference;
using lang::Trace;

Ring::Ring(PipelineOptions options, SourceLocation where) {
  Trace& trace = Trace::at(where);
  if (options.stages < 0) {
    trace.fail(ErrorCode::invalid_argument,
               fmt::format("stages is {}, but must be 1 or more, or 0 for as many as fit", options.stages));
  }
  trace_ = trace.serial();
  index_ = static_cast<int>(trace.function().rings.size());
  trace.function().rings.push_back({options.stages, trace.where()});
}

std::vector<Ref> Ring::fetch(std::span<const Ref> tiles, SourceLocation where) const {
  constexpr size_t kMostTiles = 16;
  Trace& trace = Trace::at(where);
  trace.check_usable(trace_, ir::kNoValue, "Ring");
  if (trace.is_inside(Op::role) || trace.is_inside(Op::one_thread)) {
    trace.fail(ErrorCode::misplaced_operation,
               "a pipeline makes roles of its own, so it cannot be inside one",
               "fill the buffers with tma_load() or cp_async(), or drop specialize()");
  }
  if (tiles.empty() || tiles.size() > kMostTiles) {
    trace.fail(ErrorCode::limit_exceeded,
               fmt::format("a stage holds 1 to {} tiles, not {}", kMostTiles, tiles.size()));
  }
  ir::Function& function = trace.function();
  ir::Builder builder = trace.builder();
  std::vector<Reference> sources;
  std::vector<ir::ValueId> views;
  for (const Ref& tile : tiles) {
    const Reference& source = sources.emplace_back(trace.use(tile));
    views.push_back(plain_view(trace, source, "a pipeline", false).pack(builder));
    lang::check_tile_shape(trace, source.shape);
    ir::TensorUse& use = function.launch.uses[source.form.argument];
    use.is_fetched = true;
    if (!use.is_stored) use.where = trace.where();
  }

  const ir::ValueId stage = builder.value(Op::acquire, {}, views, ir::Fetch{index_});
  std::vector<Ref> staged;
  for (const Reference& source : sources) {
    const ir::ValueId address = builder.value(Op::stage_address, {}, {stage}, std::ssize(staged));
    Reference tile = Reference::of_view(
        ir::View::of_shared(builder, address, source.dtype, stage_layout(function, source)));
    tile.fetched_from = std::make_shared<Reference>(source);
    staged.push_back(trace.wrap(std::move(tile)));
  }
  return staged;
}

std::vector<Ref> detail::open_pipeline(std::span<const TileSequence> sequences, PipelineOptions options,
                                       SourceLocation where) {
  const Ring ring(options, where);
  Trace& trace = Trace::at(where);
  const Trace::PinnedLocation pinned(trace);
  for (const TileSequence& sequence : sequences) {
    if (sequence.matrix.rank() != 2 || sequence.shape.size() != 2) {
      trace.fail(
          ErrorCode::shape_mismatch,
          fmt::format(
              "a pipeline walks a matrix in tiles of 2 axes, but this view of {} has {} and its tile {}",
              trace.use(sequence.matrix).describe(trace), sequence.matrix.rank(), sequence.shape.size()),
          "index the leading axes first, as in t[b].tile_row(...)");
    }
    lang::check_tile_shape(trace, sequence.shape);
    lang::in_range(trace, sequence.axis, 0, 1, "a sequence's axis");
  }

  // The longest sequence sets the pace; the others give zeros past their ends.
  ir::Builder builder = trace.builder();
  const ir::ValueId step = trace.function().add_value({});
  std::optional<ir::Expr> steps;
  bool has_whole_axis = false;
  for (const TileSequence& sequence : sequences) {
    const Reference matrix = trace.use(sequence.matrix);
    const int axis = sequence.axis;
    const std::optional<ir::TiledAxis> walked = matrix.tiled_axis(axis, sequence.shape[axis]);
    if (walked && std::exchange(has_whole_axis, true)) continue;  // Each launch checks that these agree.
    if (walked) trace.set_walked_axis(step, *walked);
    const ir::Expr count = matrix.tile_count(builder, axis, sequence.shape[axis]);
    steps = steps ? maximum(*steps, count) : count;
  }

  // What does not change from step to step is worked out before the loop.
  std::vector<Ref> strips;
  for (const TileSequence& sequence : sequences) {
    const int across = 1 - sequence.axis;
    strips.push_back(
        lang::step_along(sequence.matrix, across, sequence.index, sequence.shape[across], false));
  }
  const ir::ValueId step_count = steps.value_or(builder.integer(0));
  trace.open_scope({Op::loop, {builder.integer(0), step_count, builder.integer(1)}, step});
  const Value index = trace.wrap(step);
  std::vector<Ref> tiles;
  for (const auto& [matrix, axis, position, shape] : sequences) {
    const int64_t extent = matrix.shape()[axis];
    const bool is_longest =
        extent > 0 && trace.function()[step_count].constant == ceil_div(extent, shape[axis]);
    tiles.push_back(lang::step_along(strips[tiles.size()], axis, index, shape[axis], !is_longest));
  }
  return ring.fetch(tiles, where);
}

}  // namespace smalt
