#pragma once

#include <smalt/shape.h>

#include <optional>
#include <string>
#include <vector>

namespace smalt::layout {

/// One digit of a register or thread number. A digit of value v moves v * `stride` along `axis` of the tile.
struct Digit {
  static constexpr int kReplicated =
      -1;  ///< As an axis: threads that differ in this digit hold the same data.

  int extent = 1;
  int axis = kReplicated;
  int stride = 0;

  bool operator==(const Digit&) const = default;
};

/// A mixed-radix number, least significant digit first.
using Digits = std::vector<Digit>;

/// How many numbers the digits can write.
int count_of(const Digits& digits);

/// The position that `number` stands for in a tile of this rank.
Shape position_of(const Digits& digits, int number, size_t rank);

/// Which thread holds which element of a tile, and in which register: the element's position is
/// position_of(threads, thread) + position_of(registers, register).
///
/// The 64 x 16 wgmma accumulator, with (extent, axis, stride) for a digit, is
///
///   registers  (2, 1, 1) (2, 0, 8) (2, 1, 8)    a pair of columns, the row 8 below, the next 8 columns
///   threads    (4, 1, 2) (8, 0, 1) (4, 0, 16)   four lanes across, eight down, four warps
///
/// Extents need not be powers of two, so 208 columns or three warpgroups are nothing special. Digits may
/// reach past the shape; such positions hold nothing and are masked in memory.
class Layout {
 public:
  Layout(Shape shape, Digits registers, Digits threads);

  const Shape& shape() const { return shape_; }
  const Digits& registers() const { return registers_; }
  const Digits& threads() const { return threads_; }
  int register_count() const { return count_of(registers_); }
  Shape register_position(int index) const { return position_of(registers_, index, shape_.size()); }

  /// The register that holds `offset` from the thread's own position.
  int register_at(const Shape& offset) const;

  /// Whether some position lies past the end of `axis`.
  bool overhangs(int axis) const;

  /// The layout of a tile of `shape` whose axis `kept[i]` is this tile's axis i, where that is not negative.
  /// Such a tile spreads to this one with no data passing between threads.
  Layout projected(const Shape& shape, const std::vector<int>& kept) const;

  /// The layout of the leading corner of `shape`, which must hold every thread's first register.
  Layout cropped(const Shape& shape) const;

  /// How many consecutive registers, at most the power of two `limit`, always lie side by side along `axis`.
  int vector_width(int axis, int limit) const;

  bool operator==(const Layout&) const = default;

 private:
  Shape shape_;
  Digits registers_;
  Digits threads_;
};

std::string to_string(const Layout& layout);

}  // namespace smalt::layout
