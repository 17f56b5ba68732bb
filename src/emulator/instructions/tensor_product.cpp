#include "emulator/instructions/tensor_product.h"

#include <fmt/core.h>

#include <algorithm>

#include "emulator/instructions/tensor_core.h"
#include "emulator/machine/cluster.h"
#include "emulator/numeric/lane_math.h"

namespace smalt::emulator {
namespace {

constexpr uint32_t kMaxWords = 2 * TensorProduct::kRowWords;
constexpr uint32_t kMaxDepth = 8 * kMaxWords;
constexpr uint32_t kMaxScales = 4;

/// An operand with its lines side by side: the lanes of A, or the columns of B. Like the panels of `wgmma`,
/// it is widened with the first elements of all words first, so step `s` along K comes from word `s % words`.
struct Panel {
  uint32_t* words() { return reinterpret_cast<uint32_t*>(storage.data()); }
  void widen(const Type& type, uint32_t word_count) {
    widen_elements(type, storage.data(), word_count / kWarpSize, values.data());
  }

  std::array<Lanes, kMaxWords * kMaxColumns / kWarpSize> storage;
  alignas(64) std::array<float, kMaxDepth * kMaxColumns> values;
};

struct Workspace {
  Panel a;
  Panel b;
  alignas(64) std::array<float, kMaxDepth * kMaxColumns> scaled_b;
  /// Laid out as tensor memory is.
  std::array<uint32_t, kMaxColumns * kTensorLanes> sums;
};

/// The arithmetic of one block.
class PartProduct {
 public:
  PartProduct(const TensorProduct& product, const TensorProduct::Part& part, Workspace& space)
      : product_(product), part_(part), memory_(part.block->tensor_memory), space_(space) {}

  void compute() {
    gather_a();
    if (product_.metadata_column) spread_a();
    space_.a.widen(*product_.a.type, product_.depth_words() * kTensorLanes);
    if (product_.negates) {
      for (uint32_t index = 0; index < product_.depth() * kTensorLanes; ++index) space_.a.values[index] *= -1;
    }
    for (int strip : each_bit(product_.strips())) {
      const float* b = &space_.b.values[product_.first_column(strip)];
      if (product_.scale_count > 0) {
        scale_a(strip);
        if (strip % 2 == 0) scale_b(strip, b);
        b = space_.scaled_b.data();
      }
      accumulate(strip, b);
    }
  }

 private:
  void gather_a() {
    constexpr uint32_t kWords = TensorProduct::kRowWords;
    uint32_t* words = space_.a.words();
    if (part_.a == nullptr) {
      std::copy_n(memory_.column(product_.a_column), kWords * kTensorLanes, words);
      return;
    }
    part_.a->read_words(part_.block->shared_memory.data(), product_.a.padded_bits, words, kTensorLanes);
    // Rows only ever move to higher lanes, so the last strip goes first.
    for (uint32_t strip = kStrips; product_.rows < kTensorLanes && --strip > 0;) {
      for (uint32_t word = 0; word < kWords && product_.first_row(strip) != strip * kStripLanes; ++word) {
        std::copy_n(words + cell_index(product_.first_row(strip), word), kStripLanes,
                    words + cell_index(strip * kStripLanes, word));
      }
    }
  }

  /// The four bits of metadata that place the two kept units of a row's `chunk`th four.
  uint32_t positions(uint32_t lane, uint32_t chunk) const {
    const uint32_t* cells = memory_.column(*product_.metadata_column);
    if (product_.a.type->bits <= 8) return cells[cell_index(lane, chunk / 8)] >> chunk % 8 * 4 & 15;
    // Two rows that are 8 apart share their two cells, with the first half of K in the lower lane.
    return cells[(lane & ~8U) + chunk / 4 * 8] >> (chunk % 4 * 4 + (lane & 8) * 2) & 15;
  }

  void check_positions(uint32_t lane, uint32_t bits, bool places_zeros) const {
    constexpr auto set_of = [](auto... values) { return ((1U << values) | ...); };
    const uint32_t valid = product_.a.type->bits == 32
                               ? set_of(0b0100, 0b1110)
                               : set_of(0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b0110, 0b1110);
    Launch& launch = part_.block->cluster.launch;
    if ((valid >> bits & 1) != 0 || !launch.options.check ||
        (part_.undefined_metadata[lane / kWarpSize] & lane_bit(lane % kWarpSize)) != 0) {
      return;
    }
    const auto fault = [&] {
      return Fault(
          FaultKind::illegal, launch.code.place(product_.pc),
          fmt::format("the metadata of the row in lane {} of {} holds {:#06b}, which has no meaning\n  in {}",
                      lane, part_.block->name(), bits, launch.code.describe(product_.pc)),
          "name two different positions, the lower one in the low bits, even where A is zero");
    };
    if (!places_zeros) throw fault();
    launch.bend(Bend::invalid_metadata_of_zeros, fault);
  }

