#include <algorithm>
#include <bit>
#include <cstring>

#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/lane_access.h"
#include "emulator/instructions/tensor_core.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

/// A matrix in the registers of a warp. The manual leaves the layout of a `wmma` fragment unspecified, so
/// this is the simplest: the elements in row-major order, across the lanes of one register after another.
struct Fragment {
  /// `role` is 'a', 'b', or else the accumulator.
  Fragment(Decoder& decoder, const MatrixShape& shape, char role, const Type& element)
      : type(&element),
        rows(role == 'b' ? shape.depth : shape.rows),
        columns(role == 'a' ? shape.depth : shape.columns) {
    const bool is_known = (shape.rows * shape.columns == 256 && shape.rows % 8 == 0 &&
                           shape.columns % 8 == 0 && (shape.depth == 8 || shape.depth == 16)) ||
                          (shape.rows == 8 && shape.columns == 8 && shape.depth == 4);
    per_register = std::max(32 / element.bits, 1);
    if (!is_known || rows * columns < per_register * kWarpSize) decoder.unsupported();
    // An f16 operand takes eight registers whatever its shape, so its elements repeat.
    const bool repeats = element.name == "f16" && (role == 'a' || role == 'b');
    register_count = repeats ? 8 : rows * columns / per_register / kWarpSize;
  }

  const Type& register_type() const { return type_named(type->bits == 64 ? "b64" : "b32"); }
  int size() const { return rows * columns; }
  int element_at(int index, int lane, int part) const {
    return ((index * kWarpSize + lane) * per_register + part) % size();
  }
  Register register_of(int element) const { return registers[element / per_register / kWarpSize]; }
  int lane_of(int element) const { return element / per_register % kWarpSize; }

  double value(const Warp& warp, int element) const {
    const uint64_t bits =
        type->element(warp.read(register_of(element), lane_of(element)), element % per_register);
    return type->is_float() ? to_real(*type, bits) : static_cast<double>(static_cast<int64_t>(bits));
  }

  void set_part(Warp& warp, int index, int lane, int part, uint64_t bits) const {
    const uint64_t earlier_parts = part == 0 ? 0 : warp.read(registers[index], lane);
    warp.write(registers[index], lane, earlier_parts | (bits & type->mask()) << part * type->bits);
  }

  const Type* type;
  int rows;
  int columns;
  int per_register;
  int register_count;
  std::vector<Register> registers;
};

/// `wmma.load` or `wmma.store`.
struct FragmentTransfer {
  Fragment fragment;
  bool is_row_major;
  bool is_store;
  Address address;
  Register stride;

  void move_part(Warp& warp, uint64_t start, uint64_t pitch, int index, int part) const {
    const uint32_t size = fragment.type->bytes();
    const Register reg = fragment.registers[index];
    PerLane<uint64_t> addresses;
    std::array<std::byte, kWarpSize * sizeof(uint64_t)> values;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const int element = fragment.element_at(index, lane, part);
      const int row = element / fragment.columns;
      const int column = element % fragment.columns;
      addresses[lane] = start + (is_row_major ? row * pitch + column : column * pitch + row) * size;
      const uint64_t bits = fragment.type->element(warp.read(reg, lane), part);
      std::memcpy(&values[lane * size], &bits, size);
    }
    for (LanePlaces places(warp, addresses, address.space, kAllLanes, {size, size, is_store});
         places.next();) {
      Stamp stamp = warp.stamp(places.lanes, is_store);
      stamp.is_collective = !is_store;
      if (is_store) {
        if (warp.is_checked) warp.register_state.demand(reg, places.lanes, "stores");
        write_lanes(warp, places, size, stamp, values.data());
        continue;
      }
      if (note_read(warp, places, size, stamp)) mark_unwritten(warp, places, reg, 0, size);
      for (int lane : each_bit(places.lanes)) {
        uint64_t bits = 0;
        std::memcpy(&bits, places.data(lane), size);
        fragment.set_part(warp, index, lane, part, bits);
      }
    }
  }

  void operator()(Warp& warp, LaneMask lanes) const {
    constexpr uint32_t kPitchAlignment = 16;
    warp.require_whole(lanes);
    const uint64_t start = generic_address(warp, address, 0);
    const uint64_t pitch = warp.read32(stride, 0);
    if ((start | pitch * fragment.type->bytes()) %
            std::min<uint32_t>(kPitchAlignment, 4 * fragment.register_count) !=
        0) {
      warp.fail(FaultKind::misaligned, lanes,
                "names a matrix whose rows do not start at multiples of the fragment's size");
    }
    for (int index = 0; index < fragment.register_count; ++index) {
      for (int part = 0; part < fragment.per_register; ++part) move_part(warp, start, pitch, index, part);
    }
  }
};

constexpr std::string_view kTypes = "f16 bf16 tf32 f32 f64 s8 u8 s32";

