#pragma once

// Arithmetic on shapes and strides, for host code and for views. Each throws an `Error` for a size below 1 or
// a result past 64 bits.

#include <smalt/error.h>
#include <smalt/shape.h>

namespace smalt {

/// The last axes cut into whole tiles: (..., m, n) by (p, q) gives (..., m / p, n / q, p, q).
Shape tile_shape(const Shape& shape, const Shape& tiling, SourceLocation where = SourceLocation::current());

/// The strides that go with `tile_shape` once the buffer is stored tile by tile, with its axes in the same
/// order of stride: those of the axes left whole, those between tiles, then those within a tile.
Shape tile_strides(const Shape& strides, const Shape& tiling,
                   SourceLocation where = SourceLocation::current());

/// (b..., m, n) as (m, prod(b) n).
Shape collapse_batch_dims(const Shape& shape, SourceLocation where = SourceLocation::current());

/// (m, prod(b) n) as (b..., m, n).
Shape expand_batch_dims(const Shape& shape, const Shape& batch_shape,
                        SourceLocation where = SourceLocation::current());

}  // namespace smalt