  /// Makes a sparse A dense. A unit is an element, except that it is half a tf32 or two of four bits.
  void spread_a() {
    const uint32_t unit_bits = product_.a.type->bits <= 8 ? 8 : 16;
    const uint32_t chunk_words = unit_bits / 8;
    const uint64_t mask = (1 << unit_bits) - 1;
    uint32_t* words = space_.a.words();
    for (int strip : each_bit(product_.strips())) {
      for (uint32_t lane = strip * kStripLanes; lane < (strip + 1) * kStripLanes; ++lane) {
        for (uint32_t chunk = kMaxWords / chunk_words; chunk-- > 0;) {
          const uint32_t start = chunk * 2 * unit_bits;
          const uint32_t kept = words[cell_index(lane, start / 32)] >> start % 32;
          const uint32_t bits = positions(lane, chunk);
          const uint64_t dense = (kept & mask) << bits % 4 * unit_bits | (kept >> unit_bits & mask)
                                                                             << bits / 4 * unit_bits;
          check_positions(lane, bits, dense == 0);
          for (uint32_t word = 0; word < chunk_words; ++word)
            words[cell_index(lane, chunk * chunk_words + word)] = dense >> 32 * word;
        }
      }
    }
  }

  /// Multiplies `count` lines of a panel by their scales, which are in the cells that `cell_of(line)` gives.
  template <typename CellOf>
  void scale(const TensorProduct::Operand& operand, uint32_t count, CellOf cell_of, const float* from,
             float* to, uint32_t stride) const {
    const uint32_t mask = product_.scale_type->name == "e4m3" ? 0x7f : 0xff;  // Its scales have no sign.
    std::array<std::array<float, kMaxColumns>, kMaxScales> scales;
    for (uint32_t index = 0; index < product_.scale_count; ++index) {
      for (uint32_t line = 0; line < count; ++line) {
        const uint32_t bits = memory_.cells[cell_of(line)] >> 8 * (operand.scale_byte + index) & mask;
        scales[index][line] = static_cast<float>(to_real(*product_.scale_type, bits));
      }
    }
    const uint32_t words = product_.depth_words();
    for (uint32_t step = 0; step < product_.depth(); ++step, from += stride, to += stride) {
      const auto& factors = scales[step % words * product_.scale_count / words];
      for (uint32_t line = 0; line < count; ++line) to[line] = from[line] * factors[line];
    }
  }

  void scale_a(uint32_t strip) {
    const uint32_t first = cell_index(strip * kStripLanes, product_.a_scale_area(strip).column);
    float* values = &space_.a.values[strip * kStripLanes];
    scale(product_.a, kStripLanes, [&](uint32_t row) { return first + row; }, values, values, kTensorLanes);
  }

  void scale_b(uint32_t strip, const float* values) {
    const auto cell_of = [&](uint32_t column) {
      return cell_index(strip * kStripLanes + column % kWarpSize,
                        product_.b.scale_column + column / kWarpSize);
    };
    scale(product_.b, product_.width(), cell_of, values, space_.scaled_b.data(), product_.columns);
  }

  uint32_t added(uint32_t old, float sum) const {
    const float share = product_.kept_share;
    if (share == 0) old = 0;
    if (product_.accumulator->is_float()) {
      return product_.accumulator->bits == 16 ? round_to_f16(widen_f16(old) * share + sum)
                                              : as_bits(as_float(old) * share + sum);
    }
    return add_integers(old, sum, product_.saturates);
  }

  void accumulate(uint32_t strip, const float* b) {
    const uint32_t first = strip * kStripLanes;
    const uint32_t enabled =
        part_.enabled[first / kWarpSize] >> first % kWarpSize & lane_range(0, kStripLanes);
    uint32_t* d = memory_.column(product_.d.column) + first;
    const bool is_in_place = product_.accumulator->name == "f32" && enabled == lane_range(0, kStripLanes) &&
                             (product_.kept_share == 0 || product_.kept_share == 1);
    uint32_t* sums = is_in_place ? d : space_.sums.data();
    for (uint32_t column = 0; (!is_in_place || product_.kept_share == 0) && column < product_.width();
         ++column)
      std::fill_n(sums + cell_index(0, column), kStripLanes, 0);
    accumulate_strip({.a = &space_.a.values[first],
                      .b = b,
                      .sums = sums,
                      .lane_stride = kTensorLanes,
                      .b_stride = product_.columns},
                     product_.depth(), product_.width());
    for (uint32_t column = 0; !is_in_place && column < product_.width(); ++column) {
      for (int lane : each_bit(enabled)) {
        const uint32_t cell = cell_index(lane, column);
        d[cell] = added(d[cell], as_float(sums[cell]));
      }
    }
  }

  const TensorProduct& product_;
  const TensorProduct::Part& part_;
  TensorMemory& memory_;
  Workspace& space_;
};

}  // namespace

void TensorProduct::compute() const {
  thread_local const auto space = std::make_unique<Workspace>();
  for (uint32_t index = 0; index < block_count; ++index) {
    parts[index].b->read_words(parts[index].block->shared_memory.data(), b.padded_bits,
                               space->b.words() + index * columns / block_count, columns);
  }
  space->b.widen(*b.type, depth_words() * columns);
  for (uint32_t index = 0; index < block_count; ++index) PartProduct(*this, parts[index], *space).compute();
}

}  // namespace smalt::emulator
