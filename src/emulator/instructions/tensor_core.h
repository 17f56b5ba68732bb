#pragma once

#include <array>
#include <bitset>
#include <span>

#include "emulator/decode/decoder.h"

/// The arithmetic that `mma` and `wgmma` share. Operands are widened to `float`, in the order in which
/// `accumulate_product` wants them. That is exact for every type, integers and their sums included.
namespace smalt::emulator {

/// Each warp holds this many rows of A and D.
inline constexpr int kWarpRows = 16;
inline constexpr int kMaxColumns = 256;
/// The 32-bit words along K in a row of A or a column of B, at most.
inline constexpr int kMaxDepthWords = 8;

struct MatrixShape {
  /// Takes a modifier such as `.m16n8k16`.
  explicit MatrixShape(Decoder& decoder);

  int rows = 0;
  int columns = 0;
  int depth = 0;
};

struct MatrixForm : MatrixShape {
  /// Takes the shape, `.satfinite`, and the types of D, A and B.
  explicit MatrixForm(Decoder& decoder);

  int depth_words() const { return depth * a->bits / 32; }
  /// The registers that hold a thread's part of 16 rows of D.
  int accumulator_count() const { return columns / (accumulator->bits == 16 ? 4 : 2); }
  const Type& accumulator_register_type() const {
    return type_named(accumulator->bits == 64 ? "b64" : "b32");
  }

  const Type* accumulator;
  const Type* a;
  const Type* b;
  bool saturates;
};

/// 16 rows of A.
class LeftPanel {
 public:
  /// Sets word `word` of row `row`.
  void set(int row, int word, uint32_t bits) {
    uint32_t* quad = &words_[(2 * word + row / 8) * kWarpSize + row % 8 * 4];
    quad[0] = quad[1] = quad[2] = quad[3] = bits;
  }
  /// Sets the words of the `index`th register of the fragment.
  void set_fragment(int index, const Lanes& fragment);
  const float* widen(const MatrixForm& form, bool negates = false);

 private:
  alignas(64) std::array<uint32_t, kMaxDepthWords * 2 * kWarpSize> words_;
  alignas(64) std::array<float, 8 * kMaxDepthWords * 2 * kWarpSize> values_;
};

/// All of B.
class RightPanel {
 public:
  explicit RightPanel(const MatrixForm& form)
      : form_(form), pairs_(form.columns / 2), depth_words_(form.depth_words()) {}

  /// Sets word `word` of column `column`.
  void set(int column, int word, uint32_t bits) {
    words_[(column % 2 * depth_words_ + word) * pairs_ + column / 2] = bits;
  }
  const float* widen();

  /// For 16-bit elements that lie along N: where row `k` goes, two columns a word.
  uint32_t* row(int k) { return &words_[(k % 2 * depth_words_ + k / 2) * pairs_]; }
  const float* widen_rows();

 private:
  const MatrixForm& form_;
  int pairs_;
  int depth_words_;
  alignas(64) std::array<uint32_t, kMaxDepthWords * kMaxColumns> words_;
  /// 8-bit elements at the full width; 4-bit ones come only 8 columns wide.
  alignas(64) std::array<float, 4 * kMaxDepthWords * kMaxColumns> values_;
};

/// Adds the product of two panels to the accumulator fragments, in place.
void multiply_add(const MatrixForm& form, const float* a, const float* b, Lanes* const* accumulators);

/// The rows of A and columns of B that hold an undefined value, which makes those of D undefined.
struct UndefinedLines {
  void add_rows(int fragment_index, LaneMask undefined);
  bool any() const { return rows != 0 || columns.any(); }
  LaneMask lanes_of(const MatrixForm& form, int accumulator_index) const;

  uint32_t rows = 0;
  std::bitset<kMaxColumns> columns;
};

}  // namespace smalt::emulator
