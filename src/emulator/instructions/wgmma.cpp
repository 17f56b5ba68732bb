#include <fmt/core.h>

#include <cstring>

#include "emulator/checks/accessor.h"
#include "emulator/decode/builder.h"
#include "emulator/instructions/box.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/matrix_tile.h"
#include "emulator/instructions/tensor_core.h"
#include "emulator/limits.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

constexpr int kRows = kWarpRows * kWarpsPerWarpgroup;
constexpr int kFragmentRegisters = 4;

struct WgmmaOperands {
  MatrixForm form;
  std::vector<Register> accumulators;
  std::vector<Register> fragments;  ///< Empty when A is in shared memory.
  Register a_descriptor;
  Register b_descriptor;
  Register keeps;
  bool negates = false;
  bool transposes_a = false;
  bool transposes_b = false;
};

uint64_t uniform_descriptor(const Warp& warp, Register descriptor) {
  const Lanes* halves = &warp.registers[descriptor.slot];
  if ((lanes_holding(halves[0], halves[0][0]) & lanes_holding(halves[1], halves[1][0])) != kAllLanes)
    warp.fail(FaultKind::illegal, kAllLanes,
              "has a matrix descriptor that other lanes of its warp do not share");
  return warp.read(descriptor, 0);
}

std::shared_ptr<const MatrixTile> tile_of(Warp& warp, uint64_t descriptor, int lines, bool is_transposed) {
  return MatrixTile::of(warp, 0, warp.block, descriptor,
                        {.lines = lines, .transposed_bytes = is_transposed ? 2 : 0});
}

template <typename T>
T read_shared(const std::byte* shared, uint32_t address) {
  T value;
  std::memcpy(&value, shared + address, sizeof(value));
  return value;
}

/// Reads shared memory only when it is computed, at the wait, so a buffer that is refilled too early shows.
class WarpgroupProduct : public Product {
 public:
  WarpgroupProduct(Warp& warp, const WgmmaOperands& operands)
      : operands_(operands),
        block_(warp.block),
        first_warp_(warp.index / kWarpsPerWarpgroup * kWarpsPerWarpgroup),
        pc_(warp.pc),
        descriptors_(descriptors_of(warp)) {
    if (operands.fragments.empty()) a_ = tile_of(warp, descriptors_.first, kRows, operands.transposes_a);
    b_ = tile_of(warp, descriptors_.second, operands.form.columns, operands.transposes_b);
  }

  /// Takes what the product needs from the registers of `warp`, whose `number`th it is.
  void issue(Warp& warp, uint32_t number) {
    if (descriptors_of(warp) != descriptors_) {
      warp.fail(FaultKind::illegal, kAllLanes,
                "has a matrix descriptor that other warps of its warpgroup do not share");
    }
    Part& part = parts_[warp.index - first_warp_];
    part.keeps = warp.truth(operands_.keeps);
    for (size_t index = 0; index < operands_.fragments.size(); ++index) {
      part.fragments[index] = warp.registers[operands_.fragments[index].slot];
    }
    if (warp.is_checked) check(warp, number, part);
  }

  void compute(uint32_t warps) override {
    if (warps == 0) return;
    RightPanel right(operands_.form);
    const WideColumns b = gather_b(right);
    for (int position : each_bit(warps)) {
      Warp& warp = block_.warps[first_warp_ + position];
      const Part& part = parts_[position];
      std::array<Lanes*, kMaxColumns / 2> accumulators;
      for (size_t index = 0; index < operands_.accumulators.size(); ++index) {
        accumulators[index] = &warp.registers[operands_.accumulators[index].slot];
        if (part.keeps != kAllLanes) warp.fill(operands_.accumulators[index], ~part.keeps, 0);
      }
      LeftPanel left;
      gather_a(left, position);
      const MatrixForm& form = operands_.form;
      const float* a = left.widen(form, operands_.negates);
      multiply_add(form, accumulators.data(),
                   [&](Lanes* const* wide) { accumulate_product(a, b, form.depth, form.columns, wide); });
    }
  }

 private:
  struct Part {
    std::array<Lanes, kFragmentRegisters> fragments;
    LaneMask keeps;
  };

  std::pair<uint64_t, uint64_t> descriptors_of(const Warp& warp) const {
    return {operands_.fragments.empty() ? uniform_descriptor(warp, operands_.a_descriptor) : 0,
            uniform_descriptor(warp, operands_.b_descriptor)};
  }

