#pragma once

#include <memory>
#include <vector>

#include "emulator/checks/shadow.h"
#include "emulator/machine/memory.h"

namespace smalt::emulator {

/// Where a matrix descriptor puts an operand in shared memory. The operand has 32 bytes along K for each of
/// its lines, which are the rows of A or the columns of B.
struct MatrixTile {
  /// The tile of a block's `descriptor`. Throws a `Fault` if it is not wholly inside one shared variable.
  static std::shared_ptr<const MatrixTile> of(Warp& warp, uint64_t descriptor, int lines, bool is_transposed);

  /// The shared address of 16 bytes: one half of a line's elements, in the K-major layout.
  uint32_t half_line(int line, int half) const { return pieces[2 * line + half]; }
  /// Likewise, of element `k` of eight lines from `8 * group` on, in the transposed layout.
  uint32_t eight_lines(int group, int k) const { return pieces[16 * group + k]; }

  const Region* region = nullptr;
  bool is_transposed = false;
  /// Each 16 of them hold eight lines.
  std::vector<uint32_t> pieces;
  std::vector<PageChunks> footprint;
};

}  // namespace smalt::emulator
