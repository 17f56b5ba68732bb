#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "emulator/checks/accessor.h"
#include "emulator/emulator.h"
#include "emulator/instructions/box.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/machine/cluster.h"
#include "support/arithmetic.h"

namespace smalt::emulator {
namespace {

/// The emulator's tensor map. Its fields hold what `tensormap.replace` would put in them.
struct Fields {
  uint64_t global_address;
  std::array<uint64_t, kMaxTensorRank - 1> global_stride;
  std::array<uint32_t, kMaxTensorRank> global_dim;
  std::array<uint32_t, kMaxTensorRank> box_dim;
  std::array<uint32_t, kMaxTensorRank> element_stride;
  uint32_t rank;  ///< Less one.
  uint32_t elemtype;
  uint32_t interleave_layout;
  uint32_t swizzle_mode;
  uint32_t fill_mode;
  uint32_t swizzle_atomicity;
};
static_assert(sizeof(Fields) <= sizeof(TensorMap));

struct Field {
  std::string_view name;
  uint32_t offset;
  uint32_t count;  ///< More than 1 when an operand picks the axis.
};

constexpr auto kFields = std::to_array<Field>({
    {"global_address", offsetof(Fields, global_address), 1},
    {"global_stride", offsetof(Fields, global_stride), kMaxTensorRank - 1},
    {"global_dim", offsetof(Fields, global_dim), kMaxTensorRank},
    {"box_dim", offsetof(Fields, box_dim), kMaxTensorRank},
    {"element_stride", offsetof(Fields, element_stride), kMaxTensorRank},
    {"rank", offsetof(Fields, rank), 1},
    {"elemtype", offsetof(Fields, elemtype), 1},
    {"interleave_layout", offsetof(Fields, interleave_layout), 1},
    {"swizzle_mode", offsetof(Fields, swizzle_mode), 1},
    {"fill_mode", offsetof(Fields, fill_mode), 1},
    {"swizzle_atomicity", offsetof(Fields, swizzle_atomicity), 1},
});

/// In the order of the manual's `.elemtype` values, each with a `DType` to which the same rules apply.
constexpr auto kElementTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"u8", DType::u8},
    {"u16", DType::f16},
    {"u32", DType::i32},
    {"s32", DType::i32},
    {"u64", DType::i64},
    {"s64", DType::i64},
    {"f16", DType::f16},
    {"f32", DType::f32},
    {"f32", DType::f32},
    {"f64", DType::f64},
    {"bf16", DType::bf16},
    {"f32", DType::f32},
    {"f32", DType::f32},
});

constexpr uint32_t kMapBytes = sizeof(TensorMap);
constexpr uint32_t kMapAlignment = 64;

/// A copy has its map in use until it is over, or until a wait for its bulk group.
Stamp check_map_read(Warp& warp, int lane, const Place& map, bool is_store) {
  const Stamp read = warp.bulk_stamp(lane, is_store ? kStoreRead : kLoadMapRead);
  if (!is_store) warp.bulk_stores.add(lane_bit(lane), [](LaneMask /*lanes*/) {});
  Accessor(warp, *map.region, read, lane_bit(lane)).visit_range(map.offset, kMapBytes);
  warp.block.tensor_maps.check_use(warp, lane, map);
  return read;
}

Place locate_map(Warp& warp, int lane, const Address& address) {
  const Place place = locate(warp, lane, address, {kMapBytes, kMapAlignment});
  if (place.region->owner != nullptr || place.region->is_local()) {
    warp.fail(FaultKind::illegal, lane_bit(lane),
              "names a tensor map outside parameters, constants and global memory");
  }
  return place;
}

