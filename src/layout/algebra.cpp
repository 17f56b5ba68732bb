#include "layout/algebra.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "support/arithmetic.h"
#include "support/target_limits.h"

namespace smalt::layout {
namespace {

/// How far the digits count along `axis`.
int reach_of(const Digits& registers, const Digits& threads, int axis) {
  int reach = 1;
  for (const Digits* digits : {&registers, &threads}) {
    for (const Digit& digit : *digits) reach *= digit.axis == axis ? digit.extent : 1;
  }
  return reach;
}

bool overhangs(const Layout& layout) {
  for (int axis = 0; axis < std::ssize(layout.shape()); ++axis) {
    if (layout.overhangs(axis)) return true;
  }
  return false;
}

Digits joined(Digits low, const Digits& high) {
  low.insert(low.end(), high.begin(), high.end());
  return low;
}

/// The digits of `from` over the axes of `to`, where each falls within one axis or splits evenly at its end.
std::optional<Digits> reshape_digits(const Digits& digits, const Shape& from, const Shape& to) {
  Digits result;
  for (const Digit& digit : digits) {
    if (digit.axis == Digit::kReplicated) {
      result.push_back(digit);
      continue;
    }
    int64_t stride =
        std::accumulate(from.begin() + digit.axis + 1, from.end(), int64_t{digit.stride}, std::multiplies());
    int64_t extent = digit.extent;
    for (int axis = static_cast<int>(to.size()) - 1; extent > 1; --axis) {
      if (stride % to[axis] == 0) {
        stride /= to[axis];
        continue;
      }
      if (to[axis] % stride != 0) return std::nullopt;
      const int64_t room = to[axis] / stride;
      if (std::max(room, extent) % std::min(room, extent) != 0) return std::nullopt;
      result.push_back({static_cast<int>(std::min(room, extent)), axis, static_cast<int>(stride)});
      extent = ceil_div(extent, room);
      stride = 1;
    }
  }
  return result;
}

}  // namespace

int count_of(const Digits& digits) {
  int count = 1;
  for (const Digit& digit : digits) count *= digit.extent;
  return count;
}

Shape position_of(const Digits& digits, int number, size_t rank) {
  Shape position(rank);
  for (const Digit& digit : digits) {
    if (digit.axis != Digit::kReplicated) position[digit.axis] += number % digit.extent * digit.stride;
    number /= digit.extent;
  }
  return position;
}

std::optional<Digit> take_digit(Digits& digits, int extent) {
  if (digits.empty() || digits.front().extent % extent != 0) return std::nullopt;
  Digit& first = digits.front();
  const Digit taken{extent, first.axis, first.stride};
  first = {first.extent / extent, first.axis, first.stride * extent};
  if (first.extent == 1) digits.erase(digits.begin());
  return taken;
}

int64_t possible_bits(const Digits& digits, int axis, int64_t step, int64_t bits) {
  for (const Digit& digit : digits) {
    if (digit.axis != axis) continue;
    const int64_t stride = digit.stride * step;
    const int64_t added =
        (static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>((digit.extent - 1) * stride + 1))) - 1) &
        -(stride & -stride);
    const int64_t carries = bits & added;
    bits |= added | -(carries & -carries);
  }
  return bits;
}

std::pair<Digits, Digits> lanes_and_warps(const Layout& layout) {
  Digits lanes;
  Digits warps = layout.threads();
  while (count_of(lanes) < kWarpSize) lanes.push_back(take_digit(warps, 2).value_or(Digit{2}));
  return {lanes, warps};
}

int run_length(const Layout& layout, int axis) {
  int run = layout.vector_width(axis, 16);
  for (const Digit& lane : lanes_and_warps(layout).first)
    run *= lane.axis == axis && lane.stride == run ? 2 : 1;
  return run;
}

Layout neighbours_first(const Layout& layout, int axis) {
  Digits registers = layout.registers();
  std::ranges::stable_partition(registers,
                                [&](const Digit& digit) { return digit.axis == axis && digit.stride == 1; });
  return {layout.shape(), registers, layout.threads()};
}

std::optional<Layout> with_longer_runs(const Layout& layout, int axis) {
  const int run = run_length(layout, axis);
  Digits registers = layout.registers();
  auto [lanes, warps] = lanes_and_warps(layout);
  const auto next = std::ranges::find_if(
      registers, [&](const Digit& digit) { return digit.axis == axis && digit.stride == run; });
  const auto lane = std::ranges::find_if(lanes, [&](const Digit& digit) { return digit.axis != axis; });
  if (next == registers.end() || next->extent % 2 != 0 || lane == lanes.end() ||
      lane->axis == Digit::kReplicated)
    return std::nullopt;
  *next = {next->extent / 2, axis, 2 * run};
  registers.insert(next, std::exchange(*lane, {2, axis, run}));
  lanes.insert(lanes.end(), warps.begin(), warps.end());
  return Layout(layout.shape(), registers, lanes);
}

