#include <algorithm>
#include <cmath>
#include <cstring>

#include "emulator/checks/accessor.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/lane_access.h"
#include "emulator/instructions/tensor_core.h"
#include "emulator/machine/cluster.h"
#include "emulator/numeric/warp_kernels.h"

namespace smalt::emulator {
namespace {

/// An 8 x 8 matrix of 16-bit elements. As a fragment, lane 4r + c holds elements 2c and 2c + 1 of row r, so
/// the register's words are the rows in order.
constexpr int kMatrixRows = 8;
constexpr uint32_t kRowBytes = 16;

enum class MatrixKind : uint8_t { halves, bytes_16x16, bytes_16x8 };

struct MatrixTransfer {
  MatrixTransfer(Decoder& decoder, MatrixKind matrix_kind)
      : kind(matrix_kind),
        count((kind == MatrixKind::bytes_16x16 ? 2 : 1) << decoder.require_one_of({"x1", "x2", "x4"})),
        transposes(decoder.take("trans")),
        space(decoder.take_space()) {
    decoder.instruction().gather = Gather::warp;
    if (kind == MatrixKind::halves) return;
    decoder.require_architecture(100);
    if (!transposes || count > 4) decoder.unsupported();
  }

  /// Where a byte of the row that `giver` names lies among the bytes of the registers, taken as `Lanes`. For
  /// matrices of bytes the manual only draws it, and this follows CuTe's `Copy_Traits`.
  int fragment_byte(int giver, int byte) const {
    const int row = giver % kMatrixRows;
    const auto at = [](int reg, int lane, int offset) { return (reg * kWarpSize + lane) * 4 + offset; };
    switch (kind) {
      case MatrixKind::bytes_16x16:
        return at(giver / 16 * 2 + byte / 8, byte % 8 * 4 + giver % 16 / 4, giver % 4);
      case MatrixKind::bytes_16x8:
        return at(giver / kMatrixRows, byte % 8 * 4 + row / 2, byte / 8 * 2 + row % 2);
      default:
        return transposes ? at(giver / kMatrixRows, byte / 2 * 4 + row / 2, row % 2 * 2 + byte % 2)
                          : giver * kRowBytes + byte;
    }
  }

  /// Turns the rows, one after another, into the registers, or the other way round.
  void rearrange(std::array<Lanes, 4>& matrices, bool to_registers) const {
    if (kind == MatrixKind::halves) {
      for (int index = 0; transposes && index < count; ++index) matrices[index] = transposed(matrices[index]);
      return;
    }
    const auto before = std::bit_cast<std::array<std::byte, sizeof(matrices)>>(matrices);
    auto* after = reinterpret_cast<std::byte*>(matrices.data());
    for (int index = 0; index < count * sizeof(Lanes); ++index) {
      const int other = fragment_byte(index / kRowBytes, index % kRowBytes);
      after[to_registers ? other : index] = before[to_registers ? index : other];
    }
  }

  /// The lanes that give the address of a row.
  LanePlaces rows(Warp& warp, LaneMask lanes, bool is_write) const {
    warp.require_whole(lanes);
    const LaneMask givers = lane_range(0, count * kMatrixRows);
    if (warp.is_checked) warp.register_state.demand(address.base, givers, "takes an address from");
    return {warp, address, givers, {kRowBytes, kRowBytes, is_write}};
  }

  /// The other lanes' addresses may be anything.
  void take_address(Decoder& decoder) {
    address = decoder.address(space);
    decoder.instruction().sources.push_back(address.base);
    decoder.instruction().demands.clear();
  }

