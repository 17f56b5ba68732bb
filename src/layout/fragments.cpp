#include "layout/fragments.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "layout/algebra.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"
#include "support/target_limits.h"

namespace smalt {
namespace {

using layout::kMmaDepthBits;
using layout::kRowsPerWarp;

/// How many times `rows` x `columns` goes into a matrix along each axis.
std::pair<int, int> repeats_of(const Shape& shape, int64_t rows, int64_t columns) {
  const auto fits = [](int64_t extent, int64_t part) {
    return part > 0 && extent > 0 && extent <= INT32_MAX && extent % part == 0;
  };
  if (shape.size() != 2 || !fits(shape[0], rows) || !fits(shape[1], columns)) {
    fail(ErrorCode::invalid_layout, {},
         fmt::format("this layout is made of whole fragments of {} x {}, which {} is not", rows, columns,
                     shape_text(shape)));
  }
  return {shape[0] / rows, shape[1] / columns};
}

int elements_in_register(int bits) {
  if (bits != 4 && bits != 8 && bits != 16 && bits != 32) {
    fail(ErrorCode::invalid_layout, {},
         fmt::format("an MMA operand has elements of 4, 8, 16 or 32 bits, not {}", bits));
  }
  return 32 / bits;
}

}  // namespace

Layout Layout::blocked(const Shape& shape, int contiguous_axis, int vector, int warps) {
  if (contiguous_axis < 0 || contiguous_axis >= std::ssize(shape) || std::ranges::min(shape) < 1 ||
      std::ranges::max(shape) > 1 << 20 || vector < 1 || warps < 1 || warps > kWarpSize) {
    fail(ErrorCode::invalid_layout, {},
         fmt::format("no blocked layout of {} has contiguous axis {}, vectors of {} and {} warps",
                     shape_text(shape), contiguous_axis, vector, warps));
  }
  int unplaced = warps * kWarpSize;
  vector = static_cast<int>(
      power_of_two_factor(shape[contiguous_axis], std::bit_floor(static_cast<unsigned>(vector))));
  const double elements = std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
  while (vector > 1 && elements < 1.0 * vector * unplaced) vector /= 2;

  std::vector<int> order{contiguous_axis};
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (axis != contiguous_axis) order.push_back(axis);
  }
  Digits registers{{vector, contiguous_axis, 1}};
  Digits threads;
  for (int axis : order) {
    const int step = axis == contiguous_axis ? vector : 1;
    const auto covering = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(shape[axis] / step)));
    const auto across = static_cast<int>(power_of_two_factor(unplaced, covering));
    threads.push_back({across, axis, step});
    registers.push_back({static_cast<int>(ceil_div(shape[axis], step * across)), axis, step * across});
    unplaced /= across;
  }
  threads.push_back({unplaced});
  return {shape, std::move(registers), std::move(threads)};
}

// PTX manual, "Matrix Fragments for mma.m16n8k16" and its neighbours.

Layout Layout::accumulator(const Shape& shape, int warps_down, int warps_across) {
  const auto [down, across] =
      repeats_of(shape, int64_t{warps_down} * kRowsPerWarp, int64_t{warps_across} * 8);
  return {shape,
          {{2, 1, 1}, {2, 0, 8}, {across, 1, 8}, {down, 0, warps_down * kRowsPerWarp}},
          {{4, 1, 2}, {8, 0, 1}, {warps_down, 0, kRowsPerWarp}, {warps_across, 1, across * 8}}};
}

Layout Layout::mma_left(const Shape& shape, int bits, int warps_down, int warps_across) {
  const int packed = elements_in_register(bits);
  const auto [down, deep] = repeats_of(shape, int64_t{warps_down} * kRowsPerWarp, kMmaDepthBits / bits);
  return {shape,
          {{packed, 1, 1}, {2, 0, 8}, {2 * deep, 1, 4 * packed}, {down, 0, warps_down * kRowsPerWarp}},
          {{4, 1, packed}, {8, 0, 1}, {warps_down, 0, kRowsPerWarp}, {warps_across}}};
}

Layout Layout::mma_right(const Shape& shape, int bits, int warps_down, int warps_across) {
  const int packed = elements_in_register(bits);
  const auto [deep, across] = repeats_of(shape, kMmaDepthBits / bits, int64_t{warps_across} * 8);
  return {shape,
          {{packed, 0, 1}, {2, 0, 4 * packed}, {across, 1, 8}, {deep, 0, 8 * packed}},
          {{4, 0, packed}, {8, 1, 1}, {warps_down}, {warps_across, 1, across * 8}}};
}

