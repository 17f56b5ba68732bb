#include <compare>

#include "emulator/decode/builder.h"
#include "emulator/instructions/instruction_set.h"

namespace smalt::emulator {
namespace {

/// A comparison is the set of outcomes for which it is true.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

constexpr auto kComparisons = std::to_array<std::pair<std::string_view, int>>({
    {"eq", kEqual},
    {"ne", kLess | kGreater},
    {"lt", kLess},
    {"le", kLess | kEqual},
    {"gt", kGreater},
    {"ge", kGreater | kEqual},
    {"lo", kLess},
    {"ls", kLess | kEqual},
    {"hi", kGreater},
    {"hs", kGreater | kEqual},
    {"equ", kEqual | kUnordered},
    {"neu", kLess | kGreater | kUnordered},
    {"ltu", kLess | kUnordered},
    {"leu", kLess | kEqual | kUnordered},
    {"gtu", kGreater | kUnordered},
    {"geu", kGreater | kEqual | kUnordered},
    {"num", kLess | kEqual | kGreater},
    {"nan", kUnordered},
});

constexpr std::string_view kScalars = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64";
constexpr std::string_view kComparable = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64 f16 f16x2 bf16 bf16x2";

/// What `set` and `setp` share: compare two sources, then combine that with a third.
struct Comparison {
  explicit Comparison(Decoder& decoder) {
    for (const auto& [name, truths] : kComparisons) {
      if (outcomes == 0 && decoder.take(name)) outcomes = truths;
    }
    if (outcomes == 0) decoder.unsupported("expected a comparison");
    combination = decoder.take_one_of({"and", "or", "xor"});
    flushes = decoder.take("ftz");
    type = &decoder.take_type(kComparable);
  }

  void take_sources(Decoder& decoder) const {
    decoder.source(*type);
    decoder.source(*type);
    if (combination >= 0) decoder.source(type_named("pred"));
  }

  std::partial_ordering order(uint64_t a, uint64_t b) const {
    if (type->is_signed()) return static_cast<int64_t>(a) <=> static_cast<int64_t>(b);
    if (!type->is_float()) return a <=> b;
    const auto real = [&](uint64_t bits) {
      return to_real(*type, flushes ? flush_subnormal(*type, bits) : bits);
    };
    return real(a) <=> real(b);
  }

  bool holds(const LaneSources& x, int element, bool is_inverted = false) const {
    const std::partial_ordering found = order(type->element(x[0], element), type->element(x[1], element));
    const int outcome = std::is_lt(found)   ? kLess
                        : std::is_eq(found) ? kEqual
                        : std::is_gt(found) ? kGreater
                                            : kUnordered;
    const bool truth = ((outcomes & outcome) != 0) != is_inverted;
    const bool other = x[2] != 0;
    return std::array{truth, truth && other, truth || other, truth != other}[combination + 1];
  }

  int outcomes = 0;
  int combination;
  bool flushes;
  const Type* type;
};

void decode_setp(Decoder& decoder) {
  const Comparison comparison(decoder);
  const auto [first, second] = decoder.result_pair(type_named("pred"));
  comparison.take_sources(decoder);
  const auto first_truth = [comparison](const LaneSources& x) -> uint64_t { return comparison.holds(x, 0); };
  if (second.slot == kSinkSlot) return decoder.compute(first_truth);

  // Either result may be the third source, so the second waits in a temporary.
  const std::vector<Register> sources = decoder.instruction().sources;
  const Register held = decoder.builder().new_register(1, "a temporary");
  decoder.instruction().results = {held};
  const bool is_packed = comparison.type->count == 2;
  decoder.compute(
      [=](const LaneSources& x) -> uint64_t { return comparison.holds(x, is_packed ? 1 : 0, !is_packed); },
      "");
  decoder.next_step();
  decoder.instruction().results = {first};
  decoder.instruction().sources = sources;
  decoder.compute(first_truth);
  decoder.next_step();
  decoder.move(second, held);
}

void decode_set(Decoder& decoder) {
  const Type& result = decoder.take_type("u16 s16 u32 s32 f32 f16 f16x2 bf16 bf16x2");
  const Comparison comparison(decoder);
  decoder.result(result);
  comparison.take_sources(decoder);
  const int count = comparison.type->count;
  const int bits = result.total_bits() / count;
  const uint64_t truth = result.is_float() ? from_real(result, 1) : ~uint64_t{0} >> (64 - bits);
  decoder.compute([=](const LaneSources& x) {
    uint64_t packed = 0;
    for (int element = 0; element < count; ++element)
      packed |= (comparison.holds(x, element) ? truth : 0) << element * bits;
    return packed;
  });
}

void decode_slct(Decoder& decoder) {
  const bool flushes = decoder.take("ftz");
  const Type& type = decoder.take_type(kScalars);
  const Type& sign = decoder.take_type("s32 f32");
  decoder.result(type);
  decoder.source(type);
  decoder.source(type);
  decoder.source(sign);
  decoder.compute([flushes, &sign](const LaneSources& x) {
    const uint64_t bits = flushes && sign.is_float() ? flush_subnormal(sign, x[2]) : x[2];
    return (sign.is_float() ? to_real(sign, bits) >= 0 : static_cast<int32_t>(bits) >= 0) ? x[0] : x[1];
  });
}

}  // namespace

void add_comparisons(InstructionSet& set) {
  set.add("setp", decode_setp);
  set.add("set", decode_set);
  set.add("slct", decode_slct);
}

}  // namespace smalt::emulator
