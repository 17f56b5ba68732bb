#include <fmt/ranges.h>
#include <smalt/shapes.h>

#include <algorithm>
#include <numeric>

#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

std::string listed(const Shape& numbers) { return fmt::format("({})", fmt::join(numbers, ", ")); }

int64_t times(int64_t left, int64_t right, SourceLocation where) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(left, right, &product)) return product;
  fail(ErrorCode::limit_exceeded, where, fmt::format("{} times {} does not fit 64 bits", left, right),
       "use smaller sizes");
}

void check_positive(const Shape& numbers, std::string_view what, SourceLocation where) {
  const auto bad = std::ranges::find_if(numbers, [](int64_t number) { return number < 1; });
  if (bad == numbers.end()) return;
  fail(ErrorCode::invalid_tile, where,
       fmt::format("the {} {} has {} at axis {}, but each must be 1 or more", what, listed(numbers), *bad,
                   bad - numbers.begin()),
       "make it positive");
}

/// Returns how many elements the sizes make.
int64_t check_sizes(const Shape& sizes, std::string_view what, SourceLocation where) {
  check_positive(sizes, what, where);
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1},
                         [&](int64_t left, int64_t right) { return times(left, right, where); });
}

/// Returns the first tiled axis.
size_t check_tiling(const Shape& numbers, std::string_view what, const Shape& tiling, SourceLocation where) {
  if (tiling.size() > numbers.size()) {
    fail(ErrorCode::shape_mismatch, where,
         fmt::format("the tiling {} has {} axes, more than the {} of the {} {}", listed(tiling),
                     tiling.size(), numbers.size(), what, listed(numbers)),
         fmt::format("tile at most the last {} axes", numbers.size()));
  }
  check_sizes(tiling, "tiling", where);
  return numbers.size() - tiling.size();
}

/// The divisors of `extent` nearest to `size`, among those that a tile could have.
Shape nearby_divisors(int64_t extent, int64_t size) {
  constexpr int64_t kReach = 4096;
  Shape below;
  Shape above;
  for (int64_t distance = 1; distance <= kReach; ++distance) {
    if (distance < size && below.size() < 2 && extent % (size - distance) == 0)
      below.insert(below.begin(), size - distance);
    if (distance <= extent - size && above.size() < 2 && extent % (size + distance) == 0)
      above.push_back(size + distance);
  }
  below.insert(below.end(), above.begin(), above.end());
  return below.empty() ? Shape{extent} : below;
}

/// "48 or 52": the positive multiples on each side of `number`.
std::string nearest_multiples(int64_t number, int64_t factor) {
  const int64_t below = number / factor * factor;
  const auto above = static_cast<uint64_t>(below) + static_cast<uint64_t>(factor);
  return below == 0 ? std::to_string(above) : fmt::format("{} or {}", below, above);
}

}  // namespace

Shape tile_shape(const Shape& shape, const Shape& tiling, SourceLocation where) {
  const size_t first = check_tiling(shape, "shape", tiling, where);
  check_sizes(shape, "shape", where);
  Shape tiled = shape;
  for (size_t axis = first; axis < shape.size(); ++axis) {
    const int64_t size = tiling[axis - first];
    if (shape[axis] % size != 0) {
      fail(ErrorCode::not_divisible, where,
           fmt::format("{} cannot be cut into whole tiles of {}: along axis {}, {} is not a multiple of {}",
                       listed(shape), listed(tiling), axis, shape[axis], size),
           fmt::format("pad that axis to {}; or use a tile size that divides {}, such as {}; or use tiles() "
                       "and .tile(), which mask the last tile",
                       static_cast<uint64_t>(ceil_div(shape[axis], size)) * size, shape[axis],
                       fmt::join(nearby_divisors(shape[axis], size), ", ")));
    }
    tiled[axis] /= size;
    tiled.push_back(size);
  }
  return tiled;
}

