#pragma once

#include <smalt/dtype.h>

#include <vector>

namespace smalt {

/// All that a compiled kernel assumes about one argument. Extents and strides are not part of it.
struct ArgumentType {
  static constexpr int kNoContiguousAxis = -1;

  DType dtype = f32;
  bool is_tensor = false;
  int rank = 0;
  int contiguous_axis = kNoContiguousAxis;
  /// The power of two, at most 16, that divides the address and the other axes' strides in bytes.
  int alignment = 0;
  /// The power of two, at most `alignment`, that also divides the contiguous axis's length in bytes.
  int row_alignment = 0;
  bool is_empty = false;

  static constexpr ArgumentType scalar(DType dtype) { return {dtype}; }
  /// Tensors whose rows or columns start and end on multiples of 16 bytes.
  static constexpr ArgumentType row_major(DType dtype, int rank = 2) {
    return {dtype, true, rank, rank - 1, 16, 16};
  }
  static constexpr ArgumentType column_major(DType dtype) { return {dtype, true, 2, 0, 16, 16}; }

  bool operator==(const ArgumentType&) const = default;
};

using Signature = std::vector<ArgumentType>;

}  // namespace smalt
