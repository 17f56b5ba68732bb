#pragma once

// The tile level: traced control flow, pipelines and matrix products. docs/language.md is the reference.

#include <smalt/ref.h>
#include <smalt/target.h>

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <utility>

namespace smalt {

/// A sum of matrix products that stays in the tensor cores' registers.
class Accumulator {
 public:
  /// Starts at zero. `dtype` is `f32`, `f16` or `i32`.
  explicit Accumulator(const Shape& shape, DType dtype = f32,
                       SourceLocation where = SourceLocation::current());
  Accumulator(const Accumulator&) = delete;
  Accumulator& operator=(const Accumulator&) = delete;
  ~Accumulator() = default;

  /// The sum so far.
  Value value(SourceLocation where = SourceLocation::current()) const;
  /// Replaces the sum, as when rescaling it.
  void set(Operand value);

 private:
  friend class lang::Trace;

  uint64_t trace_;
  int32_t cell_;
};

/// One side of a matrix product: a tile in shared memory, or one in registers.
class Factor {
 public:
  Factor(const Ref& ref) : content_(&ref) {}
  Factor(const Value& value) : content_(&value) {}

  const std::variant<const Ref*, const Value*>& content() const { return content_; }

 private:
  std::variant<const Ref*, const Value*> content_;
};

/// accumulator += a b, by the best instruction that the target has. It may still be running on return; the
/// compiler waits where the sum is next needed.
void mma(Accumulator& accumulator, Factor a, Factor b, SourceLocation where = SourceLocation::current());

/// Makes the two compute warpgroups issue `products` in turn, so that one does its other work while the
/// tensor cores serve the other. With one warpgroup it just calls `products`.
void take_turns(const std::function<void()>& products, SourceLocation where = SourceLocation::current());

/// Runs a branch if the scalar `condition` holds. Each is traced once, and may assign to outer values.
void when(Operand condition, const std::function<void()>& then, const std::function<void()>& otherwise = {});
/// Repeats `body` for as long as `condition` gives true.
void while_loop(const std::function<Value()>& condition, const std::function<void()>& body,
                SourceLocation where = SourceLocation::current());

/// The target that the kernel is being compiled for.
Target current_target();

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
void open_range(Operand begin, Operand end, Operand step);
void open_tiles(const Ref& tensor, std::span<const int64_t> shape, TilesOptions options,
                SourceLocation where);
/// Returns the step's tiles, in shared memory.
std::vector<Ref> open_pipeline(std::span<const TileSequence> sequences, PipelineOptions options,
                               SourceLocation where);
// Each describes the innermost scope.
int current_scope();
Value loop_index();
Value tile_index(int axis);
void close_scope(int scope);
// For a front end that assigns to a variable only at the end of a scope, and sees earlier assignments late.
bool is_made_from(const Value& tile, const Value& variable);
Value mark_update(const Value& variable, const Value& tile);

/// {make(0), make(1), ...}, in that order, for elements that cannot be assigned.
template <size_t N, typename Make>
auto make_array(Make make) {
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return std::array{make(I)...};
  }(std::make_index_sequence<N>());
}
}  // namespace detail

/// Stages of shared memory that a loader warpgroup fills ahead of the code that uses them. `pipeline` is a
/// loop around one; use a ring directly when tiles are not needed in step.
class Ring {
 public:
  explicit Ring(PipelineOptions options = {}, SourceLocation where = SourceLocation::current());

  /// The tiles in the next stage. They last until their last use in this scope; then the stage is refilled.
  std::vector<Ref> fetch(std::span<const Ref> tiles, SourceLocation where = SourceLocation::current()) const;
  Ref fetch(const Ref& tile, SourceLocation where = SourceLocation::current()) const {
    return fetch({&tile, 1}, where).front();
  }

 private:
  uint64_t trace_;
  int index_;
};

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

/// begin, begin + step, ... while below `end`, in order. A run-time step below 1 counts as 1.
Loop<Value> range(Operand begin, Operand end, Operand step = 1);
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

/// The same for a rank that the C++ compiler does not know.
Loop<std::vector<Value>> tiles(const Ref& tensor, const Shape& shape, TilesOptions options = {},
                               SourceLocation where = SourceLocation::current());

/// Walks the sequences in step, yielding each step's tiles in shared memory while later ones are on their
/// way.
template <size_t N>
Loop<std::array<Ref, N>> pipeline(const TileSequence (&sequences)[N], PipelineOptions options = {},
                                  SourceLocation where = SourceLocation::current()) {
  return Loop<std::array<Ref, N>>([=, walked = std::to_array(sequences)] {
    const std::vector<Ref> staged = detail::open_pipeline(walked, options, where);
    return detail::make_array<N>([&](size_t index) { return staged[index]; });
  });
}

}  // namespace smalt
