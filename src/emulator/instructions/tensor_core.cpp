#include "emulator/instructions/tensor_core.h"

#include <algorithm>
#include <charconv>

#include "emulator/numeric/lane_math.h"

namespace smalt::emulator {

MatrixShape::MatrixShape(Decoder& decoder) {
  std::string_view rest = decoder.take_starting("m");
  const auto take = [&](char letter, int& size) {
    constexpr int kLargest = 999;
    if (!rest.starts_with(letter)) return false;
    rest = {std::from_chars(rest.begin() + 1, rest.end(), size).ptr, rest.end()};
    return size > 0 && size <= kLargest;
  };
  if (!take('m', rows) || !take('n', columns) || !take('k', depth) || !rest.empty())
    decoder.unsupported("expected a shape");
}

MatrixForm::MatrixForm(Decoder& decoder) : MatrixShape(decoder), saturates(decoder.take("satfinite")) {
  constexpr std::string_view kInputs = "f16 bf16 tf32 e4m3 e5m2 f64 u8 s8 u4 s4";
  accumulator = &decoder.take_type("f16 f32 f64 s32");
  a = &decoder.take_type(kInputs);
  b = &decoder.take_type(kInputs);
  const bool may_differ = a->bits <= 8 && a->bits == b->bits && a->is_float() == b->is_float();
  if ((a != b && !may_differ) || a->is_float() != accumulator->is_float() ||
      (a->bits == 64) != (accumulator->bits == 64) ||
      (accumulator->bits == 16 && a->bits > 8 && a != accumulator)) {
    decoder.fail("the types do not go together");
  }
}

const float* LeftPanel::widen(const MatrixForm& form, bool negates) {
  widen_elements(*form.a, fragments.data(), fragments.size(), values.data());
  for (int index = 0; negates && index < kWarpRows * form.depth; ++index) values[index] = -values[index];
  return values.data();
}

const float* RightPanel::widen_words() {
  widen_elements(*form_.b, words_.data(), kMaxDepthWords * form_.columns / kWarpSize, values_.data());
  return values_.data();
}

uint32_t add_integers(uint32_t total, float sum, bool saturates) {
  const int64_t wide = static_cast<int32_t>(total) + static_cast<int64_t>(sum);
  return saturates ? std::clamp<int64_t>(wide, INT32_MIN, INT32_MAX) : wide;
}

void add_narrow(const MatrixForm& form, const Lanes* sums, Lanes* const* accumulators) {
  for (int index = 0; index < form.accumulator_count(); ++index) {
    Lanes& total = *accumulators[index];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if (form.accumulator->is_float()) {
        const auto half = [&](int odd) {
          return round_to_f16(widen_f16(total[lane] >> 16 * odd) + as_float(sums[2 * index + odd][lane]));
        };
        total[lane] = half(1) << 16 | half(0);
      } else {
        total[lane] = add_integers(total[lane], as_float(sums[index][lane]), form.saturates);
      }
    }
  }
}

void UndefinedLines::add_rows(int fragment_index, LaneMask undefined) {
  for (int lane : each_bit(undefined)) rows |= 1 << (lane / 4 + fragment_index % 2 * 8);
}

LaneMask UndefinedLines::lanes_of(const MatrixForm& form, int accumulator_index) const {
  const bool is_packed = form.accumulator->bits == 16;
  const int element = is_packed ? 2 * accumulator_index : accumulator_index;
  LaneMask lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int row = lane / 4 + element / 2 % 2 * 8;
    const int column = element / 4 * 8 + lane % 4 * 2 + element % 2;
    if ((rows >> row & 1) != 0 || (columns[column] && (!is_packed || columns[column + 1])))
      lanes |= lane_bit(lane);
  }
  return lanes;
}

}  // namespace smalt::emulator
