#include "layout/layout.h"

#include <algorithm>

#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt::layout {
namespace {

Digits without_trivial(Digits digits) {
  std::erase_if(digits, [](const Digit& digit) { return digit.extent == 1; });
  return digits;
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

Layout::Layout(Shape shape, Digits registers, Digits threads)
    : shape_(std::move(shape)),
      registers_(without_trivial(std::move(registers))),
      threads_(without_trivial(std::move(threads))) {}

int Layout::register_at(const Shape& offset) const {
  int index = 0;
  int weight = 1;
  for (const Digit& digit : registers_) {
    index += offset[digit.axis] / digit.stride % digit.extent * weight;
    weight *= digit.extent;
  }
  return index;
}

bool Layout::overhangs(int axis) const {
  int64_t last = 0;
  for (const Digits* digits : {&registers_, &threads_}) {
    for (const Digit& digit : *digits) last += digit.axis == axis ? (digit.extent - 1) * digit.stride : 0;
  }
  return last >= shape_[axis];
}

Layout Layout::projected(const Shape& shape, const std::vector<int>& kept) const {
  Digits registers;
  for (const Digit& digit : registers_) {
    if (kept[digit.axis] >= 0) registers.push_back({digit.extent, kept[digit.axis], digit.stride});
  }
  Digits threads;
  for (const Digit& digit : threads_) {
    const bool is_kept = digit.axis != Digit::kReplicated && kept[digit.axis] >= 0;
    threads.push_back(is_kept ? Digit{digit.extent, kept[digit.axis], digit.stride} : Digit{digit.extent});
  }
  return {shape, std::move(registers), std::move(threads)};
}

Layout Layout::cropped(const Shape& shape) const {
  Digits registers = registers_;
  for (Digit& digit : registers) {
    digit.extent = std::min<int>(digit.extent, ceil_div(shape[digit.axis], digit.stride));
  }
  return {shape, std::move(registers), threads_};
}

int Layout::vector_width(int axis, int limit) const {
  if (registers_.empty() || registers_[0].axis != axis || registers_[0].stride != 1) return 1;
  return power_of_two_factor(registers_[0].extent | shape_[axis], limit);
}

std::string to_string(const Layout& layout) {
  return fmt::format("registers({}) threads({})", digits_text(layout.registers()),
                     digits_text(layout.threads()));
}

}  // namespace smalt::layout
