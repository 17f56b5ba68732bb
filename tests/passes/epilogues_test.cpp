// Layout inference and stores, through what authors do with an accumulator.

#include <smalt/assembler.h>

#include "testing/kernels.h"

namespace smalt {
namespace {

constexpr int kSize = 264;
const Shape kTile{128, 128};

class Epilogues : public ::testing::Test {
 protected:
  using Finish = std::function<void(Value product, Value i, Value j, Ref extra, Ref out)>;

  /// Returns the PTX.
  std::string run(const Tensor& extra, const Finish& finish) {
    const Kernel kernel([&](Ref left, Ref right, Ref other, Ref out) {
      for (auto [i, j] : tiles(out, {128, 128})) {
        Accumulator sum(kTile);
        for (auto [x, y] : pipeline({left.tile_row(i, {128, 16}), right.tile_column(j, {16, 128})}))
          mma(sum, x, y);
        finish(sum.value(), i, j, other, out);
      }
    });
    kernel(a, b, extra, c);
    std::string ptx = kernel.compile({a, b, extra, c}).ptx();
    EXPECT_THAT(blemishes_in(assemble(ptx, Target::sm_90a).report), IsEmpty());
    return ptx;
  }

  void expect_output(const std::function<double(double product, int64_t row, int64_t column)>& element) {
    const std::vector<float> product = host_product(a, b);
    EXPECT_EQ(c.to_vector(), tabulate(kSize, kSize, [&](int64_t i, int64_t j) {
                return element(product[i * kSize + j], i, j);
              }));
  }

  const Tensor a = small_integers({kSize, 24}, f16, 1);
  const Tensor b = small_integers({24, kSize}, f16, 2);
  const Tensor c = filled({kSize, kSize}, f16, 5);
  const Tensor vector = small_integers({kSize}, f32, 3);
  const std::vector<float> scales = vector.to_vector();
};

TEST_F(Epilogues, RowAndColumnVectorsLoadStraightIntoPlace) {
  const std::string ptx = run(vector, [](Value product, Value i, Value j, Ref v, Ref out) {
    store(out.tile({i, j}, kTile),
          product * expand_dims(load(v.tile({i}, {128})), 1) + load(v.tile({j}, {128})));
  });
  expect_output([&](double product, int64_t i, int64_t j) { return product * scales[i] + scales[j]; });
  EXPECT_THAT(ptx, Not(HasSubstr("ld.shared")));
}

TEST_F(Epilogues, OneVectorUsedBothWaysIsConverted) {
  const std::string ptx = run(vector, [](Value product, Value i, Value j, Ref v, Ref out) {
    const Value first = load(v.tile({0}, {128}));
    const Value is_positive = first > 0;
    store(out.tile({i, j}, kTile),
          select(is_positive ^ expand_dims(is_positive, 1), product, first - expand_dims(first, 1)));
  });
  expect_output([&](double product, int64_t i, int64_t j) {
    return (scales[j % 128] > 0) != (scales[i % 128] > 0) ? product : scales[j % 128] - scales[i % 128];
  });
  EXPECT_THAT(ptx, HasSubstr("ld.shared"));
}

TEST_F(Epilogues, IotaMakesACausalMask) {
  run(vector, [](Value product, Value i, Value j, Ref, Ref out) {
    store(out.tile({i, j}, kTile),
          select(j * 128 + iota(kTile, 1) <= i * 128 + iota(kTile, 0), product, -1000));
  });
  expect_output([](double product, int64_t i, int64_t j) { return j <= i ? product : -1000; });
}

TEST_F(Epilogues, AResidualOfEitherOrderIsAdded) {
  for (const Tensor& residual :
       {small_integers({kSize, kSize}, f32, 4), small_integers({kSize, kSize}, bf16, 5).transposed()}) {
    run(residual, [](Value product, Value i, Value j, Ref r, Ref out) {
      store(out.tile({i, j}, kTile), product + load(r.tile({i, j}, kTile)));
    });
    const std::vector<float> added = residual.to_vector();
    expect_output([&](double product, int64_t i, int64_t j) { return product + added[i * kSize + j]; });
  }
}

TEST_F(Epilogues, AnOutputIsUpdatedInPlaceOnce) {
  run(vector, [](Value product, Value i, Value j, Ref, Ref out) {
    store(out.tile({i, j}, kTile), product + load(out.tile({i, j}, kTile)));
  });
  expect_output([](double product, int64_t, int64_t) { return product + 5; });
}

TEST_F(Epilogues, TheLaterOfTwoStoresWins) {
  run(vector, [](Value product, Value i, Value j, Ref, Ref out) {
    store(out.tile({i, j}, kTile), product);
    store(out.tile({2 * i, j}, {64, 128}), 7);
  });
  expect_output([](double product, int64_t i, int64_t) { return i % 128 < 64 ? 7 : product; });
}

TEST_F(Epilogues, TwoOutputsShareTheStagingBuffer) {
  const Tensor shifted = filled({kSize, kSize}, f16, 5);
  run(shifted, [](Value product, Value i, Value j, Ref second, Ref out) {
    store(second.tile({i - 1, j}, kTile), product);
    store(out.tile({i, j}, kTile), -product);
  });
  expect_output([](double product, int64_t, int64_t) { return -product; });
  EXPECT_EQ(shifted.slice(0, 0, kSize - 128).to_vector(), host_product(a.slice(0, 128, kSize), b));
  EXPECT_THAT(shifted.slice(0, 256, kSize).to_vector(), Each(5));
}

TEST(Tiles, EveryStoreIsInsideTheOneLoop) {
  const auto outside = [](Ref out) {
    for (auto [i, j] : tiles(out, {8, 8})) store(out.tile({i, j}, {8, 8}), 1);
    store(out.tile({0, 0}, {8, 8}), 2);
  };
  expect_error([&] { compile_for(outside, 1); }, ErrorCode::misplaced_operation, {"every block"},
               "store(out.tile({0, 0}");
  const auto twice = [](Ref out) {
    for (int repeat = 0; repeat < 2; ++repeat) {
      for (auto [i, j] : tiles(out, {8, 8})) store(out.tile({i, j}, {8, 8}), 1);
    }
  };
  expect_error([&] { compile_for(twice, 1); }, ErrorCode::misplaced_operation, {"one tiles() loop"},
               "tiles(out, {8, 8})");
}

}  // namespace
}  // namespace smalt