Shape tile_strides(const Shape& strides, const Shape& tiling, SourceLocation where) {
  const size_t first = check_tiling(strides, "strides", tiling, where);
  check_positive(strides, "strides", where);
  if (tiling.empty()) return strides;
  std::vector<size_t> order(tiling.size());  // The tiled axes, from the smallest stride.
  std::iota(order.begin(), order.end(), first);
  std::ranges::sort(order, {},
                    [&](size_t axis) { return std::tuple(strides[axis], tiling[axis - first], ~axis); });

  const auto nearest_whole = std::min_element(strides.begin(), strides.begin() + first);
  if (first > 0 && *nearest_whole < strides[order.back()]) {
    fail(ErrorCode::invalid_layout, where,
         fmt::format("in the strides {}, the tiled axes must have the smallest, but tiled axis {} has {} and "
                     "axis {} has {}",
                     listed(strides), order.back(), strides[order.back()], nearest_whole - strides.begin(),
                     *nearest_whole),
         "transpose so that the axes with the smallest strides come last, or tile more axes");
  }

  Shape tiled = strides;
  tiled.resize(strides.size() + tiling.size());
  int64_t within = strides[order.front()];
  for (size_t axis : order) {
    tiled[axis + tiling.size()] = within;
    within = times(within, tiling[axis - first], where);
  }
  int64_t between = within;
  for (size_t rank = 0; rank < order.size(); ++rank) {
    const size_t axis = order[rank];
    tiled[axis] = between;
    const int64_t unit = times(strides[axis], tiling[axis - first], where);
    if (rank + 1 == order.size()) break;
    if (const size_t next = order[rank + 1]; strides[next] % unit != 0) {
      fail(ErrorCode::not_divisible, where,
           fmt::format("the strides {} cannot be tiled by {}: the stride {} of axis {} must be a multiple of "
                       "{}, which is axis {}'s stride {} times its tile size {}",
                       listed(strides), listed(tiling), strides[next], next, unit, axis, strides[axis],
                       tiling[axis - first]),
           fmt::format("pad axis {} so that the stride is {}", axis,
                       static_cast<uint64_t>(ceil_div(strides[next], unit)) * unit));
    }
    between = times(between, strides[order[rank + 1]] / unit, where);
  }
  // One row of tiles along the outermost tiled axis must fit before the next position of a whole axis.
  if (first > 0 && between > *nearest_whole) {
    fail(ErrorCode::invalid_layout, where,
         fmt::format(
             "tiled by {}, the strides {} would overlap: the tiles span {} elements, but axis {} steps by {}",
             listed(tiling), listed(strides), between, nearest_whole - strides.begin(), *nearest_whole),
         fmt::format("give that axis a stride of {} or more, or leave it out if its extent is 1", between));
  }
  return tiled;
}

Shape collapse_batch_dims(const Shape& shape, SourceLocation where) {
  if (shape.size() < 2)
    fail(ErrorCode::shape_mismatch, where,
         fmt::format("{} has no rows and columns to collapse a batch into", listed(shape)),
         "give it at least 2 axes");
  const int64_t rows = shape[shape.size() - 2];
  const int64_t count = check_sizes(shape, "shape", where);
  return {rows, count / rows};
}

Shape expand_batch_dims(const Shape& shape, const Shape& batch_shape, SourceLocation where) {
  if (shape.size() != 2) {
    fail(
        ErrorCode::shape_mismatch, where,
        fmt::format("a batch expands from rows and columns, but {} has {} axes", listed(shape), shape.size()),
        "give it 2 axes");
  }
  check_sizes(shape, "shape", where);
  const int64_t count = check_sizes(batch_shape, "batch", where);
  if (shape[1] % count != 0) {
    fail(ErrorCode::not_divisible, where,
         fmt::format("the {} columns of {} cannot be shared equally by a batch of {}, which has {} items",
                     shape[1], listed(shape), listed(batch_shape), count),
         fmt::format("{} columns would divide", nearest_multiples(shape[1], count)));
  }
  Shape expanded = batch_shape;
  expanded.insert(expanded.end(), {shape[0], shape[1] / count});
  return expanded;
}

}  // namespace smalt
