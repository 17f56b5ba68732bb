#pragma once

// The tile level: references to memory, traced loops and matrix products. docs/language.md is the reference.

#include <smalt/value.h>

#include <array>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <span>
#include <utility>

namespace smalt {

class TileSequence;

/// A tensor argument, a tile of one, or a tile that a pipeline has brought into shared memory.
class Ref {
 public:
  Ref(const Ref&) = default;
  /// A traced loop runs its C++ body once, so it could not carry a reassigned reference.
  Ref& operator=(const Ref&) = delete;
  ~Ref() = default;

  DType dtype() const;
  int rank() const;
  /// A tensor's extent, as an `i32` that is known when the kernel runs.
  Value extent(int axis, SourceLocation where = SourceLocation::current()) const;

  /// The tile of `shape` at `index`, which counts tiles. It may reach past the tensor's end.
  Ref tile(std::initializer_list<Operand> index, const Shape& shape,
           SourceLocation where = SourceLocation::current()) const;
  /// The tiles of a matrix in tile row `i`, left to right.
  TileSequence tile_row(Operand i, const Shape& shape) const;
  /// The tiles of a matrix in tile column `j`, top to bottom.
  TileSequence tile_column(Operand j, const Shape& shape) const;

 private:
  friend class lang::Trace;
  Ref(uint64_t trace, int32_t id) : trace_(trace), id_(id) {}

  uint64_t trace_;
  int32_t id_;
};

/// Tiles for a `pipeline` to walk.
class TileSequence {
 public:
  TileSequence(const Ref& first, int axis) : first_(first), axis_(axis) {}

  const Ref& first() const { return first_; }
  int axis() const { return axis_; }

 private:
  Ref first_;
  int axis_;
};

/// Elements outside the tensor load as zero.
Value load(const Ref& tile, SourceLocation where = SourceLocation::current());
/// Broadcasts `value` to the tile and rounds it to the tile's dtype. Elements outside the tensor are skipped.
void store(const Ref& tile, Operand value);

/// A sum of matrix products that stays in the tensor cores' registers. It starts at zero.
class Accumulator {
 public:
  explicit Accumulator(const Shape& shape, DType dtype = f32,
                       SourceLocation where = SourceLocation::current());
  Accumulator(const Accumulator&) = delete;
  Accumulator& operator=(const Accumulator&) = delete;
  ~Accumulator() = default;

  /// The sum so far.
  Value value(SourceLocation where = SourceLocation::current()) const;

 private:
  friend void mma(Accumulator& accumulator, const Ref& a, const Ref& b, SourceLocation where);

  uint64_t trace_;
  int32_t cell_;
};

/// accumulator += a b, for tiles that a pipeline yields.
void mma(Accumulator& accumulator, const Ref& a, const Ref& b,
         SourceLocation where = SourceLocation::current());

struct TilesOptions {
  /// The most blocks in a cluster, 1 or 2. Blocks pair up only when that lets them share a pipeline's loads.
  int cluster_blocks = 2;
};

struct PipelineOptions {
  /// Steps that shared memory holds at once. With 0, as many as fit.
  int stages = 0;
};

namespace detail {
// Each opens a scope of the trace.
void open_range(Operand begin, Operand end, int step);
void open_tiles(const Ref& tensor, std::span<const int64_t> shape, TilesOptions options,
                SourceLocation where);
void open_pipeline(std::span<const TileSequence> sequences, PipelineOptions options, SourceLocation where);
// Each describes the innermost scope.
int current_scope();
Value loop_index();
Value tile_index(int axis);
Ref fetch(const TileSequence& sequence);
void close_scope(int scope);

/// {make(0), make(1), ...}, in that order, for elements that cannot be assigned.
template <size_t N, typename Make>
auto make_array(Make make) {
  return [&]<size_t... I>(std::index_sequence<I...>) { return std::array{make(I)...}; }
  (std::make_index_sequence<N>());
}
}  // namespace detail

/// A loop of the kernel, for a range-based `for`. Its C++ body runs once, to be traced.
template <typename Item>
class Loop {
 public:
  struct End {};

  class Iterator {
   public:
    explicit Iterator(const std::function<Item()>& open) : item_(open()), scope_(detail::current_scope()) {}

    Item& operator*() { return item_; }
    void operator++() {
      detail::close_scope(scope_);
      is_done_ = true;
    }
    bool operator!=(End /*end*/) const { return !is_done_; }

   private:
    Item item_;
    int scope_;
    bool is_done_ = false;
  };

  explicit Loop(std::function<Item()> open) : open_(std::move(open)) {}

  Iterator begin() const { return Iterator(open_); }
  End end() const { return {}; }

 private:
  std::function<Item()> open_;
};

/// begin, begin + step, ... while below `end`, in order.
Loop<Value> range(Operand begin, Operand end, int step = 1);
Loop<Value> range(Operand end);

/// The index of every tile of `tensor`, shared out among persistent blocks in an order that suits the L2
/// cache.
template <size_t N>
Loop<std::array<Value, N>> tiles(const Ref& tensor, const int64_t (&shape)[N], TilesOptions options = {},
                                 SourceLocation where = SourceLocation::current()) {
  return Loop<std::array<Value, N>>([=, tile = std::to_array(shape)] {
    detail::open_tiles(tensor, tile, options, where);
    return detail::make_array<N>(detail::tile_index);
  });
}

/// Walks the sequences in step, yielding each step's tiles in shared memory while later ones are on their
/// way.
template <size_t N>
Loop<std::array<Ref, N>> pipeline(const TileSequence (&sequences)[N], PipelineOptions options = {},
                                  SourceLocation where = SourceLocation::current()) {
  return Loop<std::array<Ref, N>>([=, walked = std::to_array(sequences)] {
    detail::open_pipeline(walked, options, where);
    return detail::make_array<N>([&](size_t index) { return detail::fetch(walked[index]); });
  });
}

}  // namespace smalt
