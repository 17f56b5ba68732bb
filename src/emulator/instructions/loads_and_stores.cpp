#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/checks/accessor.h"
#include "emulator/decode/builder.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/instructions/lane_access.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

std::span<uint8_t> local_flags(Warp& warp, const LanePlaces& places, int lane, uint32_t offset,
                               uint32_t size) {
  return {&warp.local_is_defined[places.data(lane) - places.region->data + offset], size};
}

/// The operands of `ld` or `st`.
struct Transfer {
  explicit Transfer(Decoder& decoder) {
    decoder.take_one_of({"weak", "mmio"});
    decoder.take("nc");
    ordering = decoder.take_ordering({});
    decoder.builder().code().has_releases |= ordering.releases;
    space = decoder.take_space();
    decoder.skip_cache_hints();
    is_one_wide_register = decoder.take("b128");
    count = is_one_wide_register ? 2 : decoder.take_vector_size();
    type = is_one_wide_register ? &type_named("b64")
                                : &decoder.take_type("b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64");
    size = count * type->bytes();
    if (size > kMaxLaneBytes) decoder.unsupported();
  }

  /// Registers that hold just their element move as plain 32-bit words.
  void take_registers(Decoder& decoder, bool is_load) {
    if (is_one_wide_register) {
      for (Register half : decoder.halves(decoder.next_operand())) {
        registers.push_back(half);
        (is_load ? decoder.instruction().results : decoder.instruction().sources).push_back(half);
      }
    } else {
      registers = is_load ? decoder.results(*type, count) : decoder.sources(*type, count);
    }
    const auto is_exact = [&](Register reg) { return reg.bits == type->bits && reg.bits >= 32; };
    if (!std::all_of(registers.begin(), registers.end(), is_exact)) return;
    for (Register reg : registers) {
      for (int half = 0; half < reg.bits / 32; ++half) word_slots[word_count++] = reg.slot + half;
    }
  }

  Ordering ordering;
  Space space;
  bool is_one_wide_register;
  int count;
  const Type* type;
  uint32_t size;
  Address address;
  std::vector<Register> registers;
  std::array<uint32_t, kMaxLaneBytes / 4> word_slots{};
  int word_count = 0;
};

/// Moves each lane's words between its registers and the bytes at `where(lane)`.
template <int kWords, bool kLoads, typename Where>
void move_words(Warp& warp, const Transfer& transfer, LaneMask lanes, Where where) {
  std::array<uint32_t*, kWords> words;
  for (int word = 0; word < kWords; ++word) words[word] = warp.registers[transfer.word_slots[word]].data();
  for_each_lane(lanes, [&](int lane) {
    std::byte* bytes = where(lane);
#pragma GCC unroll 4
    for (int word = 0; word < kWords; ++word) {
      if constexpr (kLoads) std::memcpy(&words[word][lane], bytes + 4 * word, 4);
      if constexpr (!kLoads) std::memcpy(bytes + 4 * word, &words[word][lane], 4);
    }
  });
}

template <typename Element, bool kLoads, typename Where>
void move_elements(Warp& warp, const Transfer& transfer, LaneMask lanes, Where where) {
  for (int index = 0; index < transfer.count; ++index) {
    const Register reg = transfer.registers[index];
    for (int lane : each_bit(lanes)) {
      std::byte* bytes = where(lane) + index * sizeof(Element);
      auto element = static_cast<Element>(warp.read(reg, lane));
      if constexpr (!kLoads) std::memcpy(bytes, &element, sizeof(element));
      if constexpr (kLoads) {
        std::memcpy(&element, bytes, sizeof(element));
        warp.write(reg, lane, transfer.type->element(element));
      }
    }
  }
}

template <bool kLoads, typename Where>
void move_lanes(Warp& warp, const Transfer& transfer, LaneMask lanes, Where where) {
  if (transfer.word_count == 1) return move_words<1, kLoads>(warp, transfer, lanes, where);
  if (transfer.word_count == 2) return move_words<2, kLoads>(warp, transfer, lanes, where);
  if (transfer.word_count == 4) return move_words<4, kLoads>(warp, transfer, lanes, where);
  switch (transfer.type->bits) {
    case 8: return move_elements<uint8_t, kLoads>(warp, transfer, lanes, where);
    case 16: return move_elements<uint16_t, kLoads>(warp, transfer, lanes, where);
    case 32: return move_elements<uint32_t, kLoads>(warp, transfer, lanes, where);
    default: return move_elements<uint64_t, kLoads>(warp, transfer, lanes, where);
  }
}

void load(Warp& warp, LaneMask lanes, const Transfer& transfer) {
  const StrongAccess access(warp, transfer.ordering);
  const uint32_t bytes = transfer.type->bytes();
  for (LanePlaces places(warp, transfer.address, lanes, {transfer.size, transfer.size}); places.next();) {
    access.observe(places);
    if (note_read(warp, places, transfer.size, access.stamp(places.lanes, false))) {
      for (int index = 0; index < transfer.count; ++index) {
        mark_unwritten(warp, places, transfer.registers[index], index * bytes, bytes);
      }
    }
    move_lanes<true>(warp, transfer, places.lanes, [&](int lane) { return places.data(lane); });
  }
  if (transfer.ordering.scope != Scope::none) warp.note_poll();
}