  void check(Warp& warp, uint32_t number, const Part& part) const {
    RegisterState& state = warp.register_state;
    const MatrixForm& form = operands_.form;
    state.begin_wgmma(operands_.accumulators, operands_.fragments, number, form.columns << 8 | form.depth);
    Stamp stamp = warp.stamp(warp.warpgroup().agent, number, false);
    stamp.in_async_proxy = stamp.is_collective = true;

    if (part.keeps != kAllLanes) {
      for (Register accumulator : operands_.accumulators) state.define(accumulator, ~part.keeps);
    }
    for (const MatrixTile* tile : {a_.get(), b_.get()}) {
      if (tile == nullptr) continue;
      Accessor accessor(warp, *tile->region, stamp, kAllLanes);
      accessor.check_chunks(tile->footprint);
      if (issued == 0) accessor.record_chunks(tile->footprint);
      if (accessor.saw_unwritten()) mark_unwritten_lines(warp, *tile, tile == a_.get());
    }
    for (size_t index = 0; index < operands_.fragments.size(); ++index) {
      const Register fragment = operands_.fragments[index];
      if (state.undefined(fragment) == 0) continue;
      UndefinedLines lines;
      lines.add_rows(index, state.undefined(fragment));
      for (size_t result = 0; result < operands_.accumulators.size(); ++result) {
        state.assign(operands_.accumulators[result], lines.lanes_of(form, result), kAllLanes, fragment);
      }
    }
  }

  void mark_unwritten_lines(Warp& warp, const MatrixTile& tile, bool is_a) const {
    UndefinedLines lines;
    const auto [unwritten_lines, unwritten] = tile.find_unwritten();
    if (is_a)
      lines.rows = MatrixTile::warp_of(unwritten_lines, (warp.index - first_warp_) * kWarpRows) &
                   lane_range(0, kWarpRows);
    if (!is_a) lines.columns = unwritten_lines;
    for (size_t index = 0; index < operands_.accumulators.size(); ++index) {
      const LaneMask lanes = lines.lanes_of(operands_.form, index);
      if (lanes != 0)
        warp.register_state.mark_loaded(operands_.accumulators[index], lanes, pc_, *tile.region, unwritten);
    }
  }

  void gather_a(LeftPanel& panel, int position) const {
    if (a_ == nullptr) {
      panel.fragments = parts_[position].fragments;
      return;
    }
    const std::byte* shared = block_.shared_memory.data();
    for (int row = 0; row < kWarpRows; ++row) {
      const int line = position * kWarpRows + row;
      if (a_->is_transposed()) {
        const auto element = [&](int k) -> uint32_t {
          return read_shared<uint16_t>(shared, a_->eight_lines(line / 8, k) + line % 8 * 2);
        };
        for (int word = 0; word < kMaxDepthWords; ++word)
          panel.half_row(row, word / 4)[word % 4] = element(2 * word + 1) << 16 | element(2 * word);
        continue;
      }
      for (int half = 0; half < 2; ++half) {
        std::memcpy(panel.half_row(row, half), shared + a_->half_line(line, half), kPieceBytes);
      }
    }
  }

  WideColumns gather_b(RightPanel& panel) const {
    const std::byte* shared = block_.shared_memory.data();
    const MatrixTile& tile = *b_;
    const int columns = operands_.form.columns;
    if (tile.is_transposed()) {
      for (int k = 0; k < operands_.form.depth; ++k) {
        uint32_t* row = panel.row(k);
        for (int group = 0; group < columns / 8; ++group)
          std::memcpy(row + 4 * group, shared + tile.eight_lines(group, k), kPieceBytes);
      }
      return panel.widen_rows();
    }
    for (int column = 0; column < columns; ++column) {
      for (int half = 0; half < 2; ++half) {
        const auto words = read_shared<std::array<uint32_t, 4>>(shared, tile.half_line(column, half));
        for (int word = 0; word < 4; ++word) panel.set(column, 4 * half + word, words[word]);
      }
    }
    return panel.widen();
  }

  const WgmmaOperands& operands_;
  Block& block_;
  uint32_t first_warp_;
  uint32_t pc_;
  std::pair<uint64_t, uint64_t> descriptors_;
  std::shared_ptr<const MatrixTile> a_;
  std::shared_ptr<const MatrixTile> b_;
  std::array<Part, kWarpsPerWarpgroup> parts_;
};

