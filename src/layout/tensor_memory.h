#pragma once

// How matrices lie in Blackwell's tensor memory, and the register layouts in which they move. The PTX manual
// only draws these ("Data Path Layout Organization"); CuTe's `tmem_frg` and copy traits spell them out.

#include <smalt/layout.h>

#include <optional>

namespace smalt::layout {

inline constexpr int kTensorLanes = 128;
inline constexpr int kTensorColumns = 512;

enum class Lanes : uint8_t {
  all,     ///< Bands of 128 rows, one in each lane.
  halves,  ///< Bands of 64 rows, 16 in each quarter of the lanes.
  folded,  ///< 64 rows, with the right half of the columns in the upper lanes.
};

struct TensorLayout {
  Lanes lanes = Lanes::all;
  int packing = 1;         ///< Elements in a cell.
  int64_t band_width = 0;  ///< In elements. Bands lie side by side.

  int band_rows() const { return lanes == Lanes::all ? kTensorLanes : kTensorLanes / 2; }
  /// The columns of cells that so many rows take.
  int64_t columns(int64_t rows) const;
  /// The lane in the upper 16 bits, and the cell's column in the lower.
  int64_t address_of(const Shape& position) const;
};

/// The layout in which 4 or 8 warps load or store a matrix, if they can: fragments like an accumulator's, or
/// a row for each thread.
std::optional<Layout> tensor_tile(const Shape& shape, const TensorLayout& memory, int warps, bool by_rows);

}  // namespace smalt::layout
