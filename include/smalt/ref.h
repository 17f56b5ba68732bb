#pragma once

// References to memory, their views, and loads and stores. docs/language.md is the reference.

#include <smalt/value.h>

#include <optional>
#include <vector>

namespace smalt {

struct TileSequence;

/// A view of a tensor argument or of shared memory. Views compose freely and move no data. Axes may be
/// negative.
///
/// A view's extents are known at compile time or only when the kernel runs; loads and stores need the former,
/// which `tile`, `slice` and indexing give.
class Ref {
 public:
  Ref(const Ref&) = default;
  /// A traced loop runs its C++ body once, so it could not carry a reassigned reference.
  Ref& operator=(const Ref&) = delete;
  ~Ref() = default;

  DType dtype() const;
  int rank() const;
  /// With -1 for an extent that is not known at compile time.
  Shape shape() const;
  Value extent(int axis, SourceLocation where = SourceLocation::current()) const;
  /// The extent as a compile-time number. The kernel is then compiled anew for each value that it has.
  int64_t fixed_extent(int axis, SourceLocation where = SourceLocation::current()) const;

  /// The tile of `shape` at `index`, which counts tiles. It may reach past the view's end.
  Ref tile(const Operands& index, const Shape& shape, SourceLocation where = SourceLocation::current()) const;
  /// The tiles of a matrix in tile row `i`, left to right.
  TileSequence tile_row(Operand i, const Shape& shape) const;
  /// The tiles of a matrix in tile column `j`, top to bottom.
  TileSequence tile_column(Operand j, const Shape& shape) const;
  /// The last axes cut into tiles: (..., m, n) by (p, q) becomes (..., m / p, n / q, p, q).
  Ref tiled(const Shape& tiling, SourceLocation where = SourceLocation::current()) const;

  /// Position `index` along the first axis, which the result lacks.
  Ref operator[](Operand index) const { return at(0, index); }
  Ref at(int axis, Operand index) const;
  /// Every `step`th element from `start`, for `length` elements. Both may be run-time values.
  Ref slice(int axis, Operand start, Operand length, int64_t step = 1) const;
  /// Part `index` of `count` equal parts along `axis`. The last parts may be short, or empty.
  Ref partition(int axis, int64_t count, Operand index) const;

  /// Axis i of the result is axis `order[i]`. With no order, the last two are swapped.
  Ref transposed(std::vector<int> order = {}, SourceLocation where = SourceLocation::current()) const;
  /// In row-major order. One extent may be -1.
  Ref reshaped(Shape shape, SourceLocation where = SourceLocation::current()) const;
  /// (b..., m, n) as (m, prod(b) n), and the reverse.
  Ref collapse_batch(SourceLocation where = SourceLocation::current()) const;
  Ref expand_batch(const Shape& batch, SourceLocation where = SourceLocation::current()) const;

  /// The same bits as another dtype of the same width, such as `tf32` for `f32`.
  Ref as(DType dtype, SourceLocation where = SourceLocation::current()) const;
  /// Accesses through the result carry this hint.
  Ref with_cache(Cache cache, SourceLocation where = SourceLocation::current()) const;
  /// The bytes of a whole shared buffer, read under another swizzle: 0, 32, 64 or 128.
  Ref swizzled(int bytes, SourceLocation where = SourceLocation::current()) const;
  /// The same shared memory in another block of the cluster.
  Ref in_block(Operand cluster_rank) const;

 private:
  friend class lang::Trace;
  Ref(uint64_t trace, int32_t id) : trace_(trace), id_(id) {}

  uint64_t trace_;
  int32_t id_;
};

/// Tiles for a `pipeline` to walk: those of `matrix` along `axis`, at `index` on its other axis.
struct TileSequence {
  Ref matrix;
  int axis;
  Value index;
  Shape shape;
};

/// What lies outside the tensor or the view is padding, and loads as zero. A view with no axes gives a
/// scalar.
Value load(const Ref& ref, SourceLocation where = SourceLocation::current());
/// Loads only where `mask` holds and the position is inside, and gives `other` elsewhere.
Value load(const Ref& ref, Operand mask, Operand other);
/// Broadcasts `value` to the view and rounds it to the view's dtype. Positions outside are skipped.
void store(const Ref& ref, Operand value);
void store(const Ref& ref, Operand value, Operand mask);

/// The elements at `indices`, one `i32` tile for each axis, broadcast together. Positions outside give zero.
Value gather(const Ref& ref, const Operands& indices, Operand mask = true);
void scatter(const Ref& ref, const Operands& indices, Operand value, Operand mask = true);

struct AtomicOptions {
  /// One tile for each axis, as for `scatter`. With none, each element of the view is updated.
  std::vector<Value> indices;
  std::optional<Value> mask;
  /// For `Atomic::compare_exchange`: the value that must be there.
  std::optional<Value> expected;
  Ordering ordering = Ordering::relaxed;
};

/// Updates elements atomically, and returns what they held.
Value atomic(Atomic operation, const Ref& ref, Operand value, const AtomicOptions& options = {});

}  // namespace smalt
