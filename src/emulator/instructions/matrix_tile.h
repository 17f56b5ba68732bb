#pragma once

#include <bitset>
#include <memory>
#include <vector>

#include "emulator/checks/shadow.h"
#include "emulator/machine/memory.h"

namespace smalt::emulator {

/// Where a matrix descriptor puts an operand in shared memory. Its lines are the rows of A or the columns of
/// B. Where a method takes `padded_bits`, 4 or 6 says that a piece holds 16 such elements and then padding.
struct MatrixTile {
  struct Shape {
    int lines;
    /// Along K.
    int line_bytes = 32;
    /// The size of an element when neighbouring lines are neighbours in memory, and 0 in the K-major layout.
    int transposed_bytes = 0;
  };

  using Lines = std::bitset<256>;

  struct Unwritten {
    Lines lines;
    /// Of one such byte, in the region.
    uint64_t offset = 0;
  };

  /// The tile of `descriptor` in `owner`. Throws a `Fault` if it is not wholly inside one shared variable.
  static std::shared_ptr<const MatrixTile> of(Warp& warp, int lane, Block& owner, uint64_t descriptor,
                                              const Shape& shape);
  /// The 32 of `lines` from `first` on.
  static LaneMask warp_of(const Lines& lines, uint32_t first) {
    return (lines >> first & Lines(kAllLanes)).to_ulong();
  }

  bool is_transposed() const { return shape.transposed_bytes != 0; }
  /// For lines of 32 bytes, the shared address of one half of a line's elements, in the K-major layout.
  uint32_t half_line(int line, int half) const { return pieces[2 * line + half]; }
  /// Likewise, of 16-bit element `k` of eight lines from `8 * group` on, in the transposed layout.
  uint32_t eight_lines(int group, int k) const { return pieces[16 * group + k]; }

  /// Puts word `w` of line `l` at `words[w * stride + l]`. A padded element gets a byte, and ends at bit 5.
  void read_words(const std::byte* shared, int padded_bits, uint32_t* words, uint32_t stride) const;
  Unwritten find_unwritten(int padded_bits = 0) const;

  Shape shape;
  const Region* region = nullptr;
  /// The shared addresses of its 16-byte pieces, those along K first.
  std::vector<uint32_t> pieces;
  std::vector<PageChunks> footprint;
};

}  // namespace smalt::emulator
