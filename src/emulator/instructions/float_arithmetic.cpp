#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>

#include "emulator/instructions/instruction_set.h"
#include "emulator/numeric/lane_math.h"

namespace smalt::emulator {
namespace {

using Reals = std::array<double, 3>;
using In = const Reals&;

/// The definitions work in `double` and the result is rounded again to its type. For addition,
/// multiplication, division and square root that equals one rounding, since a double has over twice the
/// digits of an `f32`.
struct Operation {
  std::string_view form;
  int arity;
  double (*definition)(In x);
};

/// Above 2^126 the reciprocal that `div.approx` multiplies by is flushed to zero.
double divide_approximately(In x) {
  return std::abs(x[1]) > 0x1p126 ? x[0] * std::copysign(0.0, x[1]) : x[0] / x[1];
}

// The approximate instructions give the nearest value, which is within every bound that the manual states.
constexpr auto kOperations = std::to_array<Operation>({
    {"add", 2, [](In x) { return x[0] + x[1]; }},
    {"sub", 2, [](In x) { return x[0] - x[1]; }},
    {"mul", 2, [](In x) { return x[0] * x[1]; }},
    {"fma", 3, [](In x) { return std::fma(x[0], x[1], x[2]); }},
    {"mad", 3, [](In x) { return std::fma(x[0], x[1], x[2]); }},
    {"div", 2, [](In x) { return x[0] / x[1]; }},
    {"div.full", 2, [](In x) { return x[0] / x[1]; }},
    {"div.approx", 2, divide_approximately},
    {"abs", 1, [](In x) { return std::abs(x[0]); }},
    {"neg", 1, [](In x) { return -x[0]; }},
    {"min", 2, [](In x) { return extreme(extreme(x[0], x[1], false), x[2], false); }},
    {"max", 2, [](In x) { return extreme(extreme(x[0], x[1], true), x[2], true); }},
    {"copysign", 2, [](In x) { return std::copysign(x[1], x[0]); }},
    {"rcp", 1, [](In x) { return 1 / x[0]; }},
    {"rcp.approx", 1, [](In x) { return 1 / x[0]; }},
    {"sqrt", 1, [](In x) { return std::sqrt(x[0]); }},
    {"sqrt.approx", 1, [](In x) { return std::sqrt(x[0]); }},
    {"rsqrt.approx", 1, [](In x) { return 1 / std::sqrt(x[0]); }},
    {"sin.approx", 1, [](In x) { return std::sin(x[0]); }},
    {"cos.approx", 1, [](In x) { return std::cos(x[0]); }},
    {"lg2.approx", 1, [](In x) { return std::log2(x[0]); }},
    {"ex2.approx", 1, [](In x) -> double { return exp2_of(static_cast<float>(x[0])); }},
    {"tanh.approx", 1, [](In x) { return std::tanh(x[0]); }},
});

/// A sum that can be rounded again: when it is inexact it takes the odd neighbour, which is never a tie.
double add_to_odd(double a, double b) {
  const double sum = a + b;
  if (!std::isfinite(sum) || std::bit_cast<uint64_t>(sum) % 2 == 1) return sum;
  const double error = std::abs(a) > std::abs(b) ? b - (sum - a) : a - (sum - b);
  return error == 0 ? sum : std::nextafter(sum, error * INFINITY);
}

struct Variant {
  const Operation* operation;
  const Type* type;
  Rounding rounding;
  bool flushes;
  bool saturates;
  bool rectifies;
  // Only for `min` and `max`.
  bool propagates_nan = false;
  bool takes_magnitudes = false;
  bool xors_signs = false;
  /// Those of the sources. In the mixed-precision forms, all but the last are narrower than the result.
  std::vector<const Type*> sources;

