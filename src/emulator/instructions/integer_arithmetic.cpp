#include <algorithm>
#include <bit>

#include "emulator/decode/builder.h"
#include "emulator/instructions/instruction_set.h"

namespace smalt::emulator {
namespace {

using In = const LaneSources&;
using T = const Type&;
using u64 = uint64_t;
using s64 = int64_t;

/// `x` holds the sources, each extended to 64 bits as its type asks.
using Definition = u64 (*)(T type, In x);

struct Operation {
  std::string_view form;
  std::string_view types;
  /// The result, then the sources: `t` is the instruction's type, `w` one twice as wide, `u` is `u32` and `p`
  /// a predicate.
  std::string_view operands;
  Definition definition;
};

constexpr std::string_view kIntegers = "u16 u32 u64 s16 s32 s64";
constexpr std::string_view kPackable = "u16 u32 u64 s16 s32 s64 u16x2 s16x2";
constexpr std::string_view kWidenable = "u16 u32 s16 s32";
constexpr std::string_view kWords = "u32 u64 s32 s64";
constexpr std::string_view kBits = "b16 b32 b64";

bool is_less(T type, u64 a, u64 b) { return type.is_signed() ? s64(a) < s64(b) : a < b; }
u64 smaller(T type, In x) { return is_less(type, x[0], x[1]) ? x[0] : x[1]; }
u64 larger(T type, In x) { return is_less(type, x[0], x[1]) ? x[1] : x[0]; }
u64 low_bits(u64 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }
u64 saturate(u64 value) { return std::clamp<s64>(value, INT32_MIN, INT32_MAX); }

u64 high_product(T type, In x) {
  const __uint128_t product = type.is_signed() ? __int128_t{s64(x[0])} * s64(x[1]) : __uint128_t{x[0]} * x[1];
  return product >> type.bits;
}

u64 extend(T type, u64 value, u64 bits) {
  if (bits >= 64) return value;
  const bool is_negative = type.is_signed() && bits > 0 && (value >> (bits - 1) & 1) != 0;
  return is_negative ? value | ~low_bits(bits) : value & low_bits(bits);
}

u64 product24(T type, In x) { return extend(type, x[0], 24) * extend(type, x[1], 24); }

u64 shift_right(T type, u64 value, u64 count) {
  if (type.is_signed()) return s64(value) >> std::min<u64>(count, 63);
  return count < 64 ? value >> count : 0;
}

// The manual leaves division by zero to the machine.
u64 quotient(T type, In x) {
  if (x[1] == 0) return ~u64{0};
  if (!type.is_signed()) return x[0] / x[1];
  return s64(x[1]) == -1 ? -x[0] : s64(x[0]) / s64(x[1]);
}

u64 find_top_bit(T type, In x) {
  return std::bit_width(type.is_signed() && s64(x[0]) < 0 ? ~x[0] : x[0]) - u64{1};
}

u64 reverse_bits(T type, In x) {
  u64 reversed = 0;
  for (int bit : each_bit(x[0])) reversed |= u64{1} << (type.bits - 1 - bit);
  return reversed;
}

u64 insert_field(T type, In x) {
  const u64 start = x[2] & 0xff;
  if (start >= type.bits) return x[1];
  const u64 field = low_bits(x[3] & 0xff) << start;
  return (x[1] & ~field) | (x[0] << start & field);
}

u64 look_up_bits(T /*type*/, In x) {
  u64 result = 0;
  for (int row : each_bit(x[3] & 0xff)) {
    result |=
        ((row & 4) != 0 ? x[0] : ~x[0]) & ((row & 2) != 0 ? x[1] : ~x[1]) & ((row & 1) != 0 ? x[2] : ~x[2]);
  }
  return result;
}

u64 permute_bytes(In x, u64 selectors) {
  u64 result = 0;
  for (int index = 0; index < 4; ++index) {
    const u64 selector = selectors >> 4 * index;
    const u64 byte = (x[1] << 32 | x[0]) >> (selector & 7) * 8 & 0xff;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * index;
  }
  return result;
}

/// `kModes` is the manual's table for a mode of `prmt`: the selectors for each value of the low bits of `c`.
template <u64 kModes>
u64 permute_by_mode(T /*type*/, In x) {
  return permute_bytes(x, kModes >> (x[2] & 3) * 16);
}

u64 funnel(In x) { return x[1] << 32 | x[0]; }

constexpr auto kOperations = std::to_array<Operation>({
    {"add", kPackable, "ttt", [](T, In x) { return x[0] + x[1]; }},
    {"add.sat", "s32", "ttt", [](T, In x) { return saturate(x[0] + x[1]); }},
    {"sub", kIntegers, "ttt", [](T, In x) { return x[0] - x[1]; }},
    {"sub.sat", "s32", "ttt", [](T, In x) { return saturate(x[0] - x[1]); }},
    {"mul.lo", kIntegers, "ttt", [](T, In x) { return x[0] * x[1]; }},
    {"mul.hi", kIntegers, "ttt", high_product},
    {"mul.wide", kWidenable, "wtt", [](T, In x) { return x[0] * x[1]; }},
    {"mad.lo", kIntegers, "tttt", [](T, In x) { return x[0] * x[1] + x[2]; }},
    {"mad.hi", kIntegers, "tttt", [](T t, In x) { return high_product(t, x) + x[2]; }},
    {"mad.wide", kWidenable, "wttw", [](T, In x) { return x[0] * x[1] + x[2]; }},
    {"mul24.lo", "u32 s32", "ttt", product24},
    {"mul24.hi", "u32 s32", "ttt", [](T t, In x) { return product24(t, x) >> 16; }},
    {"mad24.lo", "u32 s32", "tttt", [](T t, In x) { return product24(t, x) + x[2]; }},
    {"mad24.hi", "u32 s32", "tttt", [](T t, In x) { return (product24(t, x) >> 16) + x[2]; }},
    {"sad", kIntegers, "tttt", [](T t, In x) { return larger(t, x) - smaller(t, x) + x[2]; }},
    {"div", kIntegers, "ttt", quotient},
    {"rem", kIntegers, "ttt", [](T t, In x) { return x[0] - quotient(t, x) * x[1]; }},
    {"abs", "s16 s32 s64", "tt", [](T, In x) { return s64(x[0]) < 0 ? -x[0] : x[0]; }},
    {"neg", "s16 s32 s64", "tt", [](T, In x) { return -x[0]; }},
    {"min", kPackable, "ttt", smaller},
    {"max", kPackable, "ttt", larger},
    {"min.relu", "s32 s16x2", "ttt", [](T t, In x) { return larger(t, {smaller(t, x), 0}); }},
    {"max.relu", "s32 s16x2", "ttt", [](T t, In x) { return larger(t, {larger(t, x), 0}); }},
    {"popc", "b32 b64", "ut", [](T, In x) -> u64 { return std::popcount(x[0]); }},
    {"clz", "b32 b64", "ut", [](T t, In x) -> u64 { return t.bits - std::bit_width(x[0]); }},
    {"bfind", kWords, "ut", find_top_bit},
    {"bfind.shiftamt", kWords, "ut",
     [](T t, In x) { return s64(find_top_bit(t, x)) < 0 ? ~u64{0} : t.bits - 1 - find_top_bit(t, x); }},
    {"brev", "b32 b64", "tt", reverse_bits},
    {"bfe", kWords, "ttuu",
     [](T t, In x) { return extend(t, shift_right(t, x[0], x[1] & 0xff), x[2] & 0xff); }},
    {"bfi", "b32 b64", "tttuu", insert_field},
    {"szext.clamp", "u32 s32", "ttu", [](T t, In x) { return extend(t, x[0], x[1]); }},
    {"szext.wrap", "u32 s32", "ttu", [](T t, In x) { return extend(t, x[0], x[1] & 31); }},
    {"bmsk.clamp", "b32", "ttt", [](T, In x) { return x[0] < 32 ? low_bits(x[1]) << x[0] : 0; }},
    {"bmsk.wrap", "b32", "ttt", [](T, In x) { return low_bits(x[1] & 31) << (x[0] & 31); }},
    {"and", kBits, "ttt", [](T, In x) { return x[0] & x[1]; }},
    {"or", kBits, "ttt", [](T, In x) { return x[0] | x[1]; }},
    {"xor", kBits, "ttt", [](T, In x) { return x[0] ^ x[1]; }},
    {"not", kBits, "tt", [](T, In x) { return ~x[0]; }},
    {"cnot", kBits, "tt", [](T, In x) -> u64 { return x[0] == 0 ? 1 : 0; }},
    {"and.pred", "", "ppp", [](T, In x) { return x[0] & x[1]; }},
    {"or.pred", "", "ppp", [](T, In x) { return x[0] | x[1]; }},
    {"xor.pred", "", "ppp", [](T, In x) { return x[0] ^ x[1]; }},
    {"not.pred", "", "pp", [](T, In x) { return ~x[0]; }},
    {"lop3", "b32", "ttttu", look_up_bits},
    {"shl", kBits, "ttu", [](T, In x) { return x[1] < 64 ? x[0] << x[1] : 0; }},
    {"shr", "b16 b32 b64 u16 u32 u64 s16 s32 s64", "ttu",
     [](T t, In x) { return shift_right(t, x[0], x[1]); }},
    {"shf.l.clamp", "b32", "tttu", [](T, In x) { return funnel(x) << std::min<u64>(x[2], 32) >> 32; }},
    {"shf.l.wrap", "b32", "tttu", [](T, In x) { return funnel(x) << (x[2] & 31) >> 32; }},
    {"shf.r.clamp", "b32", "tttu", [](T, In x) { return funnel(x) >> std::min<u64>(x[2], 32); }},
    {"shf.r.wrap", "b32", "tttu", [](T, In x) { return funnel(x) >> (x[2] & 31); }},
    {"prmt", "b32", "tttt", [](T, In x) { return permute_bytes(x, x[2]); }},
    {"prmt.f4e", "b32", "tttt", permute_by_mode<0x6543'5432'4321'3210>},
    {"prmt.b4e", "b32", "tttt", permute_by_mode<0x0123'7012'6701'5670>},
    {"prmt.rc8", "b32", "tttt", permute_by_mode<0x3333'2222'1111'0000>},
    {"prmt.ecl", "b32", "tttt", permute_by_mode<0x3333'3222'3211'3210>},
    {"prmt.ecr", "b32", "tttt", permute_by_mode<0x3210'2210'1110'0000>},
    {"prmt.rc16", "b32", "tttt", permute_by_mode<0x3232'1010'3232'1010>},
    {"selp", "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64", "tttp",
     [](T, In x) { return x[2] != 0 ? x[0] : x[1]; }},
});

/// These move bits or combine them one by one.
constexpr auto kPartwise = std::to_array<std::string_view>(
    {"and", "or", "xor", "not", "lop3", "shl", "shr", "shf", "bfe", "bfi", "prmt", "selp"});

const Type& operand_type(char letter, T type) {
  if (letter == 'w') return type_named(type.name[0] + std::to_string(2 * type.bits));
  return type_named(letter == 't' ? type.name : (letter == 'u' ? "u32" : "pred"));
}

void decode_operation(Decoder& decoder, const Operation& operation) {
  const Type& type = operation.types.empty() ? type_named("pred") : decoder.take_type(operation.types);
  const Type& result = operand_type(operation.operands[0], type);
  decoder.result(result);
  std::vector<const Type*> sources;
  for (char letter : operation.operands.substr(1)) {
    decoder.source(*sources.emplace_back(&operand_type(letter, type)));
  }
  const std::string_view name = split(operation.form, '.').front();
  if (name == "selp") decoder.instruction().taint = Taint::select;
  decoder.instruction().is_partwise = type.count > 1 || std::ranges::count(kPartwise, name) > 0;
  decoder.compute([&type, &result, sources, definition = operation.definition](In packed) {
    u64 bits = 0;
    for (int index = 0; index < type.count; ++index) {
      LaneSources x{};
      for (size_t source = 0; source < sources.size(); ++source)
        x[source] = sources[source]->element(packed[source], index);
      bits |= (definition(type, x) & result.mask()) << index * result.bits;
    }
    return bits;
  });
}

/// `dp4a`, and `dp2a`, which pairs 16-bit halves with two of the four bytes.
void decode_dot_product(Decoder& decoder, int terms) {
  const int first_byte = terms == 2 ? 2 * decoder.require_one_of({"lo", "hi"}) : 0;
  const bool is_left_signed = decoder.take_type("u32 s32").is_signed();
  const Type& left =
      type_named(terms == 2 ? (is_left_signed ? "s16" : "u16") : (is_left_signed ? "s8" : "u8"));
  const Type& right = type_named(decoder.take_type("u32 s32").is_signed() ? "s8" : "u8");
  decoder.result(type_named("b32"));
  for (int index = 0; index < 3; ++index) decoder.source(type_named("b32"));
  decoder.compute([=, &left, &right](In x) {
    u64 sum = x[2];
    for (int term = 0; term < terms; ++term)
      sum += left.element(x[0], term) * right.element(x[1], first_byte + term);
    return sum;
  });
}

/// The `.cc` forms and those that take a carry in. One step computes the sum and another the carry out.
void decode_with_carry(Decoder& decoder, bool takes_carry, bool gives_carry) {
  const bool subtracts = decoder.opcode().starts_with("sub");
  const bool multiplies = decoder.opcode().starts_with("mad");
  const bool takes_high = decoder.opcode().find(".hi") != std::string_view::npos;
  if (multiplies) decoder.take_one_of({"lo", "hi"});
  const Type& type = decoder.take_type(kWords);
  const syntax::Operand& result = decoder.next_operand();
  std::vector<Register> sources{takes_carry ? decoder.builder().carry() : decoder.constant(0, 32)};
  for (int index = 0; index < (multiplies ? 3 : 2); ++index)
    sources.push_back(decoder.resolve(decoder.next_operand(), type));
  const auto total = [=, &type](In x) -> __uint128_t {
    const LaneSources factors{type.element(x[1]), type.element(x[2])};
    const u64 product = takes_high ? high_product(type, factors) : x[1] * x[2];
    const __uint128_t left = (multiplies ? product : x[1]) & type.mask();
    const __uint128_t right = (multiplies ? x[3] : x[2]) & type.mask();
    return subtracts ? left - right - x[0] : left + right + x[0];
  };
  // The result may be one of the sources, so it waits in a temporary until the carry is out.
  const Register sum = decoder.builder().new_register(type.bits, "a temporary");
  decoder.instruction().results = {sum};
  decoder.instruction().sources = sources;
  decoder.compute([total](In x) -> u64 { return total(x); });
  decoder.next_step();
  if (gives_carry) {
    decoder.instruction().results = {decoder.builder().carry()};
    decoder.instruction().sources = sources;
    decoder.compute([total, &type](In x) -> u64 { return total(x) >> type.bits & 1; });
    decoder.next_step();
  }
  decoder.move(decoder.result(result, type), sum);
}

}  // namespace

void add_integer_arithmetic(InstructionSet& set) {
  for (const Operation& operation : kOperations) {
    set.add(operation.form, [&operation](Decoder& decoder) { decode_operation(decoder, operation); });
  }
  set.add("dp4a", [](Decoder& decoder) { decode_dot_product(decoder, 4); });
  set.add("dp2a", [](Decoder& decoder) { decode_dot_product(decoder, 2); });
  for (std::string_view form : {"add.cc", "sub.cc", "mad.cc.lo", "mad.cc.hi"}) {
    set.add(form, [](Decoder& decoder) { decode_with_carry(decoder, false, true); });
  }
  for (std::string_view form : {"addc", "subc", "madc"}) {
    set.add(form, [](Decoder& decoder) { decode_with_carry(decoder, true, decoder.take("cc")); });
  }
}

}  // namespace smalt::emulator