TensorMapSpec checked_spec(const Warp& warp, int lane, const Fields& fields, size_t rank) {
  const auto reject = [&](const std::string& rule) {
    warp.fail(FaultKind::illegal, lane_bit(lane), "uses a tensor map in which " + rule);
  };
  if (fields.rank + size_t{1} != rank)
    reject(fmt::format("the rank is {}, not {}", fields.rank + size_t{1}, rank));
  const auto lack = [&](const char* maps) {
    throw Error(ErrorCode::unsupported_ptx, warp.code.place(warp.pc),
                fmt::format("the emulator lacks tensor maps {}", maps));
  };
  // The manual's "Tensormap new_val validity", whose last types and swizzle came with Blackwell.
  const bool is_blackwell = warp.code.architecture >= 100;
  if (fields.elemtype >= (is_blackwell ? 16 : kElementTypes.size()) ||
      fields.swizzle_mode > (is_blackwell ? 4 : 3))
    reject("the type or swizzle is unknown");
  if (fields.elemtype >= kElementTypes.size() || fields.swizzle_mode > 3)
    lack("of 4- and 6-bit types, or with a swizzle of 96 bytes");
  TensorMapSpec spec{.address = fields.global_address,
                     .dtype = kElementTypes[fields.elemtype].second,
                     .rank = static_cast<int>(rank),
                     .box = fields.box_dim,
                     .swizzle_bytes = fields.swizzle_mode == 0 ? 0 : 16 << fields.swizzle_mode,
                     .fill_nan = fields.fill_mode != 0};
  for (size_t axis = 0; axis < rank; ++axis) {
    spec.extents[axis] = uint64_t{fields.global_dim[axis] - 1} + 1;  // 2^32 is kept as 0.
    spec.byte_strides[axis] = axis == 0 ? byte_size(spec.dtype) : fields.global_stride[axis - 1];
  }
  if (const auto rule = broken_rule(spec)) reject(*rule);
  if (fields.swizzle_atomicity != 0 && spec.swizzle_bytes != 128)
    reject("only a swizzle of 128 bytes may have wider atoms");
  const bool skips = std::any_of(fields.element_stride.begin(), fields.element_stride.begin() + rank,
                                 [](uint32_t step) { return step > 1; });
  const bool is_narrow = spec.swizzle_bytes > spec.box[0] * spec.byte_strides[0];
  if (skips || is_narrow || fields.interleave_layout != 0 || fields.swizzle_atomicity > 1) {
    lack(
        "that interleave, skip elements, have rows narrower than "
        "their swizzle, or swizzle atoms of other than 16 or 32 bytes");
  }
  return spec;
}

void decode_replace(Decoder& decoder) {
  const auto* field = std::find_if(kFields.begin(), kFields.end(),
                                   [&](const Field& known) { return decoder.take(known.name); });
  if (field == kFields.end()) decoder.unsupported();
  const Type& type = decoder.take_type(field->offset < offsetof(Fields, global_dim) ? "b64" : "b32");
  const Address address = decoder.destination(decoder.take_space());
  const uint32_t offset =
      field->offset + (field->count > 1 ? decoder.immediate(field->count - 1) * type.bytes() : 0);
  const Register value = decoder.demand(type);
  decoder.perform([=, &type](Warp& warp, LaneMask lanes) {
    for (int lane : each_bit(lanes)) {
      const Place place = locate(warp, lane, address, {kMapBytes, kMapAlignment, true});
      Accessor(warp, *place.region, warp.stamp(lane_bit(lane), true)).visit_range(place.offset, kMapBytes);
      const uint64_t bits = warp.read(value, lane);
      std::memcpy(place.data() + offset, &bits, type.bytes());
    }
  });
}

void release_maps(Warp& warp, LaneMask lanes) {
  if (warp.is_checked) warp.order.fence_proxy(lanes, kTensorMapProxy);
}

void decode_publish(Decoder& decoder) {
  decoder.take_ordering({});
  const Address to = decoder.destination(Space::global);
  const Address from = decoder.address(Space::shared);
  decoder.immediate(kMapBytes);
  decoder.instruction().gather = Gather::warp;
  decoder.perform([=](Warp& warp, LaneMask lanes) {
    // The warp copies as one, so its first lane stands for it.
    const int lane = first_lane(lanes);
    const Place source = locate(warp, lane, from, {kMapBytes, kMapAlignment});
    const Place target = locate(warp, lane, to, {kMapBytes, kMapAlignment, true});
    if (warp.is_checked) warp.order.synchronize(lanes);
    Accessor(warp, *source.region, warp.stamp(lane_bit(lane), false)).visit_range(source.offset, kMapBytes);
    Accessor(warp, *target.region, warp.stamp(lane_bit(lane), true)).visit_range(target.offset, kMapBytes);
    std::memcpy(target.data(), source.data(), kMapBytes);
    if (warp.is_checked) warp.order.synchronize(lanes);
    release_maps(warp, lanes);
  });
}

void decode_fence(Decoder& decoder) {
  if (!decoder.take_ordering({}).acquires) return decoder.perform(release_maps);
  const Address address = decoder.address(Space::generic);
  decoder.immediate(kMapBytes);
  decoder.perform([=](Warp& warp, LaneMask lanes) {
    for (int lane : each_bit(lanes)) {
      const uint64_t map = generic_address(warp, address, lane);
      warp.block.tensor_maps.acquire(warp, lane,
                                     locate(warp, lane, map, Space::global, {kMapBytes, kMapAlignment}));
    }
  });
}

}  // namespace

