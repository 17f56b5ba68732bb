#include "emulator/decode/builder.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/machine/memory.h"

namespace smalt::emulator {
namespace {

using In = const LaneSources&;

size_t vector_size(const syntax::Operand& operand) {
  return operand.kind == syntax::Operand::Kind::vector ? operand.parts.size() : 1;
}

const Type& part_type(Decoder& decoder, const Type& whole, size_t count) {
  const Type* part = count == 2 || count == 4 ? find_type("b" + std::to_string(whole.bits / count)) : nullptr;
  if (part == nullptr) decoder.fail("the vector's elements do not make up the type");
  return *part;
}

void decode_unpack(Decoder& decoder, const Type& type) {
  const std::vector<syntax::Operand> parts = decoder.elements(vector_size(decoder.peek_operand()));
  const Type& part = part_type(decoder, type, parts.size());
  const Register whole = decoder.resolve(decoder.next_operand(), type);
  for (size_t index = 0; index < parts.size(); ++index) {
    if (index > 0) decoder.next_step();
    decoder.result(parts[index], part);
    decoder.instruction().sources = {whole};
    decoder.instruction().is_move = true;
    decoder.instruction().is_partwise = true;
    const bool is_upper_half = part.bits == 16 && type.bits == 32 && index == 1;
    decoder.compute([&part, index](In x) { return part.element(x[0], index); },
                    index == 0 ? "mov.b32" : (is_upper_half ? "unpack.b16" : ""));
  }
}

void decode_mov(Decoder& decoder) {
  const Type& type = decoder.take_type("pred b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64");
  if (vector_size(decoder.peek_operand()) != 1) return decode_unpack(decoder, type);
  const Register result = decoder.result(type);
  const size_t count = vector_size(decoder.peek_operand());
  if (count == 1) return decoder.move(result, decoder.source(type));

  const Type& part = part_type(decoder, type, count);
  decoder.sources(part, count);
  decoder.instruction().is_partwise = true;
  decoder.instruction().is_move = true;
  const auto pack = [&part, count](In x) {
    uint64_t packed = 0;
    for (size_t index = 0; index < count; ++index) packed |= part.element(x[index]) << index * part.bits;
    return packed;
  };
  decoder.compute(pack, type.bits == 32 && count == 2 ? "pack.b16" : "");
}

void decode_wide_mov(Decoder& decoder) {
  const auto take_halves = [&](bool is_result) -> std::array<Register, 2> {
    if (vector_size(decoder.peek_operand()) == 1) return decoder.halves(decoder.next_operand());
    const Type& half = type_named("b64");
    const std::vector<Register> parts = is_result ? decoder.results(half, 2) : decoder.sources(half, 2);
    return {parts[0], parts[1]};
  };
  const std::array<Register, 2> to = take_halves(true);
  const std::array<Register, 2> from = take_halves(false);
  decoder.move(to[0], from[0]);
  decoder.next_step();
  decoder.move(to[1], from[1]);
}

void decode_cvta(Decoder& decoder) {
  const bool leaves_generic = decoder.take("to");
  const uint64_t window = window_of(decoder.take_space());
  const Type& type = decoder.take_type("u64");
  const Register result = decoder.result(type);
  const Register address = decoder.source(type);
  if (window == 0) return decoder.move(result, address);
  decoder.instruction().sources.push_back(decoder.constant(leaves_generic ? -window : window, 64));
  decoder.compute([](In x) { return x[0] + x[1]; }, "add.u64");
}

void decode_isspacep(Decoder& decoder) {
  if (decoder.opcode().ends_with("const") || decoder.opcode().find("param") != std::string_view::npos) {
    decoder.unsupported("it keeps constants and parameters in global memory");
  }
  const Space space = decoder.take_space();
  decoder.result(type_named("pred"));
  decoder.source(type_named("b64"));
  decoder.instruction().sources.push_back(
      decoder.builder().preset(Preset::Kind::special, static_cast<uint32_t>(Special::rank), 0, 32));
  decoder.compute([space](In x) -> uint64_t {
    if (space == Space::global)
      return !is_in_window(x[0], kSharedWindow) && !is_in_window(x[0], kLocalWindow);
    return is_in_window(x[0], window_of(space)) &&
           (space != Space::shared || static_cast<uint32_t>(x[0]) >> kRankShift == x[1]);
  });
}

const Type& take_cluster_address_type(Decoder& decoder) {
  decoder.require_architecture(90);
  decoder.take("shared::cluster");
  return decoder.take_type("u32 u64");
}

void decode_mapa(Decoder& decoder) {
  const Type& type = take_cluster_address_type(decoder);
  decoder.result(type);
  decoder.source(type);
  decoder.source(type_named("u32"));
  decoder.compute([](In x) {
    constexpr uint64_t kRankField = 0xffffffff & ~kSharedOffsetMask;
    return (x[0] & ~kRankField) | std::min<uint64_t>(x[1], 0xff) << kRankShift;
  });
}

void decode_getctarank(Decoder& decoder) {
  const Type& type = take_cluster_address_type(decoder);
  decoder.result(type_named("u32"));
  decoder.source(type);
  decoder.compute([](In x) { return static_cast<uint32_t>(x[0]) >> kRankShift; });
}

/// A cache policy changes no result, so any value will do.
void decode_createpolicy(Decoder& decoder) {
  decoder.take_one_of({"fractional", "range", "cvt"});
  decoder.take_one_of({"global", "L2"});
  decoder.skip_cache_hints();
  const Register result = decoder.result(decoder.take_type("b64"));
  while (decoder.operands_left() > 0) decoder.next_operand();
  decoder.move(result, decoder.constant(0, 64));
}

}  // namespace

void add_moves(InstructionSet& set) {
  set.add("mov", decode_mov);
  set.add("mov.b128", decode_wide_mov);
  set.add("cvta", decode_cvta);
  set.add("isspacep", decode_isspacep);
  set.add("mapa", decode_mapa);
  set.add("getctarank", decode_getctarank);
  set.add("createpolicy", decode_createpolicy);
}

}  // namespace smalt::emulator
