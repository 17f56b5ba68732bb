#pragma once

#include <array>
#include <bitset>
#include <span>

#include "emulator/decode/decoder.h"
#include "emulator/numeric/warp_kernels.h"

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

/// The fragments of 16 rows of A.
struct LeftPanel {
  /// Where four words of a row go: the first or the second half of it.
  uint32_t* half_row(int row, int half) { return &fragments[2 * half + row / 8][row % 8 * 4]; }
  const float* widen(const MatrixForm& form, bool negates);

  std::array<Lanes, 4> fragments;
  alignas(64) std::array<float, 4 * 4 * kWarpSize> values;
};

/// All of B. Both panels put the first elements of all words first, then the second ones: the order along K
/// is free as long as they agree.
class RightPanel {
 public:
  explicit RightPanel(const MatrixForm& form) : form_(form), pairs_(form.columns / 2) {}

  /// Sets word `word` of column `column`.
  void set(int column, int word, uint32_t bits) {
    words()[(2 * word + column % 2) * pairs_ + column / 2] = bits;
  }
  WideColumns widen() { return {widen_words(), 2 * pairs_, pairs_}; }

  /// For 16-bit elements that lie along N: where row `k` goes, two columns a word.
  uint32_t* row(int k) { return words() + (k % 2 * kMaxDepthWords + k / 2) * pairs_; }
  WideColumns widen_rows() { return {widen_words(), pairs_, form_.depth * pairs_}; }

 private:
  uint32_t* words() { return reinterpret_cast<uint32_t*>(words_.data()); }
  const float* widen_words();

  const MatrixForm& form_;
  int pairs_;
  std::array<Lanes, kMaxDepthWords * kMaxColumns / kWarpSize> words_;
  alignas(64) std::array<float, 4 * kMaxDepthWords * kMaxColumns> values_;
};

/// Adds an exact `sum` to the bits of an `s32`.
uint32_t add_integers(uint32_t total, float sum, bool saturates);

/// Adds `sums` to accumulators of `f16` or `s32`.
void add_narrow(const MatrixForm& form, const Lanes* sums, Lanes* const* accumulators);

/// Adds a product to the accumulator fragments, in place. `accumulate` does that for fragments of `f32`.
template <typename Accumulate>
void multiply_add(const MatrixForm& form, Lanes* const* accumulators, Accumulate accumulate) {
  if (form.accumulator->bits == 32 && form.accumulator->is_float()) return accumulate(accumulators);
  std::array<Lanes, kMaxColumns / 2> sums;
  std::array<Lanes*, kMaxColumns / 2> pointers;
  for (int index = 0; index < form.columns / 2; ++index) (pointers[index] = &sums[index])->fill(0);
  accumulate(pointers.data());
  add_narrow(form, sums.data(), accumulators);
}

/// The rows of A and columns of B that hold an undefined value, which makes those of D undefined.
struct UndefinedLines {
  void add_rows(int fragment_index, LaneMask undefined);
  bool any() const { return rows != 0 || columns.any(); }
  LaneMask lanes_of(const MatrixForm& form, int accumulator_index) const;

  uint32_t rows = 0;
  std::bitset<kMaxColumns> columns;
};

}  // namespace smalt::emulator
