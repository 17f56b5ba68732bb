#pragma once

#include <smalt/shape.h>

#include <cstdint>
#include <string>

namespace smalt::layout {

/// Where the elements of a tile lie in shared memory.
///
/// A line is a run of elements along `contiguous_axis`. The tile is cut across that axis into panels,
/// `panel_bytes` wide, stored one after another; a panel holds its piece of every line, in row-major order.
/// A swizzle then XORs address bits 4 and up with bits 7 and up. One panel is what one TMA box fills, and
/// this is the form that wgmma reads.
struct SharedLayout {
  Shape shape;
  int contiguous_axis = 0;
  int element_bytes = 0;
  int panel_bytes = 0;
  int swizzle_bytes = 0;  ///< 0, or `panel_bytes` when that is 32, 64 or 128.

  /// With the widest panel of at most `max_panel_bytes` that divides a line, itself a multiple of 16 bytes.
  static SharedLayout swizzled(Shape shape, int contiguous_axis, int element_bytes,
                               int max_panel_bytes = 128);
  static SharedLayout row_major(Shape shape, int element_bytes);

  int64_t bytes() const;
  int64_t line_count() const;
  int panel_elements() const { return panel_bytes / element_bytes; }
  int64_t panel_stride() const { return line_count() * panel_bytes; }
  /// The bytes between neighbours along an axis other than the contiguous one.
  int64_t line_stride(int axis) const;
  /// What the tile's address must be a multiple of.
  int alignment() const;

  /// The byte offset of a position, before the swizzle.
  int64_t offset_of(const Shape& position) const;
  /// The address bits that the swizzle may flip.
  int swizzle_mask() const { return swizzle_bytes == 0 ? 0 : swizzle_bytes - 16; }
  int64_t swizzle(int64_t offset) const { return offset ^ (offset >> kSwizzleShift & swizzle_mask()); }

  static constexpr int kSwizzleShift = 3;
};

std::string to_string(const SharedLayout& layout);

/// The wgmma matrix descriptor of a tile at address zero, whose K is along `depth_axis`. Adding an address
/// divided by 16 moves it there.
uint64_t matrix_descriptor(const SharedLayout& layout, int depth_axis);

}  // namespace smalt::layout