namespace layout {
namespace {

/// Repeats a layout in as many more warps as make `warps`.
Layout spread_over(const Layout& layout, int warps) {
  Digits threads = layout.threads();
  threads.push_back({warps * kWarpSize / layout.thread_count()});
  return {layout.shape(), layout.registers(), threads};
}

}  // namespace

Layout mma_operand(const Layout& accumulator, const Shape& shape, int bits, bool is_left) {
  std::array<int, 2> warps{1, 1};
  for (const Digit& digit : lanes_and_warps(accumulator).second) {
    if (digit.axis != Digit::kReplicated) warps.at(digit.axis) *= digit.extent;
  }
  const Layout operand = (is_left ? Layout::mma_left : Layout::mma_right)(shape, bits, warps[0], warps[1]);
  if (!is_left || warps[1] > 1) return spread_over(operand, accumulator.thread_count() / kWarpSize);
  // Each warp has the rows that it has of the accumulator, which in tensor memory are not in order.
  Digits threads = lanes_and_warps(operand).first;
  for (const Digit& digit : lanes_and_warps(accumulator).second) threads.push_back(digit);
  return {shape, operand.registers(), threads};
}

Layout accumulator_for(const Shape& shape, int warps, bool prefers_squares) {
  std::pair<int, int> best;
  std::pair<int, int64_t> best_score{0, 0};
  for (int down = warps; down >= 1; --down) {
    if (warps % down != 0 || shape[0] % (down * kRowsPerWarp) != 0) continue;
    const auto across = static_cast<int>(std::gcd(warps / down, shape[1] / 8));
    const std::pair score(down * across, prefers_squares ? -(shape[0] / down + shape[1] / across) : 0);
    if (score > best_score) std::tie(best, best_score) = std::pair(std::pair(down, across), score);
  }
  return spread_over(Layout::accumulator(shape, best.first, best.second), warps);
}

std::optional<MatrixAccess> matrix_access(const Layout& layout, int element_bytes, int contiguous_axis) {
  if (element_bytes > 4) return std::nullopt;
  const int packed = 4 / element_bytes;
  MatrixAccess access{.instructions = layout.registers()};
  Digits threads = layout.threads();
  const Digit quad = take_digit(threads, 4).value_or(Digit());
  const Digit lines = take_digit(threads, 8).value_or(Digit());
  if (quad.stride != packed || lines.stride != 1 || quad.axis == lines.axis) return std::nullopt;
  if (packed > 1 && take_digit(access.instructions, packed) != Digit{packed, quad.axis, 1})
    return std::nullopt;
  access.is_transposed = contiguous_axis == lines.axis;
  if (access.is_transposed ? element_bytes != 2 : contiguous_axis != quad.axis) return std::nullopt;
  for (int axis = 0; axis < std::ssize(layout.shape()); ++axis) {
    if (layout.overhangs(axis)) return std::nullopt;
  }

  // Each group of eight lanes names the eight lines of one matrix.
  access.threads = {{8, access.is_transposed ? quad.axis : lines.axis, 1}};
  while (access.matrices < 4) {
    const std::optional<Digit> bit = take_digit(access.instructions, 2);
    if (!bit) break;
    access.threads.push_back(*bit);
    access.matrices *= 2;
  }
  access.threads.push_back({4 / access.matrices});
  access.threads.insert(access.threads.end(), threads.begin(), threads.end());
  return access;
}

// PTX manual, "Canonical Layouts" and "Matrix Descriptor Format".
uint64_t matrix_descriptor(const SharedLayout& layout, int depth_axis) {
  const uint64_t next_panel = layout.panel_stride();
  const uint64_t next_eight_lines = 8 * layout.panel_bytes;
  const bool is_swizzled = layout.swizzle_bytes != 0;
  uint64_t leading = next_panel;
  uint64_t stride = next_eight_lines;
  if (layout.contiguous_axis == depth_axis && is_swizzled)
    leading = 16;  // Unused, and assumed to encode as 1.
  if (layout.contiguous_axis != depth_axis && !is_swizzled) std::swap(leading, stride);
  const uint64_t mode = !is_swizzled                  ? 0
                        : layout.swizzle_bytes == 128 ? 1
                        : layout.swizzle_bytes == 64  ? 2
                                                      : 3;
  return leading >> 4 << 16 | stride >> 4 << 32 | mode << 62;
}

}  // namespace layout
}  // namespace smalt