void issue(Warp& warp, const WgmmaOperands& operands) {
  Warpgroup& warpgroup = warp.warpgroup();
  if (warpgroup.agent.lanes == 0) warpgroup.agent = warp.block.cluster.new_agent();
  std::unique_ptr<Product>& product = warpgroup.next_product(warp);
  if (product == nullptr) product = std::make_unique<WarpgroupProduct>(warp, operands);
  static_cast<WarpgroupProduct&>(*product).issue(warp, warpgroup.issued_by(warp) + 1);
  warpgroup.issue(warp);
  if (warp.is_checked) warp.order.pass_on_waits(kAllLanes, warpgroup.waits);
  if (Profiler* profiler = warp.block.cluster.profiler.get()) {
    profiler->count_product(warp.pc, kWarpRows * operands.form.columns * operands.form.depth);
  }
}

void prepare(Decoder& decoder) {
  if (decoder.builder().target() != "sm_90a")
    decoder.fail(fmt::format("needs sm_90a, but the target is {}", decoder.builder().target()));
  decoder.require({"sync", "aligned"});
  decoder.builder().code().has_wgmma = true;
  decoder.instruction().gather = Gather::warp;
}

void perform_together(Decoder& decoder, std::function<void(Warp&)> effect) {
  decoder.perform([effect = std::move(effect)](Warp& warp, LaneMask lanes) {
    warp.warpgroup().join(warp, lanes);
    effect(warp);
  });
}

void decode_mma(Decoder& decoder) {
  prepare(decoder);
  WgmmaOperands operands{MatrixForm(decoder)};
  const MatrixForm& form = operands.form;
  if (form.rows != kRows || form.columns < 8 || form.columns > kMaxColumns || form.columns % 8 != 0 ||
      form.depth * form.a->bits != 32 * kMaxDepthWords || form.a->bits < 8 || form.a->bits > 32) {
    decoder.unsupported();
  }
  if (!form.a->is_float() && form.columns > 32 && form.columns % 16 != 0)
    decoder.fail("past 32, the N of an integer product must be a multiple of 16");
  decoder.require_no_modifiers();
  const Type& word = type_named("b32");
  operands.accumulators = decoder.results(word, form.accumulator_count());
  if (decoder.peek_operand().parts.size() > 1) {
    operands.fragments = decoder.sources(word, kFragmentRegisters);
  } else {
    operands.a_descriptor = decoder.demand(type_named("b64"));
  }
  operands.b_descriptor = decoder.demand(type_named("b64"));
  operands.keeps = decoder.demand(type_named("pred"));
  for (int scale = 0; scale < (form.a->is_float() ? 2 : 0); ++scale) {
    const auto factor = static_cast<int64_t>(decoder.immediate());
    if (factor != 1 && factor != -1) decoder.fail("a scale must be 1 or -1");
    operands.negates ^= factor < 0;
  }
  if (form.a->bits == 16 && operands.fragments.empty()) operands.transposes_a = decoder.immediate(1) != 0;
  if (form.a->bits == 16) operands.transposes_b = decoder.immediate(1) != 0;

  for (const auto* registers : {&operands.accumulators, &operands.fragments}) {
    for (Register reg : *registers) decoder.builder().roles().wgmma_operands.push_back(reg);
  }
  decoder.instruction().taint = Taint::own_rule;
  perform_together(decoder, [operands](Warp& warp) { issue(warp, operands); });
}

/// A product needs all four warps, so a wait lasts until the others have issued it too. After that any of
/// them may tell another thread that the operands are free.
void decode_wait(Decoder& decoder) {
  prepare(decoder);
  const uint32_t pending = decoder.immediate(limits::kPendingGroups - 1);
  decoder.perform([pending](Warp& warp, LaneMask lanes) {
    Warpgroup& warpgroup = warp.warpgroup();
    const uint32_t last = warp.product_groups.finished(0, pending);
    if (!warpgroup.finish(last)) return warp.suspend(lanes, warpgroup, Resume::retry);
    warpgroup.join(warp, lanes);
    warp.finished_products = std::max(warp.finished_products, last);
    if (!warp.is_checked || last == 0) return;
    warp.order.learn(lanes, warpgroup.agent, last);
    warp.order.learn_waits(lanes, warpgroup.waits);
  });
}

}  // namespace

void add_wgmma(InstructionSet& set) {
  set.add("wgmma.mma_async", decode_mma);
  set.add("wgmma.wait_group", decode_wait);
  set.add("wgmma.fence", [](Decoder& decoder) {
    prepare(decoder);
    perform_together(decoder, [](Warp& warp) { warp.register_state.fence_wgmma(); });
  });
  set.add("wgmma.commit_group", [](Decoder& decoder) {
    prepare(decoder);
    perform_together(decoder, [](Warp& warp) {
      warp.register_state.commit_wgmma();
      warp.product_groups.commit(lane_bit(0), warp.warpgroup().issued_by(warp));
    });
  });
}

}  // namespace smalt::emulator
