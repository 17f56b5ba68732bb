#include "emulator/instructions/tensor_core.h"

#include <algorithm>
#include <cstdio>
#include <string>

#include "emulator/numeric/lane_math.h"
#include "emulator/numeric/warp_kernels.h"

namespace smalt::emulator {

MatrixShape::MatrixShape(Decoder& decoder) {
  const std::string shape(decoder.take_starting("m"));
  char rest = 0;
  if (std::sscanf(shape.c_str(), "m%3dn%3dk%3d%c", &rows, &columns, &depth, &rest) != 3)
    decoder.unsupported("expected a shape");
}

MatrixForm::MatrixForm(Decoder& decoder) : MatrixShape(decoder), saturates(decoder.take("satfinite")) {
  constexpr std::string_view kInputs = "f16 bf16 tf32 e4m3 e5m2 f64 u8 s8 u4 s4";
  accumulator = &decoder.take_type("f16 f32 f64 s32");
  a = &decoder.take_type(kInputs);
  b = &decoder.take_type(kInputs);
  const bool may_differ = a->bits <= 8 && a->bits == b->bits && a->is_float() == b->is_float();
  if ((a != b && !may_differ) || a->is_float() != accumulator->is_float() ||
      (a->bits == 64) != (accumulator->bits == 64)) {
    decoder.fail("the types do not go together");
  }
}

void LeftPanel::set_fragment(int index, const Lanes& fragment) {
  for (int lane = 0; lane < kWarpSize; ++lane)
    set(lane / 4 + index % 2 * 8, lane % 4 + index / 2 * 4, fragment[lane]);
}

// Both panels put the first elements of all words first, then the second ones. The order along K is free as
// long as they agree.
const float* LeftPanel::widen(const MatrixForm& form, bool negates) {
  const int count = form.depth_words() * 2 * kWarpSize;
  const int elements = 32 / form.a->bits;
  for (int index = 0; index < elements; ++index)
    widen_elements(*form.a, words_.data(), count, index, &values_[index * count]);
  for (int index = 0; negates && index < elements * count; ++index) values_[index] = -values_[index];
  return values_.data();
}

const float* RightPanel::widen() {
  const int count = depth_words_ * pairs_;
  const int elements = 32 / form_.b->bits;
  for (int odd = 0; odd < 2; ++odd) {
    for (int index = 0; index < elements; ++index) {
      widen_elements(*form_.b, &words_[odd * count], count, index,
                     &values_[(odd * elements + index) * count]);
    }
  }
  return values_.data();
}

const float* RightPanel::widen_rows() {
  const int count = form_.depth * pairs_;
  for (int odd = 0; odd < 2; ++odd)
    widen_elements(*form_.b, words_.data(), count, odd, &values_[odd * count]);
  return values_.data();
}

void multiply_add(const MatrixForm& form, const float* a, const float* b, Lanes* const* accumulators) {
  if (form.accumulator->name == "f32")
    return accumulate_product(a, b, form.depth, form.columns, accumulators);

  std::array<Lanes, kMaxColumns / 2> sums;
  std::array<Lanes*, kMaxColumns / 2> pointers;
  for (int index = 0; index < form.columns / 2; ++index) (pointers[index] = &sums[index])->fill(0);
  accumulate_product(a, b, form.depth, form.columns, pointers.data());
  for (int index = 0; index < form.accumulator_count(); ++index) {
    Lanes& total = *accumulators[index];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if (form.accumulator->is_float()) {
        const auto half = [&](int odd) {
          return round_to_f16(widen_f16(total[lane] >> 16 * odd) + as_float(sums[2 * index + odd][lane]));
        };
        total[lane] = half(1) << 16 | half(0);
      } else {
        const int64_t sum =
            static_cast<int32_t>(total[lane]) + static_cast<int64_t>(as_float(sums[index][lane]));
        total[lane] = form.saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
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
