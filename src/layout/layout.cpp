#include <smalt/layout.h>

#include <algorithm>

#include "layout/algebra.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"
#include "support/target_limits.h"

namespace smalt {
namespace {

constexpr int64_t kMaxCount = 1 << 20;

/// Drops digits of one value and merges neighbours that count on, so that equal layouts have equal digits.
Digits normalized(const Digits& digits) {
  Digits merged;
  for (Digit digit : digits) {
    if (digit.axis == Digit::kReplicated) digit.stride = 0;
    if (digit.extent == 1) continue;
    if (!merged.empty() && merged.back().axis == digit.axis &&
        merged.back().extent * merged.back().stride == digit.stride) {
      merged.back().extent *= digit.extent;
    } else {
      merged.push_back(digit);
    }
  }
  return merged;
}

std::string digits_text(const Digits& digits) {
  std::string text;
  for (const Digit& digit : digits) {
    if (!text.empty()) text += ' ';
    text += digit.axis == Digit::kReplicated
                ? fmt::format("{}:same", digit.extent)
                : fmt::format("{}:{}@{}", digit.extent, digit.stride, digit.axis);
  }
  return text;
}

std::optional<std::string> broken_rule(const Shape& shape, const Digits& registers, const Digits& threads) {
  std::vector<Digits> by_axis(shape.size());
  for (const Digits* digits : {&registers, &threads}) {
    int64_t count = 1;
    for (const Digit& digit : *digits) {
      const bool is_copy = digit.axis == Digit::kReplicated && digits == &threads;
      count *= digit.extent;
      if (digit.extent < 1 || count > kMaxCount)
        return "the digits' extents must be positive, and count to at most 2^20";
      if (is_copy || digit.extent == 1) continue;
      if (digit.axis < 0 || digit.axis >= std::ssize(shape))
        return fmt::format("there is no axis {}", digit.axis);
      by_axis[digit.axis].push_back(digit);
    }
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::ranges::sort(by_axis[axis], {}, &Digit::stride);
    int64_t reach = 1;
    for (const Digit& digit : by_axis[axis]) {
      if (digit.stride != reach)
        return fmt::format("along axis {}, the next stride is {} but must be {}", axis, digit.stride, reach);
      reach *= digit.extent;
    }
    if (shape[axis] < 1 || reach < shape[axis] || reach > kMaxCount * kWarpSize) {
      return fmt::format("along axis {}, the digits count to {} but the extent is {}", axis, reach,
                         shape[axis]);
    }
  }
  Digits rest = normalized(threads);
  for (int lanes = 1; lanes < kWarpSize; lanes *= 2) {
    if (!layout::take_digit(rest, 2))
      return "the threads' first digits must be powers of two that make a warp of 32";
  }
  return std::nullopt;
}

int number_at(const Digits& digits, const Shape& position) {
  int number = 0;
  int weight = 1;
  for (const Digit& digit : digits) {
    if (digit.axis != Digit::kReplicated)
      number += static_cast<int>(position[digit.axis]) / digit.stride % digit.extent * weight;
    weight *= digit.extent;
  }
  return number;
}

}  // namespace

Layout::Layout(Shape shape, Digits registers, Digits threads)
    : shape_(std::move(shape)), registers_(std::move(registers)), threads_(std::move(threads)) {
  if (const auto rule = broken_rule(shape_, registers_, threads_)) {
    fail(ErrorCode::invalid_layout, {},
         fmt::format("{} is no layout of {}: {}", to_string(*this), shape_text(shape_), *rule));
  }
  registers_ = normalized(registers_);
  threads_ = normalized(threads_);
}

int Layout::register_count() const { return layout::count_of(registers_); }
int Layout::thread_count() const { return layout::count_of(threads_); }
Shape Layout::register_position(int index) const {
  return layout::position_of(registers_, index, shape_.size());
}
Shape Layout::thread_position(int thread) const {
  return layout::position_of(threads_, thread, shape_.size());
}
int Layout::register_at(const Shape& position) const { return number_at(registers_, position); }
int Layout::thread_at(const Shape& position) const { return number_at(threads_, position); }

bool Layout::overhangs(int axis) const {
  return register_position(register_count() - 1)[axis] + thread_position(thread_count() - 1)[axis] >=
         shape_[axis];
}

int Layout::vector_width(int axis, int limit) const {
  if (registers_.empty() || registers_[0].axis != axis || registers_[0].stride != 1) return 1;
  return static_cast<int>(power_of_two_factor(registers_[0].extent | shape_[axis], limit));
}

std::string to_string(const Layout& layout) {
  return fmt::format("registers({}) threads({})", digits_text(layout.registers()),
                     digits_text(layout.threads()));
}

}  // namespace smalt
