#pragma once

#include <optional>

#include "layout/layout.h"

namespace smalt::layout {

inline constexpr int kWgmmaRows = 64;
inline constexpr int kRowsPerWarp = 16;
inline constexpr int kMaxWgmmaColumns = 256;
/// The bytes of K that one wgmma consumes.
inline constexpr int kWgmmaDepthBytes = 32;

/// The accumulator of wgmma, with the rows dealt to `warps` warps 16 at a time.
Layout accumulator_layout(const Shape& shape, int warps);

/// A layout for coalesced access: vectors of at most `vector` elements along `contiguous_axis`, with
/// neighbouring threads side by side.
Layout blocked_layout(const Shape& shape, int contiguous_axis, int vector, int threads);

/// How `ldmatrix` and `stmatrix` move a tile of 16-bit elements.
struct MatrixAccess {
  int matrices = 1;  ///< 8 x 8 matrices, and so 32-bit registers, in one instruction.
  bool is_transposed = false;
  Layout addresses;  ///< The position that each thread names, with one "register" for each instruction.
};

/// Empty when `layout` is not made of 8 x 8 fragments that have a side along `contiguous_axis`.
std::optional<MatrixAccess> matrix_access(const Layout& layout, int contiguous_axis);

}  // namespace smalt::layout
