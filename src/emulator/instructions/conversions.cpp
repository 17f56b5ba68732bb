#include <algorithm>
#include <bit>
#include <cmath>

#include "emulator/instructions/instruction_set.h"

namespace smalt::emulator {
namespace {

using Wide = __int128_t;

Wide integer_value(const Type& type, uint64_t extended) {
  return type.is_signed() ? Wide{static_cast<int64_t>(extended)} : Wide{extended};
}

uint64_t clamp_to(const Type& type, Wide value) {
  const Wide highest = type.is_signed() ? type.mask() >> 1 : type.mask();
  return std::clamp(value, type.is_signed() ? -highest - 1 : 0, highest);
}

double round_to_integer(double value, Rounding rounding) {
  if (rounding == Rounding::toward_zero) return std::trunc(value);
  if (rounding == Rounding::down) return std::floor(value);
  return rounding == Rounding::up ? std::ceil(value) : std::nearbyint(value);
}

/// A double that gives the right result when it is rounded to `type`.
double real_for(const Type& type, Wide value, Rounding rounding) {
  const auto nearest = static_cast<double>(value);
  const auto error = static_cast<Wide>(nearest) - value;
  if (error == 0) return nearest;
  const double other = std::nextafter(nearest, error > 0 ? -INFINITY : INFINITY);
  // Of two neighbours, the odd one keeps a second rounding from meeting a false tie.
  if (type.bits < 64) return std::bit_cast<uint64_t>(nearest) % 2 == 1 ? nearest : other;
  if (rounding == Rounding::nearest_even) return nearest;
  const bool goes_up = rounding == Rounding::up || (rounding == Rounding::toward_zero && value < 0);
  return goes_up ? std::max(nearest, other) : std::min(nearest, other);
}

struct Conversion {
  const Type* to;
  const Type* from;
  Rounding rounding;
  bool rounds_to_integer;
  bool flushes;
  bool saturates;
  bool stays_finite;
  bool rectifies;

  uint64_t flush(const Type& type, uint64_t bits) const {
    return flushes && type.name == "f32" ? flush_subnormal(type, bits) : bits;
  }

  uint64_t to_float(double value) const {
    if (saturates) value = value > 0 ? std::min(value, 1.0) : 0;
    if (rectifies && value <= 0) value = 0;
    return flush(*to, from_real(*to, value, rounding, stays_finite));
  }

  uint64_t to_integer(double value) const {
    if (std::isnan(value)) return from->bits == 64 || to->bits == 64 ? uint64_t{1} << (to->bits - 1) : 0;
    return clamp_to(*to, static_cast<Wide>(std::clamp(value, -0x1p65, 0x1p65)));
  }

  uint64_t convert(uint64_t bits) const {
    if (!from->is_float()) {
      const Wide value = integer_value(*from, bits);
      if (to->is_float()) return to_float(real_for(*to, value, rounding));
      return saturates ? clamp_to(*to, value) : bits;
    }
    double value = to_real(*from, flush(*from, bits));
    if (rounds_to_integer) value = round_to_integer(value, rounding);
    return to->is_float() ? to_float(value) : to_integer(value);
  }

  uint64_t operator()(const LaneSources& x) const {
    if (to->count == 1) return to->element(convert(from->element(x[0])));
    // Of two separate sources, the first goes to the upper half.
    const uint64_t low = from->count == 2 ? from->element(x[0], 0) : from->element(x[1]);
    const uint64_t high = from->element(x[0], from->count - 1);
    return convert(high) << to->bits | convert(low);
  }
};

void decode_cvt(Decoder& decoder) {
  const int integer_rounding = decoder.take_one_of({"rni", "rzi", "rmi", "rpi"});
  const int rounding = std::max({integer_rounding, decoder.take_one_of({"rn", "rz", "rm", "rp", "rna"}), 0});
  constexpr std::string_view kTypes =
      "u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 tf32 f32 f64 f16x2 bf16x2 e4m3x2 e5m2x2 e3m2x2 e2m3x2 e2m1x2 "
      "ue8m0x2";
  const Conversion conversion{.to = &decoder.take_type(kTypes),
                              .from = &decoder.take_type(kTypes),
                              .rounding = static_cast<Rounding>(rounding),
                              .rounds_to_integer = integer_rounding >= 0,
                              .flushes = decoder.take("ftz"),
                              .saturates = decoder.take("sat"),
                              .stays_finite = decoder.take("satfinite"),
                              .rectifies = decoder.take("relu")};
  if (conversion.from->count > conversion.to->count) decoder.unsupported();
  decoder.result(*conversion.to);
  for (int index = 0; index < conversion.to->count / conversion.from->count; ++index)
    decoder.source(*conversion.from);
  const bool only_cuts_or_extends =
      !conversion.to->is_float() && !conversion.from->is_float() && !conversion.saturates;
  decoder.instruction().is_partwise = only_cuts_or_extends || conversion.to->count > 1;
  decoder.compute(conversion);
}

void decode_cvt_pack(Decoder& decoder) {
  const Type& to = decoder.take_type("u4 s4 u8 s8 u16 s16");
  const Type& from = decoder.take_type("s32");
  decoder.result(type_named("b32"));
  decoder.source(from);
  decoder.source(from);
  if (to.bits < 16) decoder.source(decoder.take_type("b32"));
  decoder.instruction().is_partwise = true;
  decoder.compute([&to](const LaneSources& x) {
    const auto narrow = [&](uint64_t bits) { return clamp_to(to, static_cast<int32_t>(bits)) & to.mask(); };
    return (x[2] << to.bits | narrow(x[0])) << to.bits | narrow(x[1]);
  });
}

}  // namespace

void add_conversions(InstructionSet& set) {
  set.add("cvt", decode_cvt);
  set.add("cvt.pack.sat", decode_cvt_pack);
}

}  // namespace smalt::emulator
