#pragma once

// How tiles lie in registers and in shared memory. docs/layouts.md explains them.

#include <smalt/shape.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace smalt {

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

/// Which thread holds which element of a tile, and in which register: an element's position is the sum of the
/// positions that its thread's number and its register's number stand for.
///
/// The 64 x 16 wgmma accumulator, with (extent, axis, stride) for a digit, is
///
///   registers  (2, 1, 1) (2, 0, 8) (2, 1, 8)    a pair of columns, the row 8 below, the next 8 columns
///   threads    (4, 1, 2) (8, 0, 1) (4, 0, 16)   four lanes across, eight down, four warps
///
/// Extents need not be powers of two, so 208 columns or three warpgroups are nothing special. Digits may
/// reach past the shape; such positions hold nothing.
class Layout {
 public:
  /// Throws an `Error` unless the digits on each axis count through it without gap or repeat, and the
  /// threads' digits make whole warps.
  Layout(Shape shape, Digits registers, Digits threads);

  /// For coalesced access: vectors of at most `vector` elements along `contiguous_axis`, with neighbouring
  /// threads side by side.
  static Layout blocked(const Shape& shape, int contiguous_axis, int vector, int warps);
  /// The accumulator of wgmma and `mma_sync`: rows are dealt to `warps_down` warps 16 at a time, and the
  /// columns are cut in `warps_across` parts.
  static Layout accumulator(const Shape& shape, int warps_down, int warps_across = 1);
  /// The operands that go with it, for elements of `bits` bits.
  static Layout mma_left(const Shape& shape, int bits, int warps_down, int warps_across = 1);
  static Layout mma_right(const Shape& shape, int bits, int warps_down, int warps_across = 1);

  const Shape& shape() const { return shape_; }
  const Digits& registers() const { return registers_; }
  const Digits& threads() const { return threads_; }
  int register_count() const;
  int thread_count() const;
  Shape register_position(int index) const;
  Shape thread_position(int thread) const;

  /// The register that holds `position`, in whichever thread does.
  int register_at(const Shape& position) const;
  /// The first thread that holds `position`.
  int thread_at(const Shape& position) const;

  /// Whether some position lies past the end of `axis`.
  bool overhangs(int axis) const;
  /// How many consecutive registers, at most the power of two `limit`, always lie side by side along `axis`.
  int vector_width(int axis, int limit) const;

  bool operator==(const Layout&) const = default;

 private:
  Shape shape_;
  Digits registers_;
  Digits threads_;
};

std::string to_string(const Layout& layout);

/// Where the elements of a buffer lie in shared memory.
///
/// The last two axes are a matrix, and any others count whole matrices. A line is a run of elements along
/// `contiguous_axis`. The matrix is cut across that axis into panels, `panel_bytes` wide, stored one after
/// another; a panel holds its piece of every line. A swizzle then XORs address bits 4 and up with bits 7 and
/// up. One panel is what one TMA box fills, and this is the form that wgmma reads.
struct SharedLayout {
  static constexpr int kSwizzleShift = 3;

  Shape shape;
  int contiguous_axis = 0;
  int element_bytes = 0;
  int panel_bytes = 0;
  int swizzle_bytes = 0;  ///< 0, or `panel_bytes` when that is 32, 64 or 128.
  int alignment = 1;      ///< Of each matrix.

  /// With the widest panel of at most `max_panel_bytes` that divides a line. A shape that is not whole groups
  /// of 8 lines of a multiple of 16 bytes gets one unswizzled panel, as does a `max_panel_bytes` of 0.
  static SharedLayout swizzled(Shape shape, int contiguous_axis, int element_bytes,
                               int max_panel_bytes = 128);
  /// With no padding at all.
  static SharedLayout row_major(Shape shape, int element_bytes);

  /// The matrix's other axis, or -1 for a vector.
  int line_axis() const;
  int64_t bytes() const;
  int panel_elements() const { return panel_bytes / element_bytes; }
  int64_t panel_stride() const;
  /// The bytes between neighbours along an axis other than the contiguous one.
  int64_t stride(int axis) const;

  /// The byte offset of a position, before the swizzle.
  int64_t offset_of(const Shape& position) const;
  /// The address bits that the swizzle may flip.
  int swizzle_mask() const { return swizzle_bytes == 0 ? 0 : swizzle_bytes - 16; }
  int64_t swizzle(int64_t offset) const { return offset ^ (offset >> kSwizzleShift & swizzle_mask()); }
};

std::string to_string(const SharedLayout& layout);

}  // namespace smalt
