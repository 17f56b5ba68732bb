#include "layout/conversion.h"

#include <algorithm>
#include <bit>
#include <set>
#include <tuple>

#include "layout/algebra.h"
#include "support/arithmetic.h"
#include "support/target_limits.h"

namespace smalt::layout {
namespace {

constexpr int kBankRowBytes = 128;
constexpr int kBankBytes = 4;

/// An axis, and a bit of the position along it.
using Bit = std::pair<int, int>;

int log2_of(int64_t power_of_two) { return std::countr_zero(static_cast<uint64_t>(power_of_two)); }

/// The bits that vary among the first 2^count lanes, which shared memory serves together.
std::vector<Bit> lane_bits(const Layout& layout, int count) {
  std::vector<Bit> bits;
  const Digits lanes = lanes_and_warps(layout).first;
  for (int lane_bit = 0; lane_bit < count; ++lane_bit) {
    const Digit& digit = lanes[lane_bit];
    const bool is_bit = digit.axis != Digit::kReplicated && digit.stride < layout.shape()[digit.axis];
    if (is_bit) bits.emplace_back(digit.axis, log2_of(digit.stride));
  }
  return bits;
}

bool has(const std::vector<Bit>& bits, const Bit& bit) { return std::ranges::find(bits, bit) != bits.end(); }

}  // namespace

bool WarpExchange::is_renaming() const {
  return stays_in_lane && first_registers.size() == 1 &&
         std::ranges::all_of(sources, [](const Source& source) { return source.thread == 0; });
}

std::optional<WarpExchange> plan_exchange(const Layout& from, const Layout& to) {
  // Each choice of first register costs a shuffle and a select for every register.
  constexpr size_t kMostChoices = 4;
  WarpExchange exchange;
  std::vector<Shape> offsets;
  for (int index = 0; index < to.register_count(); ++index) {
    const Shape& offset = offsets.emplace_back(to.register_position(index));
    exchange.sources.push_back({from.thread_at(offset), from.register_at(offset)});
  }
  if (from.threads() == to.threads()) {
    exchange.first_registers = {0};
    return exchange;
  }

  std::set<int> first_registers;
  for (int thread = 0; thread < to.thread_count(); ++thread) {
    const Shape first = to.thread_position(thread);
    // Of the threads that hold copies, the one nearest to this.
    const int copy = thread - from.thread_at(from.thread_position(thread));
    const int first_thread = from.thread_at(first);
    const int first_register = from.register_at(first);
    first_registers.insert(first_register);
    exchange.stays_in_lane &= first_thread + copy == thread;
    Shape position = first;
    for (size_t index = 0; index < offsets.size(); ++index) {
      std::ranges::transform(first, offsets[index], position.begin(), std::plus());
      const auto [further_thread, further_register] = exchange.sources[index];
      const int holder = first_thread + further_thread;
      if ((holder + copy) / kWarpSize != thread / kWarpSize || from.thread_at(position) != holder ||
          from.register_at(position) != first_register + further_register) {
        return std::nullopt;
      }
    }
  }
  if (first_registers.size() > kMostChoices) return std::nullopt;
  exchange.first_registers.assign(first_registers.begin(), first_registers.end());
  return exchange;
}

ScratchLayout::ScratchLayout(const Layout& from, const Layout& to, int element_bits)
    : element_bytes_(element_bits / 8), bit_masks_(from.shape().size()) {
  if (!from.registers().empty()) vector_axis_ = from.registers()[0].axis;
  const int most = 128 / element_bits;
  int vector = std::min(from.vector_width(vector_axis_, most), to.vector_width(vector_axis_, most));
  if (vector * element_bytes_ < kBankBytes) std::tie(vector, element_bytes_) = std::pair(1, kBankBytes);
  vector_bytes_ = vector * element_bytes_;
  const int bank_bits = log2_of(kBankRowBytes / vector_bytes_);
  const std::vector<Bit> writers = lane_bits(from, bank_bits);
  const std::vector<Bit> readers = lane_bits(to, bank_bits);

  // From the lowest offset bit up: the vector, the writing lanes, the reading lanes, and whatever lies
  // between.
  std::vector<Bit> order;
  order.reserve(log2_of(vector));
  for (int bit = 0; bit < log2_of(vector); ++bit) order.emplace_back(vector_axis_, bit);
  const auto place = [&](const Bit& bit) {
    if (!has(order, bit)) order.push_back(bit);
  };
  std::ranges::for_each(writers, place);
  std::ranges::for_each(readers, place);
  for (const auto& [axis, highest] : std::vector<Bit>(order)) {
    for (int bit = 0; bit < highest; ++bit) place({axis, bit});
  }

  // A reading lane's bit that lies above the banks also flips a bank bit that no reading lane has.
  std::vector<int> spare_banks;
  for (int rank = 0; rank < std::ssize(order); ++rank) {
    const auto [axis, bit] = order[rank];
    int mask = element_bytes_ << rank;
    if (mask >= vector_bytes_ && mask < kBankRowBytes && !has(readers, order[rank]))
      spare_banks.push_back(mask);
    if (mask >= kBankRowBytes && has(readers, order[rank])) {
      mask |= spare_banks.back();
      spare_banks.pop_back();
    }
    bit_masks_[axis].resize(std::max<size_t>(bit_masks_[axis].size(), bit + 1));
    bit_masks_[axis][bit] = mask;
  }

  bytes_ = int64_t{element_bytes_} << order.size();
  bank_mask_ = static_cast<int>(std::min<int64_t>(bytes_, kBankRowBytes)) - 1;
  for (size_t axis = 0; axis < bit_masks_.size(); ++axis) {
    block_strides_.push_back(bytes_);
    bytes_ *= ceil_div(from.shape()[axis], int64_t{1} << bit_masks_[axis].size());
  }
}

int64_t ScratchLayout::offset_of(const Shape& position) const {
  int64_t within = 0;
  int64_t block = 0;
  for (size_t axis = 0; axis < position.size(); ++axis) {
    const std::vector<int>& masks = bit_masks_[axis];
    for (size_t bit = 0; bit < masks.size(); ++bit) within ^= (position[axis] >> bit & 1) * masks[bit];
    block += (position[axis] >> masks.size()) * block_strides_[axis];
  }
  return block + within;
}

}  // namespace smalt::layout
