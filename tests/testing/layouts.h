#pragma once

#include <smalt/layout.h>

#include <algorithm>
#include <random>

namespace smalt {

/// Any layout of `shape`: digits in any order, with copies, odd extents and overhang.
inline Layout random_layout(std::mt19937& generator, const Shape& shape, int warps = 4) {
  Digits registers;
  Digits threads(5, {2});
  for (int rest = warps; rest > 1; rest /= threads.back().extent)
    threads.push_back({rest % 2 == 0 ? 2 : rest});
  std::vector<Digit*> unplaced;
  for (Digit& digit : threads) unplaced.push_back(&digit);
  std::ranges::shuffle(unplaced, generator);
  if (generator() % 3 == 0) unplaced.resize(unplaced.size() - generator() % 3);

  Shape reach(shape.size(), 1);
  for (int step = 0; step < 40; ++step) {
    const auto axis = static_cast<int>(generator() % shape.size());
    const auto stride = static_cast<int>(reach[axis]);
    if (stride >= shape[axis]) continue;
    const bool is_thread = !unplaced.empty() && generator() % 3 != 0;
    Digit& digit =
        is_thread ? *unplaced.back() : registers.emplace_back(Digit{generator() % 12 == 0 ? 3 : 2});
    if (is_thread) unplaced.pop_back();
    digit = {digit.extent, axis, stride};
    reach[axis] *= digit.extent;
  }
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    registers.push_back({static_cast<int>((shape[axis] + reach[axis] - 1) / reach[axis]), axis,
                         static_cast<int>(reach[axis])});
  }
  if (generator() % 2 == 0) std::ranges::shuffle(registers, generator);
  Layout layout(shape, registers, threads);
  return layout.register_count() <= 256 ? layout : random_layout(generator, shape, warps);
}

/// Of at most a few thousand elements; half of them have extents that are powers of two.
inline Shape random_shape(std::mt19937& generator) {
  Shape shape(1 + generator() % 3);
  const bool is_round = generator() % 2 == 0;
  const int most_bits = std::array{11, 6, 4}.at(shape.size() - 1);
  for (int64_t& extent : shape)
    extent = is_round ? 1 << (most_bits - generator() % 3) : 1 + generator() % (1 << most_bits);
  return shape;
}

/// Calls `visit` on each position, in row-major order.
template <typename Visit>
void for_each_position(const Shape& shape, Visit visit) {
  for (Shape position(shape.size());;) {
    visit(position);
    size_t axis = shape.size();
    while (axis > 0 && ++position[axis - 1] == shape[axis - 1]) position[--axis] = 0;
    if (axis == 0) return;
  }
}

}  // namespace smalt
