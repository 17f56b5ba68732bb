#pragma once

#include <smalt/layout.h>

#include <optional>

namespace smalt::layout {

inline constexpr int kWgmmaRows = 64;
inline constexpr int kRowsPerWarp = 16;
inline constexpr int kMaxWgmmaColumns = 256;
/// The bits of K that one tensor-core instruction consumes.
inline constexpr int kMmaDepthBits = 256;

/// The layout of an operand of the product that `accumulator` receives.
Layout mma_operand(const Layout& accumulator, const Shape& shape, int bits, bool is_left);

/// An accumulator for `warps` warps. With `prefers_squares`, they are arranged so that together they load the
/// fewest operand fragments; otherwise as many as possible are stacked down the rows, as wgmma and chained
/// products need.
Layout accumulator_for(const Shape& shape, int warps, bool prefers_squares);

/// How `ldmatrix` and `stmatrix` move a tile.
struct MatrixAccess {
  int matrices = 1;  ///< Of 8 lines of 16 bytes, and so 32-bit registers, in one instruction.
  bool is_transposed = false;
  Digits instructions;  ///< Where each instruction starts.
  Digits threads;       ///< Where, from there, the line that each thread names starts.
};

/// Empty when `layout` is not made of such matrices with their lines along `contiguous_axis`.
std::optional<MatrixAccess> matrix_access(const Layout& layout, int element_bytes, int contiguous_axis);

/// The wgmma matrix descriptor of a buffer at address zero, whose K is along `depth_axis`. Adding an address
/// divided by 16 moves it there.
uint64_t matrix_descriptor(const SharedLayout& layout, int depth_axis);

}  // namespace smalt::layout