  /// Works in the host's rounding mode.
  double evaluate(In x) const {
    if (operation->arity == 3 && type->bits == 32) {
      return std::fmaf(static_cast<float>(x[0]), static_cast<float>(x[1]), static_cast<float>(x[2]));
    }
    if (operation->arity == 3 && type->bits == 16) return add_to_odd(x[0] * x[1], x[2]);
    if (propagates_nan &&
        std::any_of(x.begin(), x.begin() + sources.size(), [](double y) { return std::isnan(y); }))
      return NAN;
    if (!takes_magnitudes) return operation->definition(x);
    const double magnitude = operation->definition({std::abs(x[0]), std::abs(x[1]), std::abs(x[2])});
    return xors_signs && std::signbit(x[0]) != std::signbit(x[1]) ? -magnitude : magnitude;
  }

  double evaluate_rounded(In x) const {
    if (rounding == Rounding::nearest_even) return evaluate(x);
    // The volatile copies keep the arithmetic between the two changes of mode.
    std::fesetround(
        std::array{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD}[static_cast<int>(rounding)]);
    const volatile double first = x[0];
    const volatile double value = evaluate({first, x[1], x[2]});
    std::fesetround(FE_TONEAREST);
    return value;
  }

  uint64_t flush(uint64_t bits) const { return flushes ? flush_subnormal(*type, bits) : bits; }

  uint64_t operator()(const LaneSources& packed) const {
    uint64_t bits = 0;
    for (int index = 0; index < type->count; ++index) {
      Reals x{0, 0, NAN};  // `min` and `max` ignore a NaN, so they work with two sources or three.
      for (size_t source = 0; source < sources.size(); ++source) {
        x[source] = to_real(*sources[source], flush(sources[source]->element(packed[source], index)));
      }
      double value = evaluate_rounded(x);
      if (saturates) value = value > 0 ? std::min(value, 1.0) : 0;
      if (rectifies && value <= 0) value = 0;
      bits |= flush(from_real(*type, value, rounding)) << index * type->bits;
    }
    return bits;
  }
};

void decode_operation(Decoder& decoder, const Operation& operation) {
  Variant variant{
      .operation = &operation,
      .type = &decoder.take_type("f16 f16x2 bf16 bf16x2 f32 f32x2 f64"),
      .rounding = static_cast<Rounding>(std::max(decoder.take_one_of({"rn", "rz", "rm", "rp"}), 0)),
      .flushes = decoder.take("ftz"),
      .saturates = decoder.take("sat"),
      .rectifies = decoder.take("relu")};
  decoder.result(*variant.type);
  size_t count = operation.arity;
  if (operation.form == "min" || operation.form == "max") {
    variant.propagates_nan = decoder.take("NaN");
    variant.takes_magnitudes = decoder.take("abs");
    variant.xors_signs = variant.takes_magnitudes && decoder.take("xorsign");
    count = std::clamp<size_t>(decoder.operands_left(), 2, 3);
  }
  const bool is_mixed = variant.type->name == "f32" && count > 1 && decoder.opcode().ends_with("16");
  variant.sources.assign(count - 1, is_mixed ? &decoder.take_type("f16 bf16") : variant.type);
  variant.sources.push_back(variant.type);
  for (const Type* source : variant.sources) decoder.source(*source);
  decoder.instruction().is_partwise = variant.type->count > 1;
  decoder.compute(variant, count == operation.arity ? decoder.opcode() : "");
}

void decode_test(Decoder& decoder) {
  const int test =
      decoder.require_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type& type = decoder.take_type("f32 f64");
  decoder.result(type_named("pred"));
  decoder.source(type);
  decoder.compute([test, &type](const LaneSources& x) -> uint64_t {
    const uint64_t bits = type.element(x[0]);
    const double value = to_real(type, bits);
    const bool is_subnormal = flush_subnormal(type, bits) != bits;
    return std::array{std::isfinite(value),
                      std::isinf(value),
                      !std::isnan(value),
                      std::isnan(value),
                      std::isfinite(value) && !is_subnormal,
                      is_subnormal}[test];
  });
}

}  // namespace

void add_float_arithmetic(InstructionSet& set) {
  for (const Operation& operation : kOperations) {
    set.add_float(operation.form, [&operation](Decoder& decoder) { decode_operation(decoder, operation); });
  }
  set.add("testp", decode_test);
}

}  // namespace smalt::emulator