  MatrixKind kind;
  /// Of registers, each for eight rows.
  int count;
  bool transposes;
  Space space;
  Address address;
  std::vector<Register> registers;
};

void require_shared(const Warp& warp, const LanePlaces& places) {
  if (places.region->owner != &warp.block)
    warp.fail(FaultKind::illegal, places.lanes, "names a matrix outside its block's shared memory");
}

void mark_unwritten_rows(Warp& warp, const LanePlaces& places, const MatrixTransfer& transfer) {
  for (int giver : each_bit(places.lanes)) {
    const uint32_t bytes = unwritten_bytes(*places.region, places.offsets[giver], kRowBytes);
    for (int byte : each_bit(bytes)) {
      const int place = transfer.fragment_byte(giver, byte);
      warp.register_state.mark_loaded(
          transfer.registers[place / sizeof(Lanes)], lane_bit(place / 4 % kWarpSize), warp.pc, *places.region,
          places.offsets[giver] + std::countr_zero(bytes), bits_of_bytes(1U << place % 4));
    }
  }
}

void load_matrices(Warp& warp, LaneMask lanes, const MatrixTransfer& transfer) {
  std::array<Lanes, 4> matrices;
  for (LanePlaces places = transfer.rows(warp, lanes, false); places.next();) {
    require_shared(warp, places);
    // No lane goes on before all rows are read, so any lane can release the reads.
    Stamp stamp = warp.stamp(places.lanes, false);
    stamp.is_collective = true;
    if (note_read(warp, places, kRowBytes, stamp)) mark_unwritten_rows(warp, places, transfer);
    auto* rows = reinterpret_cast<std::byte*>(matrices.data());
    for_each_lane(places.lanes,
                  [&](int giver) { std::memcpy(rows + giver * kRowBytes, places.data(giver), kRowBytes); });
  }
  transfer.rearrange(matrices, true);
  for (int index = 0; index < transfer.count; ++index)
    warp.registers[transfer.registers[index].slot] = matrices[index];
}

void store_matrices(Warp& warp, LaneMask lanes, const MatrixTransfer& transfer) {
  std::array<Lanes, 4> matrices;
  for (int index = 0; index < transfer.count; ++index) {
    matrices[index] = warp.registers[transfer.registers[index].slot];
    if (warp.is_checked) warp.register_state.demand(transfer.registers[index], lanes, "stores");
  }
  transfer.rearrange(matrices, false);
  for (LanePlaces places = transfer.rows(warp, lanes, true); places.next();) {
    require_shared(warp, places);
    write_lanes(warp, places, kRowBytes, warp.stamp(places.lanes, true),
                reinterpret_cast<const std::byte*>(matrices.data()));
  }
}

template <MatrixKind kKind>
void decode_ldmatrix(Decoder& decoder) {
  MatrixTransfer transfer(decoder, kKind);
  transfer.registers = decoder.results(type_named("b32"), transfer.count);
  transfer.take_address(decoder);
  decoder.instruction().reads_memory = true;
  decoder.perform([transfer](Warp& warp, LaneMask lanes) { load_matrices(warp, lanes, transfer); });
}

template <MatrixKind kKind>
void decode_stmatrix(Decoder& decoder) {
  decoder.require_architecture(90);
  MatrixTransfer transfer(decoder, kKind);
  transfer.take_address(decoder);
  transfer.registers = decoder.sources(type_named("b32"), transfer.count);
  decoder.perform([transfer](Warp& warp, LaneMask lanes) { store_matrices(warp, lanes, transfer); });
}

void decode_movmatrix(Decoder& decoder) {
  const Register result = decoder.result(type_named("b32"));
  const Register source = decoder.source(type_named("b32"));
  decoder.instruction().gather = Gather::warp;
  decoder.instruction().taint = Taint::own_rule;
  decoder.perform([=](Warp& warp, LaneMask lanes) {
    warp.require_whole(lanes);
    warp.registers[result.slot] = transposed(warp.registers[source.slot]);
    if (!warp.is_checked) return;
    Lanes flags;
    for (int lane = 0; lane < kWarpSize; ++lane)
      flags[lane] = 0 - (warp.register_state.undefined(source) >> lane & 1);
    warp.register_state.assign(result, lanes, lanes_reaching(transposed(flags).data(), kAllLanes), source);
  });
}

/// `mma`. A shape of 8 rows is run as one of 16, with zeros in the lower half and its results dropped.
struct WarpProduct {
  MatrixForm form;
  std::vector<Register> d;
  std::vector<Register> a;
  std::vector<Register> b;
  std::vector<Register> c;
  bool is_in_place = false;

  void multiply(Warp& warp) const {
    FragmentOperands operands;
    operands.b_count = b.size();
    operands.a_type = form.a;
    operands.b_type = form.b;
    for (size_t index = 0; index < a.size(); ++index) operands.a[index] = &warp.registers[a[index].slot];
    for (size_t index = 0; index < b.size(); ++index) operands.b[index] = &warp.registers[b[index].slot];
    std::array<Lanes, 4> sums;
    std::array<Lanes*, 4> pointers{};
    for (size_t index = 0; index < c.size(); ++index) {
      pointers[index] = &warp.registers[c[index].slot];
      if (!is_in_place) pointers[index] = &(sums[index] = *pointers[index]);
    }
    multiply_add(form, pointers.data(), [&](Lanes* const* wide) { accumulate_product(operands, wide); });
    for (size_t index = 0; !is_in_place && index < d.size(); ++index)
      warp.registers[d[index].slot] = sums[index];
  }