Layout project(const Layout& layout, const Shape& shape, const Shape& kept) {
  const auto moved = [&](const Digit& digit) {
    const bool is_kept = digit.axis != Digit::kReplicated && kept[digit.axis] >= 0;
    return is_kept ? Digit{digit.extent, static_cast<int>(kept[digit.axis]), digit.stride}
                   : Digit{digit.extent};
  };
  Digits registers;
  for (const Digit& digit : layout.registers()) {
    if (kept[digit.axis] >= 0) registers.push_back(moved(digit));
  }
  Digits threads = layout.threads();
  std::ranges::transform(threads, threads.begin(), moved);
  return {shape, std::move(registers), std::move(threads)};
}

std::optional<Layout> crop(const Layout& layout, const Shape& origin, const Shape& shape) {
  Digits registers = layout.registers();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == layout.shape()[axis]) continue;
    // The part must be whole runs of what lies below and in the threads, and not straddle a higher digit.
    int64_t unit = 1;
    for (const Digit& digit : layout.threads()) {
      if (digit.axis == axis) unit = std::max<int64_t>(unit, digit.extent * digit.stride);
    }
    if (origin[axis] % unit != 0 || shape[axis] % unit != 0) return std::nullopt;
    for (Digit& digit : registers) {
      if (digit.axis != axis || digit.stride < unit) continue;
      if (shape[axis] > digit.stride && shape[axis] % digit.stride != 0) return std::nullopt;
      digit.extent = std::min<int>(digit.extent, ceil_div(shape[axis], digit.stride));
    }
  }
  return Layout(shape, std::move(registers), layout.threads());
}

std::optional<Layout> repeat(const Layout& layout, int axis, int count) {
  if (layout.overhangs(axis)) return std::nullopt;
  Shape shape = layout.shape();
  const Digit next{count, axis, static_cast<int>(shape[axis])};
  shape[axis] *= count;
  return Layout(shape, joined(layout.registers(), {next}), layout.threads());
}

std::optional<Layout> reshape(const Layout& layout, const Shape& shape) {
  if (overhangs(layout)) return std::nullopt;
  const std::optional<Digits> registers = reshape_digits(layout.registers(), layout.shape(), shape);
  const std::optional<Digits> threads = reshape_digits(layout.threads(), layout.shape(), shape);
  if (!registers || !threads) return std::nullopt;
  return Layout(shape, *registers, *threads);
}

Layout split_elements(const Layout& layout, int axis, int parts) {
  Shape shape = layout.shape();
  shape[axis] *= parts;
  Digits registers = layout.registers();
  Digits threads = layout.threads();
  for (Digits* digits : {&registers, &threads}) {
    for (Digit& digit : *digits) digit.stride *= digit.axis == axis ? parts : 1;
  }
  return {shape, joined({{parts, axis, 1}}, registers), threads};
}

std::optional<Layout> join_elements(const Layout& layout, int axis, int parts) {
  if (layout.vector_width(axis, parts) < parts) return std::nullopt;
  Shape shape = layout.shape();
  shape[axis] /= parts;
  Digits registers = layout.registers();
  Digits threads = layout.threads();
  take_digit(registers, parts);
  for (Digits* digits : {&registers, &threads}) {
    for (Digit& digit : *digits) digit.stride /= digit.axis == axis ? parts : 1;
  }
  return Layout(shape, registers, threads);
}

Layout partial_results(const Layout& layout, int axis) {
  auto [lanes, warps] = lanes_and_warps(layout);
  Digits registers = layout.registers();
  std::erase_if(registers, [axis](const Digit& digit) { return digit.axis == axis; });
  for (Digit& digit : lanes) digit = digit.axis == axis ? Digit{digit.extent} : digit;
  Shape shape = layout.shape();
  shape[axis] = 1;
  for (Digit& digit : warps) {
    if (digit.axis != axis) continue;
    digit.stride = static_cast<int>(shape[axis]);
    shape[axis] *= digit.extent;
  }
  return {shape, registers, joined(lanes, warps)};
}

bool crosses_warps(const Layout& layout, int axis) {
  return std::ranges::count(lanes_and_warps(layout).second, axis, &Digit::axis) > 0;
}

Layout within_warps(const Layout& layout, int axis) {
  auto [lanes, warps] = lanes_and_warps(layout);
  Digits registers = layout.registers();
  for (Digit& digit : warps) {
    if (digit.axis != axis) continue;
    registers.push_back(digit);
    digit = {digit.extent};
  }
  return {layout.shape(), registers, joined(lanes, warps)};
}

Layout warps_outermost(const Layout& layout, int axis) {
  auto [lanes, warps] = lanes_and_warps(layout);
  Digits registers = layout.registers();
  std::vector<Digit*> order;
  for (Digits* digits : {&registers, &lanes, &warps}) {
    if (digits == &warps) std::ranges::sort(order, {}, &Digit::stride);
    for (Digit& digit : *digits) {
      if (digit.axis == axis) order.push_back(&digit);
    }
  }
  int stride = 1;
  for (Digit* digit : order) digit->stride = std::exchange(stride, stride * digit->extent);
  return {layout.shape(), registers, joined(lanes, warps)};
}

Layout without_copies(const Layout& layout) {
  Digits threads = layout.threads();
  for (Digit& digit : threads) {
    if (digit.axis == Digit::kReplicated) digit = {digit.extent, 0, reach_of(layout.registers(), threads, 0)};
  }
  return {layout.shape(), layout.registers(), threads};
}

}  // namespace smalt::layout