void decode_transfer(Decoder& decoder, bool is_store) {
  const char role = "abcd"[decoder.require_one_of({"a", "b", "c", "d"})];
  const bool is_row_major = decoder.require_one_of({"row", "col"}) == 0;
  const Space space = decoder.take_space();
  const MatrixShape shape(decoder);
  FragmentTransfer transfer{Fragment(decoder, shape, role, decoder.take_type(kTypes)), is_row_major,
                            is_store};
  Fragment& fragment = transfer.fragment;
  if (!is_store) fragment.registers = decoder.results(fragment.register_type(), fragment.register_count);
  transfer.address = is_store ? decoder.destination(space) : decoder.address(space);
  if (is_store) fragment.registers = decoder.sources(fragment.register_type(), fragment.register_count);
  transfer.stride = decoder.operands_left() > 0
                        ? decoder.demand(type_named("u32"))
                        : decoder.constant(is_row_major ? fragment.columns : fragment.rows, 32);
  decoder.instruction().gather = Gather::warp;
  decoder.instruction().reads_memory = !is_store;
  decoder.perform(transfer);
}

struct FragmentProduct {
  Fragment d;
  Fragment a;
  Fragment b;
  Fragment c;
  bool saturates;

  struct Elements {
    std::array<double, 512> values;
    /// For each element, the register that makes it undefined, or one that is always defined.
    std::array<Register, 512> causes;
  };

  static void read(const Warp& warp, const Fragment& fragment, Elements& elements) {
    for (int element = 0; element < fragment.size(); ++element) {
      const Register reg = fragment.register_of(element);
      elements.values[element] = fragment.value(warp, element);
      if (warp.is_checked && (warp.register_state.undefined(reg) >> fragment.lane_of(element) & 1) != 0)
        elements.causes[element] = reg;
    }
  }

  uint64_t encode(double sum) const {
    if (d.type->is_float()) return from_real(*d.type, sum);
    return static_cast<int64_t>(saturates ? std::clamp<double>(sum, INT32_MIN, INT32_MAX) : sum);
  }

  void operator()(Warp& warp, LaneMask lanes) const {
    warp.require_whole(lanes);
    if (Profiler* profiler = warp.block.cluster.profiler.get())
      profiler->count_product(warp.pc, d.size() * a.columns);
    Elements left;
    Elements right;
    Elements sums;
    read(warp, a, left);
    read(warp, b, right);
    read(warp, c, sums);
    for (int element = 0; element < d.size(); ++element) {
      Register cause = sums.causes[element];
      for (int k = 0; k < a.columns; ++k) {
        const int in_a = element / d.columns * a.columns + k;
        const int in_b = k * b.columns + element % d.columns;
        sums.values[element] += left.values[in_a] * right.values[in_b];
        for (Register other : {left.causes[in_a], right.causes[in_b]})
          cause = other.slot != kTrueSlot ? other : cause;
      }
      const int lane = d.lane_of(element);
      d.set_part(warp, element / d.per_register / kWarpSize, lane, element % d.per_register,
                 encode(sums.values[element]));
      if (warp.is_checked)
        warp.register_state.assign(d.register_of(element), lane_bit(lane),
                                   cause.slot != kTrueSlot ? kAllLanes : 0, cause);
    }
  }
};

void decode_product(Decoder& decoder) {
  decoder.require_one_of({"row", "col"});
  decoder.require_one_of({"row", "col"});
  const bool saturates = decoder.take("satfinite");
  decoder.take("rn");
  const MatrixShape shape(decoder);
  const Fragment d(decoder, shape, 'd', decoder.take_type("f16 f32 f64 s32"));
  // With f16 operands, only the types of D and C are spelled.
  const bool names_operands = decoder.modifiers().size() > 1;
  const Fragment a(decoder, shape, 'a', names_operands ? decoder.take_type(kTypes) : type_named("f16"));
  const Fragment b(decoder, shape, 'b', names_operands ? decoder.take_type(a.type->name) : *a.type);
  FragmentProduct product{d, a, b, Fragment(decoder, shape, 'c', decoder.take_type("f16 f32 f64 s32")),
                          saturates};
  if (a.type->is_float() != d.type->is_float() || a.type->is_float() != product.c.type->is_float())
    decoder.fail("the types do not go together");
  product.d.registers = decoder.results(d.register_type(), d.register_count);
  for (Fragment* source : {&product.a, &product.b, &product.c}) {
    source->registers = decoder.sources(source->register_type(), source->register_count);
  }
  decoder.instruction().gather = Gather::warp;
  decoder.instruction().taint = Taint::own_rule;
  decoder.perform(product);
}

}  // namespace

void add_wmma(InstructionSet& set) {
  set.add("wmma.load.sync.aligned", [](Decoder& decoder) { decode_transfer(decoder, false); });
  set.add("wmma.store.sync.aligned", [](Decoder& decoder) { decode_transfer(decoder, true); });
  set.add("wmma.mma.sync.aligned", decode_product);
}

}  // namespace smalt::emulator
