#include <algorithm>

#include "passes/analysis.h"
#include "passes/passes.h"
#include "support/diagnostics.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// A wave of 132 tiles of 128 x 256 is about this many elements square, the shape that loads least.
constexpr int64_t kBandRows = 2048;

/// Walks a plane in bands of rows: down the band, then across it, with every other band right to left so that
/// the columns at the turn are still in the L2 cache.
std::pair<Expr, Expr> snake_order(Expr number, Expr rows, Expr columns, Expr most_rows) {
  const Expr band_rows = minimum(most_rows, rows);
  const Expr band_size = band_rows * columns;
  const Expr band = number / band_size;
  const Expr within = number - band * band_size;
  const Expr first_row = band * band_rows;
  const Expr height = minimum(band_rows, rows - first_row);
  const Expr column = within / height;
  return {first_row + within - column * height,
          number.builder->select(equal(band & 1, 0), column, columns - column - 1)};
}

/// The position of the `number`th of the grid's `counts` units of work.
std::vector<Expr> position_of(Expr number, const std::vector<Expr>& counts, int64_t band_rows) {
  std::vector<Expr> position(counts.size(), number);
  size_t outer_axes = counts.size();
  const auto take_digit = [&](Expr radix) {
    if (outer_axes == 0) return number;
    const Expr digit = number % radix;
    number = number / radix;
    return digit;
  };
  if (counts.size() >= 2 && band_rows > 1) {
    outer_axes -= 2;
    const Expr rows = counts[outer_axes];
    const Expr columns = counts[outer_axes + 1];
    std::tie(position[outer_axes], position[outer_axes + 1]) =
        snake_order(take_digit(rows * columns), rows, columns, number.builder->integer(band_rows));
  }
  while (outer_axes > 0) {
    --outer_axes;
    position[outer_axes] = take_digit(counts[outer_axes]);
  }
  return position;
}

int64_t band_height(const LaunchPlan& plan, const TileGrid& grid, bool has_products) {
  const int row_axis = static_cast<int>(grid.axes.size()) - 2;
  if (row_axis < 0 || !has_products) return 1;  // Nothing is loaded twice.
  return kBandRows /
         (grid.axes[row_axis].tile_size * (grid.cluster_axis == row_axis ? plan.cluster_blocks : 1));
}

bool changes_tensor(const Function& function, const Operation& operation) {
  return operation.op == Op::tma_store || (info(operation.op).kind == OpKind::effect &&
                                           accessed_memory(function, operation).value_or(kShared) != kShared);
}

/// Makes the region change no tensor, and print nothing, unless `has_tile`.
void guard(Function& function, Region& region, ValueId has_tile) {
  Region guarded;
  for (Operation& operation : region) {
    guard(function, operation.body, has_tile);
    Builder builder(function, guarded, operation.where);
    if (operation.op == Op::print || (changes_tensor(function, operation) && is_pointwise(operation.op))) {
      ValueId& mask = operation.operands[operation.op == Op::print ? 0 : 1];
      mask = builder.expr(mask) & builder.expr(has_tile);
    }
    const bool is_guarded = changes_tensor(function, operation) && !is_pointwise(operation.op);
    builder.when(is_guarded ? has_tile : builder.integer(1, boolean),
                 [&] { builder.append(std::move(operation)); });
  }
  region = std::move(guarded);
}

void lower(Builder& builder, const TileGrid& grid, int64_t band_rows, Region& body) {
  Function& function = builder.function();
  const int blocks = function.launch.cluster_blocks;
  std::vector<Expr> counts;
  counts.reserve(grid.axes.size());
  for (const TiledAxis& axis : grid.axes) counts.push_back(builder.tile_count(axis));
  const Expr shared_count = counts[grid.cluster_axis];
  counts[grid.cluster_axis] = (shared_count + (blocks - 1)) / blocks;
  Expr total = builder.integer(1);
  for (Expr count : counts) total = total * count;

  const Expr number = builder.expr(function.add_value({}));
  const Expr first = builder.index(Op::block_index) / blocks;
  builder.loop(number, first, total, builder.index(Op::block_count) / blocks, [&] {
    std::vector<Expr> position = position_of(number, counts, band_rows);
    if (blocks > 1) {
      // A block without a tile still serves the others of its cluster: it runs past the end and stores
      // nothing.
      position[grid.cluster_axis] = position[grid.cluster_axis] * blocks + builder.index(Op::cluster_rank);
      guard(function, body, position[grid.cluster_axis] < shared_count);
    }
    std::unordered_map<ValueId, ValueId> indices;
    for (const Operation& operation : body) {
      if (operation.op == Op::tile_index) indices[operation.result] = position[operation.number()];
    }
    replace_uses(body, indices);
    for (Operation& operation : body) {
      if (operation.op != Op::tile_index) builder.append(std::move(operation));
    }
  });
}

void reject_stores_outside(const Function& function, const Region& region) {
  for (const Operation& operation : region) {
    if (changes_tensor(function, operation)) {
      fail(ErrorCode::misplaced_operation, operation.where,
           "every block would run this store outside tiles()",
           "move it into the tiles() loop, or choose its place by block_index()");
    }
    if (operation.op != Op::tiles) reject_stores_outside(function, operation.body);
  }
}

}  // namespace

void lower_tiles(Function& function) {
  if (!function.launch.grid) return;
  const TileGrid grid = *function.launch.grid;
  if (!contains(function.body, Op::block_index)) reject_stores_outside(function, function.body);
  const int64_t band_rows = band_height(
      function.launch, grid,
      any_within(function.body, [](const Operation& operation) { return is_product(operation.op); }));
  rewrite(function, function.body, Op::tiles,
          [&](Builder& builder, Operation& tiles) { lower(builder, grid, band_rows, tiles.body); });
}

}  // namespace smalt::passes
