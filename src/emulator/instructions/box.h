#pragma once

#include <array>
#include <cstdint>

#include "emulator/checks/clock.h"
#include "emulator/decode/decoder.h"
#include "emulator/machine/memory.h"
#include "support/tensor_map.h"

namespace smalt::emulator {

/// Bulk copies move and swizzle pieces of this size.
inline constexpr uint32_t kPieceBytes = 16;

/// Exchanges the atoms within each `span` bytes, by the number of the 128-byte line. A span of 0 is none.
struct Swizzle {
  /// The shared address at which the piece at `address` really lies, with lines counted from `first_line`.
  constexpr uint32_t apply(uint32_t address, uint32_t first_line = 0) const {
    return span == 0 ? address : address ^ (((address >> 7) - first_line) * atom & (span - 1));
  }

  uint32_t span = 0;
  uint32_t atom = kPieceBytes;
};

/// The far side of a bulk copy: rows of a tensor, which lie one after another on the shared side. A plain
/// bulk copy is a box of one row.
struct Box {
  /// Axis 0 counts bytes. Along each, the part from `begin` to `end` is inside the tensor.
  struct Axis {
    uint32_t extent = 1;
    uint32_t begin = 0;
    uint32_t end = 1;
    uint64_t stride = 0;
  };

  uint64_t bytes() const {
    uint64_t total = 1;
    for (const Axis& axis : axes) total *= axis.extent;
    return total;
  }

  /// Calls `visit(position, offset)` for each row that is inside: where its inside part starts among the
  /// box's bytes, and in the region of `first`.
  template <typename Visit>
  void for_each_row(Visit visit) const {
    if (first.region == nullptr) return;
    const auto& [bytes, rows, third, fourth, fifth] = axes;
    for (uint32_t l = fifth.begin; l < fifth.end; ++l) {
      for (uint32_t k = fourth.begin; k < fourth.end; ++k) {
        for (uint32_t j = third.begin; j < third.end; ++j) {
          const uint32_t plane = ((l * fourth.extent + k) * third.extent + j) * rows.extent;
          const uint64_t offset = first.offset + (l - fifth.begin) * fifth.stride +
                                  (k - fourth.begin) * fourth.stride + (j - third.begin) * third.stride;
          for (uint32_t i = rows.begin; i < rows.end; ++i) {
            visit((plane + i) * bytes.extent + bytes.begin, offset + (i - rows.begin) * rows.stride);
          }
        }
      }
    }
  }

  uint32_t row_length() const { return axes[0].end - axes[0].begin; }

  std::array<Axis, kMaxTensorRank> axes{};
  /// The first byte that is inside. It has no region when none is.
  Place first;
  /// What the shared side must be aligned to.
  uint32_t alignment = kPieceBytes;
  Swizzle swizzle;
  const Type* type = nullptr;
  bool fills_nan = false;
  /// The read of its tensor map, where the kernel could write that.
  Stamp map_read;
};

/// The operand `[map, {coordinates}]` of a tensor copy.
struct TensorOperand {
  /// With `has_four_rows`, the coordinates are a column and four rows, and each row is a box.
  TensorOperand(Decoder& decoder, int rank, bool has_four_rows);

  /// Throws a `Fault` if the map or the coordinates break a rule.
  Box box(Warp& warp, int lane, int part, bool is_store) const;

  int box_count;
  Address map;
  std::vector<Register> coordinates;
};

}  // namespace smalt::emulator
