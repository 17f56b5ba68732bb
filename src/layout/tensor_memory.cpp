#include "layout/tensor_memory.h"

#include "support/arithmetic.h"

namespace smalt::layout {

int64_t TensorLayout::columns(int64_t rows) const {
  return ceil_div(band_width, packing) / (lanes == Lanes::folded ? 2 : 1) * ceil_div(rows, band_rows());
}

int64_t TensorLayout::address_of(const Shape& position) const {
  const int64_t row = position[0] % band_rows();
  int64_t lane = lanes == Lanes::halves ? row / 16 * 32 + row % 16 : row;
  int64_t column = position[1];
  if (lanes == Lanes::folded) {
    lane += column / (band_width / 2) * 64;
    column %= band_width / 2;
  }
  return lane << 16 | (position[0] / band_rows() * columns(1) + column / packing);
}

std::optional<Layout> tensor_tile(const Shape& shape, const TensorLayout& memory, int warps, bool by_rows) {
  if ((warps != 4 && warps != 8) || (by_rows && memory.lanes == Lanes::halves)) return std::nullopt;
  // A warp reaches only the quarter of the lanes that its place in its warpgroup gives it.
  auto width = static_cast<int>(memory.lanes == Lanes::folded ? shape[1] / 2 : shape[1]);
  const Digits quarters = memory.lanes == Lanes::folded ? Digits{{2, 0, 32}, {2, 1, width}}
                                                        : Digits{{4, 0, memory.band_rows() / 4}};
  const bool has_two_halves = !by_rows && memory.lanes != Lanes::halves;  // Of 16 lanes each.
  const bool splits_columns = warps == 8 && !has_two_halves;
  const int run = by_rows || memory.packing > 1 ? memory.packing : 2;
  const int unit = by_rows ? run : 4 * run;
  if (width % (splits_columns ? 2 * unit : unit) != 0) return std::nullopt;
  if (splits_columns) width /= 2;

  Digits registers =
      by_rows ? Digits{{width, 1, 1}} : Digits{{run, 1, 1}, {2, 0, 8}, {width / unit, 1, unit}};
  Digits threads = by_rows ? Digits{{32, 0, 1}} : Digits{{4, 1, run}, {8, 0, 1}};
  threads.insert(threads.end(), quarters.begin(), quarters.end());
  if (has_two_halves) (warps == 8 ? threads : registers).push_back({2, 0, 16});
  if (splits_columns) threads.push_back({2, 1, width});
  registers.push_back({static_cast<int>(shape[0] / memory.band_rows()), 0, memory.band_rows()});
  return Layout(shape, std::move(registers), std::move(threads));
}

}  // namespace smalt::layout
