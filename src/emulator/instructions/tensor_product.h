#pragma once

#include <memory>
#include <optional>

#include "emulator/instructions/matrix_tile.h"
#include "emulator/machine/tensor_memory.h"
#include "emulator/numeric/types.h"

namespace smalt::emulator {

/// A `tcgen05.mma` with its descriptors taken apart: all that its arithmetic needs once it is due.
///
/// The manual only draws where the matrices lie in tensor memory. This follows `tmem_frg`, `tmem_e_frg` and
/// `tmem_sf_frg` in CuTe's mma_traits_sm100.hpp.
struct TensorProduct {
  /// A row of A has this many 32-bit words, and a column of B as many, or twice as many when A is sparse.
  static constexpr uint32_t kRowWords = 8;

  struct Operand {
    const Type* type = nullptr;
    /// 4 or 6 when 16 narrow elements are padded to 16 bytes in shared memory, and else 0.
    int padded_bits = 0;
    /// Where its scales begin in tensor memory.
    uint32_t scale_column = 0;
    uint32_t scale_byte = 0;
  };

  /// What one block holds: its rows of A and D, and its share of the columns of B.
  struct Part {
    Block* block = nullptr;
    std::shared_ptr<const MatrixTile> a;  ///< Null when A is in tensor memory.
    std::shared_ptr<const MatrixTile> b;
    TensorLanes enabled{};
    /// Lanes whose metadata is undefined, and so need not be valid.
    TensorLanes undefined_metadata{};
  };

  uint32_t depth_words() const { return metadata_column ? 2 * kRowWords : kRowWords; }
  uint32_t depth() const { return depth_words() * 32 / a.type->bits; }

  /// With 64 rows a block, a dense product of a pair folds the second half of D's columns into the upper
  /// lanes. Any other uses every second strip.
  bool is_folded() const { return rows < kTensorLanes && block_count == 2 && !metadata_column; }
  bool uses_half_the_lanes() const { return rows < kTensorLanes && !is_folded(); }
  uint32_t strips() const { return uses_half_the_lanes() ? 0x55 << d.lane / kStripLanes : kAllStrips; }
  /// The columns of tensor memory that D takes.
  uint32_t width() const { return is_folded() ? columns / 2 : columns; }
  /// Which row of the block's, and which column of B, a strip starts with.
  uint32_t first_row(uint32_t strip) const {
    return (uses_half_the_lanes() ? strip / 2 : strip) * kStripLanes % rows;
  }
  uint32_t first_column(uint32_t strip) const { return is_folded() && strip >= kStrips / 2 ? width() : 0; }

  TensorArea metadata_area() const { return {strips(), *metadata_column, a.type->bits <= 8 ? 2U : 1U}; }
  /// Each quarter of the lanes has its own copy of the scales, 32 rows of A or columns of B to a column.
  TensorArea a_scale_area(uint32_t strip) const {
    return {1U << strip, a.scale_column + first_row(strip) / kWarpSize, 1};
  }
  TensorArea b_scale_area() const {
    return {kAllStrips, b.scale_column, (width() + kWarpSize - 1) / kWarpSize};
  }

  void compute() const;

  uint32_t pc = 0;
  uint32_t block_count = 1;
  std::array<Part, 2> parts;
  /// Of one block.
  uint32_t rows = 0;
  uint32_t columns = 0;
  Operand a;
  Operand b;
  uint32_t a_column = 0;
  TensorAddress d;
  const Type* accumulator = nullptr;
  /// What D is multiplied by first; 0 when it is not read.
  float kept_share = 1;
  bool negates = false;
  bool saturates = false;
  std::optional<uint32_t> metadata_column;
  /// The scales along K, or 0.
  uint32_t scale_count = 0;
  const Type* scale_type = nullptr;
};

}  // namespace smalt::emulator
