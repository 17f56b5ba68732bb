#include <cmath>

#include "testing/kernels.h"

namespace smalt {
namespace {

constexpr std::array kDTypes{boolean, i4,  u4,  i8,   u8,   i16, u16, i32,  u32,
                             i64,     u64, f16, bf16, tf32, f32, f64, e4m3, e5m2};

struct FloatForm {
  int digits;
  int lowest_exponent;  ///< Of a normal number.
  double largest;
};

FloatForm form_of(DType dtype) {
  const std::map<DType, FloatForm> forms{{f16, {11, -14, 65504}},         {bf16, {8, -126, 0x1.fep127}},
                                         {tf32, {11, -126, 0x1.ffcp127}}, {f32, {24, -126, 0x1.fffffep127}},
                                         {f64, {53, -1022, 1e308}},       {e4m3, {4, -6, 448}},
                                         {e5m2, {3, -14, 57344}}};
  return forms.at(dtype);
}

/// What a cast gives, from the formats' definitions.
long double host_cast(long double value, DType from, DType to, Rounding rounding = Rounding::nearest_even) {
  if (to == boolean) return value != 0 ? 1 : 0;
  if (is_float(to)) {
    if (value == 0 || from == to) return value;
    const FloatForm form = form_of(to);
    const long double step =
        std::ldexp(1.0L, std::max(std::ilogb(value), form.lowest_exponent) - form.digits + 1);
    const long double steps = value / step;
    const std::array rounded{to == tf32 ? std::round(steps) : std::nearbyint(steps), std::trunc(steps),
                             std::ceil(steps), std::floor(steps)};
    const long double result = rounded.at(static_cast<int>(rounding)) * step;
    return std::abs(result) <= form.largest
               ? result
               : std::copysign(bit_size(to) == 8 ? form.largest : INFINITY, result);
  }
  const long double count = std::ldexp(1.0L, bit_size(to));
  const long double lowest = is_unsigned(to) ? 0 : -count / 2;
  if (is_float(from)) return std::clamp(std::trunc(value), lowest, lowest + count - 1);
  return value - std::floor((value - lowest) / count) * count;
}

std::vector<double> samples() {
  // The last few round the wrong way if they are rounded twice.
  std::vector<double> values{0,
                             1,
                             -1,
                             0.5,
                             -2.5,
                             3.5,
                             7,
                             -8,
                             15,
                             100,
                             -128,
                             255,
                             300.75,
                             -1000,
                             40000,
                             0.001,
                             -0.0137,
                             3e-6,
                             2e9,
                             -2e9,
                             1 + 0x1p-11 + 0x1p-40,
                             1 + 0x1p-8 + 0x1p-40,
                             0x1p30 + 0x1p22 + 1};
  std::mt19937 generator(1);
  while (values.size() < 256)
    values.push_back(
        std::ldexp(std::normal_distribution<double>()(generator), static_cast<int>(generator() % 24) - 8));
  return values;
}

TEST(Casts, EveryPairMatchesTheFormatsDefinitions) {
  std::vector<double> inputs = samples();
  for (Target target : {Target::sm_80, Target::sm_89, Target::sm_90a}) {
    const Device device = small_card(1, target);
    for (DType from : kDTypes) {
      const auto is_missing = [&](DType dtype) {
        return target == Target::sm_80 && (dtype == e4m3 || dtype == e5m2);
      };
      if (is_missing(from)) continue;
      std::vector<double> got(kDTypes.size() * inputs.size());
      const Kernel kernel(
          [&](Ref in, Ref out) {
            const Value source = cast(load(in.tile({0}, {256})), from);
            for (int row = 0; row < kDTypes.size(); ++row)
              store(out[row].tile({0}, {256}),
                    cast(cast(source, is_missing(kDTypes[row]) ? f16 : kDTypes[row]), f64));
          },
          {.warps = 1});
      run_and_assemble(kernel, {Tensor::view(inputs.data(), {256}, f64, device),
                                Tensor::view(got.data(), {kDTypes.size(), 256}, f64, device)});
      for (size_t index = 0; index < got.size(); ++index) {
        const DType to = is_missing(kDTypes.at(index / 256)) ? f16 : kDTypes.at(index / 256);
        const long double source = host_cast(inputs[index % 256], f64, from);
        if (std::isinf(source)) continue;
        ASSERT_EQ(got[index], static_cast<double>(host_cast(source, from, to)))
            << source << " from " << name_of(from) << " to " << name_of(to) << " on " << name_of(target);
      }
    }
  }
}

TEST(Casts, RoundInEachDirection) {
  std::vector<double> inputs = samples();
  inputs.resize(14);
  inputs.insert(inputs.end(), {1 + 0x1p-40, -1 - 0x1p-40, 0.1, -0.1});
  for (DType to : {f32, f16, bf16}) {
    for (Rounding rounding : {Rounding::toward_zero, Rounding::upward, Rounding::downward}) {
      const Tensor out = filled({18}, f32, 0);
      run_and_assemble(
          Kernel([&](Ref in, Ref result) { store(whole(result), cast(load(whole(in)), to, rounding)); }),
          {Tensor::view(inputs.data(), {18}, f64, small_card()), out});
      EXPECT_EQ(out.to_vector(), tabulate(1, 18, [&](int /*row*/, int index) {
                  return host_cast(inputs[index], f64, to, rounding);
                }));
    }
  }
}

TEST(Casts, EveryEightBitFloatWidensOnEveryTarget) {
  for (Target target : kTargets) {
    for (DType dtype : {e4m3, e5m2}) {
      const Tensor codes = counting({256}, u8, small_card(1, target));
      const Tensor out = filled({256}, f32, 0, codes.device());
      run_and_assemble(
          Kernel([&](Ref in, Ref result) { store(whole(result), load(whole(in.as(dtype)))); }, {.warps = 1}),
          {codes, out});
      EXPECT_THAT(out.to_vector(),
                  testing::Pointwise(testing::NanSensitiveFloatEq(),
                                     Tensor::view(codes.data(), {256}, dtype, codes.device()).to_vector()));
    }
  }
}

TEST(Casts, BitcastCutsAndJoinsElementsLowBitsFirst) {
  const Tensor bytes = counting({4, 64}, u8);
  const Tensor nibbles = filled({4, 128}, i32, 0);
  const Tensor joined = filled({4, 64}, u8, 0);
  const Tensor pairs = filled({2, 64}, i32, 0);
  run_and_assemble(Kernel([](Ref in, Ref cut, Ref back, Ref down) {
                     const Value x = load(whole(in));
                     store(whole(cut), bitcast(x, u4));
                     store(whole(back),
                           bitcast(bitcast(bitcast(cast(cast(bitcast(x, u4), i32), u4), i64), f16), u8));
                     store(whole(down), bitcast(x, u16, 0));
                   }),
                   {bytes, nibbles, joined, pairs});
  EXPECT_EQ(nibbles.to_vector(),
            tabulate(1, 512, [](int /*row*/, int index) { return index / 2 >> index % 2 * 4 & 15; }));
  EXPECT_EQ(joined.to_vector(), bytes.to_vector());
  EXPECT_EQ(pairs.to_vector(), tabulate(2, 64, [](int row, int column) {
              return 128 * row + column + 256 * (128 * row + 64 + column);
            }));
}

}  // namespace
}  // namespace smalt
