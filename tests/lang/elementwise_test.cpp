#include <cmath>
#include <numbers>

#include "testing/kernels.h"

namespace smalt {
namespace {

using Unary = std::function<Value(Value)>;

std::vector<float> mapped(const std::vector<float>& inputs, DType from, DType to, const Unary& function) {
  const Tensor x = Tensor::from(inputs, {std::ssize(inputs)}, from, small_card());
  const Tensor y = Tensor::empty(x.shape(), to, small_card());
  Kernel([&](Ref source, Ref destination) {
    for (auto [i] : tiles(destination, {256}))
      store(destination.tile({i}, {256}), function(load(source.tile({i}, {256}))));
  })(x, y);
  return y.to_vector();
}

TEST(Elementwise, IntegerArithmeticMatchesTheHost) {
  std::vector<float> inputs{-0x1p31F, 0x1p31F - 128, -16777216, 16777216};
  for (int value = -300; value <= 300; ++value) inputs.push_back(static_cast<float>(value));
  for (int divisor : {1, 2, 3, 7, 64, 1000, 2147483647, -5}) {
    const auto both = [&](auto x) { return ((x / divisor) & 0xfff) * 4096 + ((x % divisor) & 0xfff); };
    const auto wanted = tabulate(1, std::ssize(inputs),
                                 [&](int64_t, int64_t at) { return both(static_cast<int>(inputs[at])); });
    EXPECT_EQ(mapped(inputs, i32, i32, both), wanted) << divisor;
    EXPECT_EQ(mapped(inputs, i64, i64, both), wanted) << divisor;
  }
  const auto bits = [](auto x) { return ((x << 3) ^ (x >> 1)) | 1; };
  for (DType dtype : {i32, i64})
    EXPECT_THAT(mapped({5, -6}, dtype, dtype, bits), ElementsAre(bits(5), bits(-6)));
}

TEST(Elementwise, AnglesAndErfAreWithinTheirStatedErrors) {
  struct Function {
    Unary device;
    double (*host)(double);
    double absolute;
  };
  const Function functions[] = {
      {[](Value x) { return sin(x); }, std::sin, 1e-6},
      {[](Value x) { return cos(x); }, std::cos, 1e-6},
      {[](Value x) { return erf(x); }, std::erf, 3e-7},
      {[](Value x) { return rsqrt(abs(x) + 1); }, [](double x) { return 1 / std::sqrt(std::abs(x) + 1); }, 0},
      {[](Value x) { return atan2(x, -3); }, [](double x) { return std::atan2(x, -3); }, 0},
      {[](Value x) { return atan2(-0.5, x); }, [](double x) { return std::atan2(-0.5, x); }, 0},
      {[](Value x) { return power(abs(x) + 1, -3); }, [](double x) { return std::pow(std::abs(x) + 1, -3); },
       0},
  };
  const std::vector<float> inputs =
      tabulate(1, 4001, [](int /*row*/, int index) { return (index - 2000) / 100.0; });
  for (const Function& function : functions) {
    const std::vector<float> got = mapped(inputs, f32, f32, function.device);
    for (size_t index = 0; index < inputs.size(); ++index) {
      const double wanted = function.host(inputs[index]);
      ASSERT_NEAR(got[index], wanted, 2e-6 * std::abs(wanted) + function.absolute)
          << "function " << &function - functions << " at " << inputs[index];
    }
  }
}

TEST(Elementwise, RoundsDividesAndCountsAsPythonDoes) {
  for (DType dtype : {f32, f64, bf16}) {
    const std::vector<float> inputs{-2.5, -0.5, 0, 1.5, 7};
    EXPECT_THAT(mapped(inputs, dtype, f32, [](Value x) { return round(x); }), ElementsAre(-2, 0, 0, 2, 7));
    EXPECT_THAT(mapped(inputs, dtype, f32, [](Value x) { return floor(x) * 10 + ceil(x); }),
                ElementsAre(-32, -10, 0, 12, 77));
    EXPECT_THAT(mapped(inputs, dtype, f32, [](Value x) { return modulo(x, -2); }),
                ElementsAre(-0.5, -0.5, 0, -0.5, -1));
    EXPECT_THAT(mapped(inputs, dtype, f32, [](Value x) { return copysign(clamp(x, -1, 2), -sign(x)); }),
                ElementsAre(1, 0.5, 0, -1.5, -2));
    EXPECT_TRUE(std::isnan(mapped({NAN}, dtype, f32, [](Value x) { return maximum(x, 1); })[0]));
  }
  for (DType dtype : {i8, i32, i64}) {
    EXPECT_THAT(
        mapped({-7, 7, -6}, dtype, i32, [](Value x) { return floor_divide(x, 3) * 10 + modulo(x, 3); }),
        ElementsAre(-28, 21, -20));
    const int bits = bit_size(dtype);
    EXPECT_THAT(mapped({0, 5, -1}, dtype, i32, [](Value x) { return leading_zeros(x); }),
                ElementsAre(bits, bits - 3, 0));
    EXPECT_THAT(mapped({0, 5, -1}, dtype, i32, [](Value x) { return count_ones(x); }),
                ElementsAre(0, 2, bits));
  }
  EXPECT_THAT(mapped({200, 100}, u8, i32, [](Value x) { return x + x; }), ElementsAre(144, 200));
  EXPECT_THAT(mapped({0x1p31F, 4}, u32, u32, [](Value x) { return (x >> 1) / 2 + (x > 5); }),
              ElementsAre(0x1p29F, 1));
  EXPECT_THAT(mapped({1, 2, 3}, i32, i32, [](Value x) { return update_slice(x, 0, 1, full({1}, 9, i32)); }),
              ElementsAre(1, 9, 3));
}

TEST(Elementwise, SixteenBitArithmeticRoundsAfterEachOperation) {
  EXPECT_THAT(mapped({2.5, 256}, bf16, f32, [](Value x) { return x + 1 + 1; }), ElementsAre(4.5, 256));
  EXPECT_THAT(mapped({2.5, 2048}, f16, f32, [](Value x) { return x + 1 + 1; }), ElementsAre(4.5, 2048));
  EXPECT_THAT(mapped({-5, 1}, bf16, f16, [](Value x) { return select(x < -2, x, 0.5); }),
              ElementsAre(-5, 0.5));
}

TEST(Elementwise, ComparisonsAndExtremaFollowIeeeForNaN) {
  const std::vector<float> inputs{1, 2, 3, NAN};
  const auto code = [](Value x) {
    return (x < 2) + 2 * (x <= 2) + 4 * (x == 2) + 8 * (x != 2) + 16 * (x > 2) + 32 * (x >= 2);
  };
  EXPECT_THAT(mapped(inputs, f32, i32, code), ElementsAre(11, 38, 56, 8));
  EXPECT_THAT(mapped(inputs, f32, i32, [](Value x) { return select(x > 1, !(x > 2), true) | (x == 3); }),
              ElementsAre(1, 1, 1, 1));
  EXPECT_TRUE(std::isnan(mapped({NAN}, f32, f32, [](Value x) { return relu(x); })[0]));
  EXPECT_TRUE(std::isnan(mapped({NAN}, f32, f32, [](Value x) { return minimum(x, 1); })[0]));
}

TEST(Elementwise, CastsTruncateToIntegersAndRoundToFloats) {
  EXPECT_THAT(mapped({-1.75, 2.5}, f16, i64, [](Value x) { return cast(x, i64); }), ElementsAre(-1, 2));
  EXPECT_THAT(mapped({257, 259}, i32, f32, [](Value x) { return cast(x, bf16); }), ElementsAre(256, 260));
  EXPECT_THAT(mapped({0, -0.5}, f32, f16, [](Value x) { return cast(x, boolean); }), ElementsAre(0, 1));
}

TEST(Elementwise, PromotesAsDocumented) {
  compile_for(
      [](Ref) {
        const Value half = full({8}, 1, f16);
        const Value whole = full({8}, 1, i32);
        EXPECT_EQ((half * 2.0).dtype(), f16);
        EXPECT_EQ((half + whole).dtype(), f16);
        EXPECT_EQ((half + cast(half, bf16)).dtype(), f32);
        EXPECT_EQ((whole * 0.5).dtype(), f32);
        EXPECT_EQ((whole + (int64_t{1} << 40)).dtype(), i64);
        EXPECT_EQ((expand_dims(whole, 1) + half).shape(), (Shape{8, 8}));
      },
      1);
}

struct MathCase {
  const char* name;
  Unary traced;
  double (*reference)(double);
  double relative;
  double absolute;
};

TEST(Math, MeetsItsDocumentedBounds) {
  const MathCase cases[] = {
      {"exp", [](Value x) { return exp(x); }, [](double x) { return std::exp(x); }, 2e-6, 0},
      {"exp2", [](Value x) { return exp2(x); }, [](double x) { return std::exp2(x); }, 3e-7, 0},
      {"log", [](Value x) { return log(abs(x)); }, [](double x) { return std::log(std::abs(x)); }, 5e-7,
       3e-7},
      {"log2", [](Value x) { return log2(abs(x)); }, [](double x) { return std::log2(std::abs(x)); }, 5e-7,
       3e-7},
      {"sqrt", [](Value x) { return sqrt(abs(x)); }, [](double x) { return std::sqrt(std::abs(x)); }, 3e-7,
       0},
      {"tanh", [](Value x) { return tanh(x); }, [](double x) { return std::tanh(x); }, 2e-6, 0},
      {"sigmoid", [](Value x) { return sigmoid(x); }, [](double x) { return 1 / (1 + std::exp(-x)); }, 2e-6,
       0},
      {"silu", [](Value x) { return silu(x); }, [](double x) { return x / (1 + std::exp(-x)); }, 2e-6, 0},
      {"gelu", [](Value x) { return gelu(x); },
       [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }, 3e-7, 6e-8},
  };
  const std::vector<float> inputs =
      tabulate(1, 4000, [](int64_t, int64_t at) { return (static_cast<double>(at) - 1999.5) / 100; });
  for (const MathCase& each : cases) {
    const std::vector<float> got = mapped(inputs, f32, f32, each.traced);
    for (size_t at = 0; at < inputs.size(); ++at) {
      const double wanted = each.reference(inputs[at]);
      ASSERT_NEAR(got[at], wanted, each.relative * std::abs(wanted) + each.absolute)
          << each.name << " of " << inputs[at];
    }
  }
}

TEST(Math, ActivationsSurviveHugeValues) {
  const std::vector<float> inputs{-INFINITY, -1e30F, 1e30F, INFINITY};
  EXPECT_THAT(mapped(inputs, f32, f32, [](Value x) { return gelu(x); }), ElementsAre(0, 0, 1e30F, INFINITY));
  EXPECT_THAT(mapped(inputs, f32, f32, [](Value x) { return tanh(x); }), ElementsAre(-1, -1, 1, 1));
  EXPECT_THAT(mapped(inputs, f32, f32, [](Value x) { return sigmoid(x); }), ElementsAre(0, 0, 1, 1));
}

TEST(Elementwise, RejectsWhatHasNoMeaning) {
  const auto trace = [](const std::function<void()>& body) {
    return [=] { compile_for([&](Ref) { body(); }, 1); };
  };
  expect_error(trace([] { full({4, 8}, 0, f32) + full({4}, 0, f32); }), ErrorCode::shape_mismatch,
               {"4 x 8", "expand_dims"}, "full({4, 8}, 0, f32) +");
  expect_error(trace([] { full({4}, 0, f32) % 2; }), ErrorCode::dtype_mismatch,
               {"remainder takes integers, not f32"});
  expect_error(trace([] { iota({4}, 0) / 0; }), ErrorCode::invalid_argument, {"divided by zero"});
  expect_error(trace([] { iota({4}, 1); }), ErrorCode::shape_mismatch, {"no axis 1"});
  expect_error(trace([] { full({0}, 0, f32); }), ErrorCode::invalid_tile, {"extent 1 or more"});
  expect_error(trace([] { full({1 << 30, 1 << 30, 1 << 30}, 0, f32); }), ErrorCode::limit_exceeded,
               {"elements"});
  expect_error(trace([] { select(1, 2, 3); }), ErrorCode::dtype_mismatch, {"not boolean"});
  expect_error(trace([] { cast(1e30, i32); }), ErrorCode::dtype_mismatch, {"does not fit"});
  expect_error([] { iota({4}, 0); }, ErrorCode::misplaced_operation, {"outside a kernel"}, "iota({4}, 0);");
}

}  // namespace
}  // namespace smalt