  /// `f64` has the layout of `tf32`, with a register for each element.
  void multiply_doubles(Warp& warp) const {
    const auto read = [&](Register reg, int lane) { return std::bit_cast<double>(warp.read(reg, lane)); };
    std::array<PerLane<double>, 4> sums;
    for (int index = 0; index < 4; ++index) {
      for (int lane = 0; lane < kWarpSize; ++lane) {
        double& sum = sums[index][lane] = read(c[index], lane);
        const int column = lane % 4 * 2 + index % 2;
        for (int k = 0; k < form.depth; ++k) {
          sum = std::fma(read(a[k / 4 * 2 + index / 2], lane / 4 * 4 + k % 4),
                         read(b[k / 4], column * 4 + k % 4), sum);
        }
      }
    }
    for (int index = 0; index < 4; ++index) {
      for (int lane = 0; lane < kWarpSize; ++lane)
        warp.write(d[index], lane, std::bit_cast<uint64_t>(sums[index][lane]));
    }
  }

  void track(RegisterState& state) const {
    Register cause;
    for (const auto* operand : {&a, &b, &c}) {
      for (Register reg : *operand) cause = state.undefined(reg) != 0 ? reg : cause;
    }
    if (cause.slot == kTrueSlot) {
      for (Register result : d) state.define(result, kAllLanes);
      return;
    }
    UndefinedLines lines;
    for (size_t index = 0; index < a.size(); ++index) lines.add_rows(index, state.undefined(a[index]));
    for (Register fragment : b) {
      for (int lane : each_bit(state.undefined(fragment))) lines.columns.set(lane / 4);
    }
    std::array<LaneMask, 4> undefined{};
    for (size_t index = 0; index < d.size(); ++index) {
      undefined[index] = state.undefined(c[index]) | (lines.any() ? lines.lanes_of(form, index) : 0);
    }
    for (size_t index = 0; index < d.size(); ++index)
      state.assign(d[index], kAllLanes, undefined[index], cause);
  }

  void operator()(Warp& warp, LaneMask lanes) const {
    warp.require_whole(lanes);
    if (Profiler* profiler = warp.block.cluster.profiler.get())
      profiler->count_product(warp.pc, form.rows * form.columns * form.depth);
    if (warp.is_checked) track(warp.register_state);
    form.a->bits == 64 ? multiply_doubles(warp) : multiply(warp);
  }
};

void decode_mma(Decoder& decoder) {
  decoder.require({"sync", "aligned", "row", "col"});
  decoder.take("rn");
  WarpProduct product{MatrixForm(decoder)};
  const MatrixForm& form = product.form;
  const bool is_double = form.a->bits == 64;
  // How many registers of B a thread holds.
  const int depth_registers = is_double ? form.depth / 4 : form.depth_words() / 4;
  const bool is_half_height =
      form.rows == kWarpRows / 2 && depth_registers == 1 && (is_double || !form.a->is_float());
  if (&decoder.take_type() != form.accumulator || form.columns != 8 ||
      (form.rows != kWarpRows && !is_half_height) || depth_registers < 1 ||
      depth_registers > (is_double ? 4 : 2) || form.depth * form.a->bits % 128 != 0 ||
      (is_double && form.depth % 4 != 0)) {
    decoder.unsupported();
  }
  decoder.require_no_modifiers();
  const Type& word = form.accumulator_register_type();
  const int halves = is_half_height ? 1 : 2;
  product.d = decoder.results(word, form.accumulator_count() * halves / 2);
  product.a = decoder.sources(word, depth_registers * halves);
  product.b = decoder.sources(word, depth_registers);
  product.c = decoder.sources(form.accumulator->name == "f32" ? *form.accumulator : word, product.d.size());
  product.a.resize(2 * depth_registers, decoder.constant(0, 64));
  product.c.resize(form.accumulator_count(), decoder.constant(0, 64));
  product.d.resize(form.accumulator_count(), {kSinkSlot, 64});
  product.is_in_place = std::ranges::equal(product.c, product.d, {}, &Register::slot, &Register::slot);
  decoder.instruction().gather = Gather::warp;
  decoder.instruction().taint = Taint::own_rule;
  decoder.perform(product);
}

}  // namespace

void add_warp_matrices(InstructionSet& set) {
  set.add("ldmatrix.sync.aligned.m8n8.b16", decode_ldmatrix<MatrixKind::halves>);
  set.add("ldmatrix.sync.aligned.m16n16.b8", decode_ldmatrix<MatrixKind::bytes_16x16>);
  set.add("stmatrix.sync.aligned.m8n8.b16", decode_stmatrix<MatrixKind::halves>);
  set.add("stmatrix.sync.aligned.m16n8.b8", decode_stmatrix<MatrixKind::bytes_16x8>);
  set.add("movmatrix.sync.aligned.m8n8.trans.b16", decode_movmatrix);
  set.add("mma", decode_mma);
}

}  // namespace smalt::emulator
