// Issues `tcgen05.mma`: its operands, the rules of its instruction descriptor, and its checks.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "emulator/decode/builder.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/tcgen05.h"
#include "emulator/instructions/tensor_product.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

using Access = TensorAccess::Kind;

struct ElementFormat {
  std::string_view type;
  int padded_bits = 0;
};

/// By their numbers in the instruction descriptor.
using ElementFormats = std::array<ElementFormat, 8>;

// In a byte, an e2m1 lies in bits 2 to 5, which makes it the e2m3 of the same value.
constexpr ElementFormats kBytes{{{"e4m3"}, {"e5m2"}, {}, {"e2m3", 6}, {"e3m2", 6}, {"e2m3", 4}}};
constexpr ElementFormats kNibbles{{{}, {"e2m1"}}};

struct ProductKind {
  std::string_view modifier;
  ElementFormats formats;
  std::array<std::string_view, 4> accumulators;
  /// The bits of the instruction descriptor that must be 0.
  uint32_t reserved;
  /// A bit for each number of scales along K that it takes.
  uint32_t scale_counts = 0;
};

constexpr auto kKinds = std::to_array<ProductKind>({
    {"kind::f16", {{{"f16"}, {"bf16"}}}, {"f16", "f32"}, 0x2080'0048},
    {"kind::tf32", {{{}, {}, {"tf32"}}}, {"", "f32"}, 0x2080'0048},
    {"kind::f8f6f4", kBytes, {"f16", "f32"}, 0x2080'0048},
    {"kind::i8", {{{"u8"}, {"s8"}}}, {"", "", "s32"}, 0x2080'6040},
    {"kind::mxf8f6f4", kBytes, {}, 0x8700'004b, 1 << 1},
    {"kind::mxf4", kNibbles, {}, 0x8701'904b, 1 << 2},
    {"kind::mxf4nvf4", kNibbles, {}, 0x8701'904b, 1 << 2 | 1 << 4},
});

struct MmaOperands {
  const ProductKind* kind;
  int block_count;
  uint32_t scale_count = 0;
  TensorPointer d;
  std::optional<TensorPointer> a_pointer;
  Register a_descriptor;
  Register b_descriptor;
  std::optional<TensorPointer> metadata;
  Register descriptor;
  TensorPointer a_scales;
  TensorPointer b_scales;
  std::vector<Register> disabled_lanes;
  Register keeps;
  float kept_share = 1;
};

/// Builds the product that one thread issues.
class ProductIssue {
 public:
  ProductIssue(const QueuedOperation& operation, const MmaOperands& operands)
      : operation_(operation), operands_(operands), bits_(read(operands.descriptor)) {
    product_.pc = operation.warp.pc;
    product_.block_count = operands.block_count;
    product_.kept_share = read(operands.keeps) != 0 ? operands.kept_share : 0;
    read_types();
    if (operands.metadata) product_.metadata_column = pointer(*operands.metadata).column + field(0, 2);
    read_shape();
    read_addresses();
    if (operands.scale_count > 0) read_scales();
  }

  void start() {
    MatrixTile::Lines undefined_columns;
    for (uint32_t index = 0; index < product_.block_count; ++index) {
      TensorProduct::Part& part = product_.parts[index];
      part.block = operation_.blocks()[index];
      const uint32_t lines = product_.columns / product_.block_count;
      part.b = tile(*part.block, operands_.b_descriptor, lines, product_.depth_words(), transposes_b());
      undefined_columns |= operation_.read(*part.b, product_.b.padded_bits) << index * lines;
      part.enabled = lanes_of_strips(product_.strips());
      for (uint32_t quarter = 0; !operands_.disabled_lanes.empty() && quarter < kQuarters; ++quarter)
        part.enabled[quarter] &= ~read(operands_.disabled_lanes[index * kQuarters + quarter]);
    }
    for (uint32_t index = 0; index < product_.block_count; ++index) {
      TensorProduct::Part& part = product_.parts[index];
      write_d(part, read_rows(part), undefined_columns);
    }
    Cluster& cluster = operation_.warp.block.cluster;
    if (cluster.profiler != nullptr) {
      cluster.profiler->count_product(
          product_.pc, uint64_t{product_.block_count} * product_.rows * product_.columns * product_.depth());
    }
    cluster.defer([product = std::move(product_)] { product.compute(); });
  }

 private:
  uint64_t read(Register operand) const { return operation_.warp.read(operand, operation_.lane); }
  TensorAddress pointer(const TensorPointer& operand) const {
    return TensorAddress(operand.bits(operation_.warp, operation_.lane));
  }
  uint32_t field(int position, int width) const { return bits_ >> position & ((1 << width) - 1); }
  bool transposes_a() const { return field(15, 1) != 0; }
  bool transposes_b() const { return field(16, 1) != 0; }

  [[noreturn]] void refuse(const std::string& rule) const {
    operation_.reject(fmt::format("uses the instruction descriptor {:#010x}, {}", bits_, rule));
  }

  TensorProduct::Operand operand_at(int position) const {
    const ElementFormat& format = operands_.kind->formats[field(position, 3)];
    if (format.type.empty())
      refuse(fmt::format("whose bits {} to {} name no type of its kind", position, position + 2));
    return {&type_named(format.type), format.padded_bits};
  }

  /// The manual's "Valid Combinations of Type-Size, Major-ness and Swizzling".
  void report_narrow_transpose() const {
    Warp& warp = operation_.warp;
    if (!warp.is_checked) return;
    warp.launch.bend(Bend::narrow_elements_transposed, [&] {
      return warp.fault(
          FaultKind::illegal, lane_bit(operation_.lane),
          fmt::format("uses the instruction descriptor {:#010x}, which transposes 4- or 6-bit elements",
                      bits_),
          "store that operand with K contiguous");
    });
  }

  void read_types() {
    if (const uint32_t stray = bits_ & operands_.kind->reserved; stray != 0)
      refuse(fmt::format("whose bit {} must be 0 for its kind", std::countr_zero(stray)));
    if ((field(2, 1) != 0) != operands_.metadata.has_value())
      refuse("whose bit 2 must be set just for tcgen05.mma.sp");
    product_.a = operand_at(7);
    product_.b = operand_at(10);
    const std::string_view accumulator =
        operands_.scale_count > 0 ? "f32" : operands_.kind->accumulators[field(4, 2)];
    if (accumulator.empty() ||
        (accumulator == "f16" && (product_.a.type->name == "bf16" || product_.b.type->name == "bf16")))
      refuse("whose type of D does not go with A and B");
    if (operands_.metadata && product_.a.type->bits <= 8 && field(0, 2) != 0)
      refuse("whose sparsity selector must be 0 for its kind");
    if ((transposes_a() && product_.a.padded_bits != 0) || (transposes_b() && product_.b.padded_bits != 0))
      report_narrow_transpose();
    product_.accumulator = &type_named(accumulator);
    product_.saturates = field(3, 1) != 0;
    product_.negates = field(13, 1) != field(14, 1);
  }

  /// The manual's "Various combinations of .kind and shapes".
  void read_shape() {
    const uint32_t blocks = product_.block_count;
    const uint32_t m = field(24, 5) * 16;
    const uint32_t n = field(17, 6) * 8;
    const bool takes_64_rows = operands_.scale_count == 0 || (blocks == 2 && !operands_.metadata);
    if (m != kTensorLanes * blocks && (m != kTensorLanes / 2 * blocks || !takes_64_rows)) {
      refuse(fmt::format("whose M is {}, not {}{}", m,
                         takes_64_rows ? fmt::format("{} or ", kTensorLanes / 2 * blocks) : "",
                         kTensorLanes * blocks));
    }
    const bool is_coarse = (!product_.a.type->is_float() && (blocks == 2 || n > 32)) ||
                           (transposes_b() && product_.b.type->bits == 8);
    const uint32_t step = (is_coarse ? 16 : 8) * blocks;
    if (n == 0 || n > 256 || n % step != 0)
      refuse(fmt::format("whose N is {}, not a multiple of {} up to 256", n, step));
    product_.rows = m / blocks;
    product_.columns = n;
  }

  void require_lane(const char* matrix, uint32_t lane, uint32_t wanted) const {
    if (lane != wanted)
      operation_.reject(
          fmt::format("has {} at lane {} of tensor memory, not at lane {}", matrix, lane, wanted));
  }

  void read_addresses() {
    product_.d = pointer(operands_.d);
    const uint32_t lane = product_.uses_half_the_lanes() ? product_.d.lane & kStripLanes : 0;
    require_lane("D", product_.d.lane, lane);
    if (operands_.metadata) require_lane("the metadata", pointer(*operands_.metadata).lane, lane);
    if (!operands_.a_pointer) return;
    if (transposes_a()) refuse("which transposes an A that is in tensor memory");
    require_lane("A", pointer(*operands_.a_pointer).lane, lane);
    product_.a_column = pointer(*operands_.a_pointer).column;
  }

  void read_scales() {
    // CuTe leaves the number of the byte in the top two bits of the address.
    constexpr uint32_t kLaneBits = 0x3fff;
    const uint32_t count = product_.scale_count = operands_.scale_count;
    const bool is_power_of_two = field(23, 1) != 0;
    if (!is_power_of_two && count != 4) refuse("whose ue4m3 scales need .block16");
    product_.scale_type = &type_named(is_power_of_two ? "ue8m0" : "e4m3");
    const auto locate_scales = [&](TensorProduct::Operand& operand, const TensorPointer& scales,
                                   int position) {
      require_lane("scales", pointer(scales).lane & kLaneBits, 0);
      operand.scale_column = pointer(scales).column;
      operand.scale_byte = field(position, 2);
      if (operand.scale_byte % count != 0)
        refuse(fmt::format("whose {} scales start at byte {} of a cell", count, operand.scale_byte));
    };
    locate_scales(product_.a, operands_.a_scales, 29);
    locate_scales(product_.b, operands_.b_scales, 4);
  }

  std::shared_ptr<const MatrixTile> tile(Block& block, Register descriptor, int lines, int words,
                                         bool is_transposed) const {
    return operation_.tile(block, read(descriptor),
                           {lines, 4 * words, is_transposed ? product_.a.type->bytes() : 0});
  }

  TensorLanes read_area(Block& block, const TensorArea& area) const {
    operation_.visit(block, area, Access::operand);
    return operation_.warp.is_checked ? block.tensor_memory.undefined_lanes(area) : TensorLanes{};
  }

  /// Reads A with its metadata and scales. Returns the lanes in which any of that is undefined.
  TensorLanes read_rows(TensorProduct::Part& part) const {
    TensorLanes undefined{};
    const auto include = [&](const TensorLanes& lanes) {
      for (uint32_t quarter = 0; quarter < kQuarters; ++quarter) undefined[quarter] |= lanes[quarter];
    };
    if (product_.metadata_column) {
      include(read_area(*part.block, product_.metadata_area()));
      // A row of wider elements has half of its metadata 8 lanes away.
      for (LaneMask& lanes : undefined) {
        if (product_.a.type->bits > 8) lanes |= (lanes & 0x00ff'00ff) << 8 | (lanes >> 8 & 0x00ff'00ff);
      }
      part.undefined_metadata = undefined;
    }
    for (int strip : each_bit(product_.scale_count > 0 ? product_.strips() : 0))
      include(read_area(*part.block, product_.a_scale_area(strip)));
    if (operands_.a_pointer) {
      include(read_area(*part.block, {product_.strips(), product_.a_column, TensorProduct::kRowWords}));
      return undefined;
    }
    part.a =
        tile(*part.block, operands_.a_descriptor, product_.rows, TensorProduct::kRowWords, transposes_a());
    const MatrixTile::Lines rows = operation_.read(*part.a, product_.a.padded_bits);
    for (int strip : each_bit(rows.any() ? product_.strips() : 0)) {
      const LaneMask lanes =
          MatrixTile::warp_of(rows, product_.first_row(strip)) & lane_range(0, kStripLanes);
      undefined[strip / 2] |= lanes << strip % 2 * kStripLanes;
    }
    return undefined;
  }

  void write_d(const TensorProduct::Part& part, const TensorLanes& undefined_rows,
               const MatrixTile::Lines& undefined_columns) const {
    const bool has_undefined_scales =
        product_.scale_count > 0 && read_area(*part.block, product_.b_scale_area()) != TensorLanes{};
    const TensorAddress& d = product_.d;
    const uint64_t identity = uint64_t{d.lane << 16 | d.column} << 32 | product_.rows << 20 |
                              product_.columns << 8 | product_.depth();
    operation_.visit(*part.block, {product_.strips(), d.column, product_.width()}, Access::accumulator,
                     identity);
    if (!operation_.warp.is_checked) return;

    std::vector<TensorLanes>& defined = part.block->tensor_memory.defined;
    const bool keeps = product_.kept_share != 0;
    if (keeps && !has_undefined_scales && undefined_rows == TensorLanes{} && undefined_columns.none()) return;
    for (uint32_t column = 0; column < product_.width(); ++column) {
      for (uint32_t quarter = 0; quarter < kQuarters; ++quarter) {
        const bool is_spoiled =
            undefined_columns[product_.first_column(2 * quarter) + column] ||
            (has_undefined_scales && (defined[product_.b.scale_column + column / kWarpSize][quarter] &
                                      lane_bit(column % kWarpSize)) == 0);
        LaneMask& lanes = defined[d.column + column][quarter];
        if (!keeps) lanes |= part.enabled[quarter];
        lanes &= ~(part.enabled[quarter] & (is_spoiled ? kAllLanes : undefined_rows[quarter]));
      }
    }
  }

  const QueuedOperation& operation_;
  const MmaOperands& operands_;
  uint32_t bits_;
  TensorProduct product_;
};

uint32_t take_scale_count(Decoder& decoder, const ProductKind& kind) {
  if (kind.scale_counts == 0) return 0;
  decoder.require({"block_scale"});
  const int size =
      decoder.take_one_of({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X", "block16", "block32"});
  // Blocks of 32 are the default, and the fewest scales that a kind takes.
  const uint32_t count = size < 0 || size == 4 ? std::countr_zero(kind.scale_counts) : 1 << std::min(size, 2);
  if ((kind.scale_counts >> count & 1) == 0 || (size < 0 && !std::has_single_bit(kind.scale_counts)))
    decoder.fail("the size of the scales' blocks does not go with the kind");
  return count;
}

void decode_mma(Decoder& decoder) {
  const auto* kind = std::find_if(kKinds.begin(), kKinds.end(),
                                  [&](const ProductKind& known) { return decoder.take(known.modifier); });
  if (kind == kKinds.end()) decoder.unsupported("expected a kind");
  MmaOperands operands{kind, take_block_count(decoder), take_scale_count(decoder, *kind)};
  const bool is_sparse = decoder.take("sp");
  decoder.take_starting("collector::a::");  // The card may load A again whatever this says.
  decoder.require_no_modifiers();

  operands.d = TensorPointer(decoder);
  if (decoder.peek_operand().kind == syntax::Operand::Kind::address) {
    operands.a_pointer.emplace(decoder);
  } else {
    operands.a_descriptor = decoder.demand(type_named("b64"));
  }
  operands.b_descriptor = decoder.demand(type_named("b64"));
  if (is_sparse) operands.metadata.emplace(decoder);
  operands.descriptor = decoder.demand(type_named("b32"));
  if (operands.scale_count > 0) {
    operands.a_scales = TensorPointer(decoder);
    operands.b_scales = TensorPointer(decoder);
  } else if (decoder.peek_operand().kind == syntax::Operand::Kind::vector) {
    for (const syntax::Operand& mask : decoder.elements(kQuarters * operands.block_count))
      operands.disabled_lanes.push_back(decoder.demand(mask, type_named("b32")));
  }
  operands.keeps = decoder.demand(type_named("pred"));
  if (decoder.operands_left() > 0 && (kind->modifier == "kind::f16" || kind->modifier == "kind::tf32"))
    operands.kept_share = std::ldexp(1.0F, -static_cast<int>(decoder.immediate(15)));
  perform_queued(decoder, operands.block_count,
                 [operands](const QueuedOperation& operation) { ProductIssue(operation, operands).start(); });
}

}  // namespace

void add_tcgen05_mma(InstructionSet& set) { set.add("tcgen05.mma", decode_mma); }

}  // namespace smalt::emulator