TensorMap encode_tensor_map(const TensorMapSpec& spec) {
  Fields fields{.global_address = spec.address,
                .box_dim = spec.box,
                .rank = static_cast<uint32_t>(spec.rank - 1),
                .swizzle_mode = static_cast<uint32_t>(std::bit_width(spec.swizzle_bytes / 32U)),
                .fill_mode = spec.fill_nan ? 1U : 0U};
  for (uint32_t index = 0; index < kElementTypes.size() && fields.elemtype == 0; ++index) {
    const auto& [name, dtype] = kElementTypes[index];
    if (dtype == spec.dtype && !name.starts_with('u')) fields.elemtype = index;
  }
  std::copy(spec.extents.begin(), spec.extents.end(), fields.global_dim.begin());
  std::copy(spec.byte_strides.begin() + 1, spec.byte_strides.end(), fields.global_stride.begin());
  TensorMap map;
  std::memcpy(map.bytes.data(), &fields, sizeof(fields));
  return map;
}

TensorOperand::TensorOperand(Decoder& decoder, int rank, bool has_four_rows)
    : box_count(has_four_rows ? 4 : 1) {
  if (has_four_rows) decoder.require_architecture(100);
  if (has_four_rows && rank != 2) decoder.fail("gathers and scatters only the rows of a matrix");
  const syntax::Operand& brackets = decoder.peek_operand();
  if (brackets.parts.size() != 2) decoder.fail("expected a tensor map and coordinates in brackets");
  map = decoder.address(Space::generic);
  const syntax::Operand& list = brackets.parts[1];
  for (const syntax::Operand& coordinate : list.parts.empty() ? std::vector{list} : list.parts) {
    coordinates.push_back(decoder.demand(coordinate, type_named("s32")));
  }
  const size_t count = rank + box_count - 1;
  if (coordinates.size() != count) decoder.fail(fmt::format("expected {} coordinates", count));
}

Box TensorOperand::box(Warp& warp, int lane, int part, bool is_store) const {
  constexpr uint32_t kSharedAlignment = 128;
  const Place place = locate_map(warp, lane, map);
  const Stamp map_read =
      place.region->shadow != nullptr ? check_map_read(warp, lane, place, is_store) : Stamp{};
  Fields fields;
  std::memcpy(&fields, place.data(), sizeof(fields));
  const TensorMapSpec spec = checked_spec(warp, lane, fields, coordinates.size() - box_count + 1);
  if (box_count > 1 && spec.box[1] != 1) {
    warp.fail(FaultKind::illegal, lane_bit(lane),
              fmt::format("gathers or scatters with a tensor map whose box has {} rows, not 1", spec.box[1]));
  }
  Box box{.alignment = part == 0 ? kSharedAlignment : kPieceBytes,
          .swizzle = {static_cast<uint32_t>(spec.swizzle_bytes),
                      fields.swizzle_atomicity == 0 ? kPieceBytes : 2 * kPieceBytes},
          .type = &type_named(kElementTypes[fields.elemtype].first),
          .fills_nan = spec.fill_nan,
          .map_read = map_read};
  __uint128_t first = spec.address;
  __uint128_t span = 1;
  bool is_empty = false;
  for (int index = 0; index < spec.rank; ++index) {
    const int64_t unit = index == 0 ? spec.byte_strides[0] : 1;
    const int64_t start =
        static_cast<int32_t>(warp.read32(coordinates[index == 0 ? 0 : index + part], lane)) * unit;
    if (index == 0 && start % kPieceBytes != 0) {
      warp.fail(
          FaultKind::misaligned, lane_bit(lane),
          fmt::format("starts a box {} bytes into a row, which is not a multiple of {}", start, kPieceBytes));
    }
    if (is_store && start < 0)
      warp.fail(FaultKind::illegal, lane_bit(lane), "stores a box at a negative coordinate");
    // A store clips rows only to whole pieces, so it writes past the end of a row that ends inside one.
    const int64_t limit = round_up(spec.extents[index] * unit, is_store && index == 0 ? kPieceBytes : 1);
    const int64_t extent = spec.box[index] * unit;
    Box::Axis& axis = box.axes[index];
    axis = {.extent = static_cast<uint32_t>(extent),
            .begin = static_cast<uint32_t>(std::clamp<int64_t>(-start, 0, extent)),
            .end = static_cast<uint32_t>(std::clamp<int64_t>(limit - start, 0, extent)),
            .stride = index == 0 ? 1 : spec.byte_strides[index]};
    is_empty |= axis.begin >= axis.end;
    first += __uint128_t{axis.stride} * std::max<int64_t>(start, 0);
    span += __uint128_t{axis.stride} * (axis.end - axis.begin - 1);
  }
  if (is_empty) return box;
  box.first = locate(warp, lane, std::min<__uint128_t>(first, UINT64_MAX), Space::global,
                     {static_cast<uint64_t>(span), kPieceBytes, is_store});
  return box;
}

void add_tensor_maps(InstructionSet& set) {
  set.add("tensormap.replace.tile.b1024", decode_replace);
  set.add("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.sync.aligned", decode_publish);
  set.add("fence.proxy.tensormap::generic", decode_fence);
}

}  // namespace smalt::emulator