/// Local memory is where registers spill to, so an undefined value passes through it. Elsewhere it is a
/// fault.
void check_stored_values(Warp& warp, const LanePlaces& places, const Transfer& transfer) {
  const uint32_t bytes = transfer.type->bytes();
  for (int index = 0; index < transfer.count; ++index) {
    const Register value = transfer.registers[index];
    if (!places.region->is_local()) {
      warp.register_state.demand({value.slot, transfer.type->bits}, places.lanes, "stores");
      continue;
    }
    for (int lane : each_bit(places.lanes)) {
      uint64_t undefined = warp.register_state.undefined_bits(value, lane);
      for (uint8_t& is_defined : local_flags(warp, places, lane, index * bytes, bytes)) {
        is_defined = (std::exchange(undefined, undefined >> 8) & 0xff) == 0 ? 1 : 0;
      }
    }
  }
}

void store(Warp& warp, LaneMask lanes, const Transfer& transfer) {
  const StrongAccess access(warp, transfer.ordering);
  std::array<std::byte, kWarpSize * kMaxLaneBytes> values;
  move_lanes<false>(warp, transfer, lanes, [&](int lane) { return &values[lane * transfer.size]; });
  for (LanePlaces places(warp, transfer.address, lanes, {transfer.size, transfer.size, true});
       places.next();) {
    if (warp.is_checked) check_stored_values(warp, places, transfer);
    write_lanes(warp, places, transfer.size, access.stamp(places.lanes, true), values.data());
    access.publish(places);
  }
}

/// A kernel's parameter that is read by name is a constant of the launch. Returns whether this is one.
bool decode_parameter_load(Decoder& decoder, const Transfer& transfer) {
  const syntax::Operand& brackets = decoder.peek_operand();
  if (brackets.parts.size() != 1) return false;
  const std::optional<Symbol> symbol = decoder.builder().find(brackets.parts[0].name);
  const uint64_t offset = brackets.parts[0].value;
  if (!symbol || symbol->kind != Symbol::Kind::parameter || transfer.word_count == 0 ||
      offset > symbol->size || offset + transfer.size > symbol->size ||
      (symbol->index + offset) % transfer.size != 0) {
    return false;
  }
  decoder.next_operand();
  const Type& type = *transfer.type;
  for (int index = 0; index < transfer.count; ++index) {
    if (index > 0) decoder.next_step();
    const uint64_t position = symbol->index + offset + index * type.bytes();
    decoder.move(transfer.registers[index],
                 decoder.builder().preset(Preset::Kind::parameter, type.bytes(), position, type.bits));
  }
  return true;
}

void decode_ld(Decoder& decoder) {
  Transfer transfer(decoder);
  transfer.take_registers(decoder, true);
  if (decode_parameter_load(decoder, transfer)) return;
  transfer.address = decoder.address(transfer.space);
  decoder.instruction().reads_memory = true;
  decoder.perform([transfer](Warp& warp, LaneMask lanes) { load(warp, lanes, transfer); });
}

void decode_st(Decoder& decoder) {
  Transfer transfer(decoder);
  transfer.address = decoder.destination(transfer.space);
  transfer.take_registers(decoder, false);
  decoder.perform([transfer](Warp& warp, LaneMask lanes) { store(warp, lanes, transfer); });
}

template <size_t kSize>
void copy_lanes(const LanePlaces& places, const std::byte* values) {
  for_each_lane(places.lanes,
                [&](int lane) { std::memcpy(places.data(lane), values + lane * kSize, kSize); });
}

}  // namespace

bool note_read(Warp& warp, const LanePlaces& places, uint32_t size, const Stamp& stamp) {
  if (Profiler* profiler = warp.block.cluster.profiler.get()) profiler->count_lanes(warp.pc, places, size);
  if (places.region->shadow == nullptr) return warp.is_checked && places.region->is_local();
  Accessor accessor(warp, *places.region, stamp);
  accessor.visit_lanes(places.lanes, places.offsets, size);
  return accessor.saw_unwritten();
}

void write_lanes(Warp& warp, const LanePlaces& places, uint32_t size, const Stamp& stamp,
                 const std::byte* values) {
  Cluster& cluster = warp.block.cluster;
  if (cluster.profiler != nullptr) cluster.profiler->count_lanes(warp.pc, places, size);
  bool changes = !cluster.is_spinning();
  for (int lane : each_bit(changes ? 0 : places.lanes))
    changes |= std::memcmp(places.data(lane), values + lane * size, size) != 0;
  cluster.changes += changes ? 1 : 0;
  if (places.region->shadow != nullptr) {
    return Accessor(warp, *places.region, stamp).visit_lanes(places.lanes, places.offsets, size, values);
  }
  constexpr std::array kCopies{copy_lanes<1>, copy_lanes<2>,  copy_lanes<4>,
                               copy_lanes<8>, copy_lanes<16>, copy_lanes<32>};
  kCopies[std::countr_zero(size)](places, values);
}

void mark_unwritten(Warp& warp, const LanePlaces& places, Register result, uint32_t offset, uint32_t size) {
  const Region& region = *places.region;
  for (int lane : each_bit(places.lanes)) {
    const uint64_t start = places.offsets[lane] + offset;
    uint32_t bytes = unwritten_bytes(region, start, size);
    for (uint32_t byte = 0; region.is_local() && byte < size; ++byte) {
      bytes |= local_flags(warp, places, lane, offset, size)[byte] != 0 ? 0 : 1U << byte;
    }
    if (bytes == 0) continue;
    const uint64_t bits = bytes == lane_range(0, size) ? ~uint64_t{0} : bits_of_bytes(bytes);
    warp.register_state.mark_loaded(result, lane_bit(lane), warp.pc, region, start + std::countr_zero(bytes),
                                    bits);
  }
}

void add_loads_and_stores(InstructionSet& set) {
  set.add("ld", decode_ld);
  set.add("ldu", decode_ld);
  set.add("st", decode_st);
}

}  // namespace smalt::emulator
