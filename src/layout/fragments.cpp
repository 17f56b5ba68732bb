#include "layout/fragments.h"

#include <algorithm>
#include <bit>

#include "support/arithmetic.h"
#include "support/target_limits.h"

namespace smalt::layout {
namespace {

/// Splits a factor of two off the least significant digit, if it has one.
std::optional<Digit> take_bit(Digits& digits) {
  if (digits.empty() || digits.front().extent % 2 != 0) return std::nullopt;
  Digit& first = digits.front();
  const Digit bit{2, first.axis, first.stride};
  first = {first.extent / 2, first.axis, first.stride * 2};
  if (first.extent == 1) digits.erase(digits.begin());
  return bit;
}

}  // namespace

Layout accumulator_layout(const Shape& shape, int warps) {
  const int band = warps * kRowsPerWarp;
  return {shape,
          {{2, 1, 1},
           {2, 0, 8},
           {static_cast<int>(shape[1] / 8), 1, 8},
           {static_cast<int>(shape[0] / band), 0, band}},
          {{4, 1, 2}, {8, 0, 1}, {warps, 0, kRowsPerWarp}}};
}

Layout blocked_layout(const Shape& shape, int contiguous_axis, int vector, int threads) {
  vector = power_of_two_factor(shape[contiguous_axis], vector);
  while (vector > 1 && element_count(shape) < int64_t{vector} * threads) vector /= 2;

  std::vector<int> order{contiguous_axis};
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (axis != contiguous_axis) order.push_back(axis);
  }
  Digits registers{{vector, contiguous_axis, 1}};
  Digits thread_digits;
  int unplaced = threads;
  for (int axis : order) {
    const int step = axis == contiguous_axis ? vector : 1;
    const auto covering = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(shape[axis] / step)));
    const auto across = static_cast<int>(power_of_two_factor(unplaced, covering));
    thread_digits.push_back({across, axis, step});
    registers.push_back({static_cast<int>(ceil_div(shape[axis], step * across)), axis, step * across});
    unplaced /= across;
  }
  thread_digits.push_back({unplaced});
  return {shape, std::move(registers), std::move(thread_digits)};
}

std::optional<MatrixAccess> matrix_access(const Layout& layout, int contiguous_axis) {
  Digits registers = layout.registers();
  const Digits& threads = layout.threads();
  const std::optional<Digit> pair = take_bit(registers);
  if (!pair || pair->stride != 1 || threads.size() < 2) return std::nullopt;
  const int across = pair->axis;
  const int down = threads[1].axis;
  const bool is_fragment =
      threads[0] == Digit{4, across, 2} && threads[1] == Digit{8, down, 1} && down != across;
  if (!is_fragment || (contiguous_axis != across && contiguous_axis != down)) return std::nullopt;
  for (int axis = 0; axis < layout.shape().size(); ++axis) {
    if (layout.overhangs(axis)) return std::nullopt;
  }

  // Each group of eight lanes names the eight lines of one matrix.
  Digits lanes{{8, contiguous_axis == across ? down : across, 1}};
  while (count_of(lanes) < kWarpSize) {
    const std::optional<Digit> bit = take_bit(registers);
    if (!bit) break;
    lanes.push_back(*bit);
  }
  const int matrices = count_of(lanes) / 8;
  lanes.push_back({kWarpSize / count_of(lanes)});
  lanes.insert(lanes.end(), threads.begin() + 2, threads.end());
  return MatrixAccess{matrices, contiguous_axis == down, Layout(layout.shape(), registers, lanes)};
}

}  // namespace smalt::layout
