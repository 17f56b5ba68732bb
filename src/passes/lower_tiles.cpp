#include <algorithm>
#include <bit>

#include "ir/builder.h"
#include "passes/passes.h"
#include "support/diagnostics.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// A wave of 132 tiles of 128 x 256 is about this many elements square, the shape that loads least.
constexpr int64_t kBandRows = 2048;

/// Walks a plane in bands of rows: down the band, then across it, with every other band right to left so that
/// the columns at the turn are still in the L2 cache.
std::pair<Scalar, Scalar> snake_order(Scalar number, Scalar rows, Scalar columns, Scalar most_rows) {
  const Scalar band_rows = minimum(most_rows, rows);
  const Scalar band_size = band_rows * columns;
  const Scalar band = number / band_size;
  const Scalar within = number - band * band_size;
  const Scalar first_row = band * band_rows;
  const Scalar height = minimum(band_rows, rows - first_row);
  const Scalar column = within / height;
  return {first_row + within - column * height,
          number.builder->select(equal(band & 1, 0), column, columns - column - 1)};
}

/// The position of the `number`th of the grid's `counts` units of work.
std::vector<Scalar> position_of(Scalar number, const std::vector<Scalar>& counts, int64_t band_rows) {
  std::vector<Scalar> position(counts.size(), number);
  size_t outer_axes = counts.size();
  const auto take_digit = [&](Scalar radix) {
    if (outer_axes == 0) return number;
    const Scalar digit = number % radix;
    number = number / radix;
    return digit;
  };
  if (counts.size() >= 2 && band_rows > 1) {
    outer_axes -= 2;
    const Scalar rows = counts[outer_axes];
    const Scalar columns = counts[outer_axes + 1];
    std::tie(position[outer_axes], position[outer_axes + 1]) =
        snake_order(take_digit(rows * columns), rows, columns, number.builder->integer(band_rows));
  }
  while (outer_axes > 0) {
    --outer_axes;
    position[outer_axes] = take_digit(counts[outer_axes]);
  }
  return position;
}

int64_t band_height(const TileGrid& grid, const Region& body) {
  const int row_axis = static_cast<int>(grid.tile.size()) - 2;
  if (row_axis < 0 || !contains(body, Op::pipeline)) return 1;  // Nothing is loaded twice.
  return kBandRows / (grid.tile[row_axis] * (grid.cluster_axis == row_axis ? grid.cluster_blocks : 1));
}

void lower(Builder& builder, const TileGrid& grid, Region& body) {
  Function& function = builder.function();
  const int cluster_shift = std::countr_zero(static_cast<unsigned>(grid.cluster_blocks));
  std::vector<Scalar> counts;
  counts.reserve(grid.tile.size());
  for (int axis = 0; axis < std::ssize(grid.tile); ++axis) {
    counts.push_back(builder.tile_count({grid.argument, axis, grid.tile[axis]}));
  }
  const Scalar paired_count = counts[grid.cluster_axis];
  counts[grid.cluster_axis] = (paired_count + (grid.cluster_blocks - 1)) >> cluster_shift;
  Scalar total = builder.integer(1);
  for (Scalar count : counts) total = total * count;

  const Scalar number = builder.scalar(function.add_value({}));
  const Scalar first = builder.index(Op::block_index) >> cluster_shift;
  builder.loop(number, first, total, builder.index(Op::block_count) >> cluster_shift, [&] {
    std::vector<Scalar> position = position_of(number, counts, band_height(grid, body));
    if (grid.cluster_blocks > 1) {
      // A block without a tile still serves its partner: it runs past the end and stores nothing.
      const Scalar own = position[grid.cluster_axis] * grid.cluster_blocks + builder.index(Op::cluster_rank);
      const Scalar has_tile = own < paired_count;
      position[grid.cluster_axis] = own;
      rewrite(function, body, Op::store, [&](Builder& inner, Operation& store) {
        inner.when(has_tile, [&] { inner.append(std::move(store)); });
      });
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

void reject_stores_outside(const Region& region) {
  for (const Operation& operation : region) {
    if (operation.op == Op::store) {
      fail(ErrorCode::misplaced_operation, operation.where,
           "every block would run this store outside tiles()", "move it into the tiles() loop");
    }
    if (operation.op != Op::tiles) reject_stores_outside(operation.body);
  }
}

}  // namespace

void lower_tiles(Function& function) {
  if (!function.launch.grid) return;
  const TileGrid grid = *function.launch.grid;
  reject_stores_outside(function.body);
  rewrite(function, function.body, Op::tiles,
          [&](Builder& builder, Operation& tiles) { lower(builder, grid, tiles.body); });
}

}  // namespace smalt::passes
