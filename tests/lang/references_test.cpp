#include "testing/kernels.h"

namespace smalt {
namespace {

TEST(References, CopiesBetweenAnyStridesWithAnyTile) {
  std::mt19937 generator(1);
  const auto pick = [&](int count) { return static_cast<int64_t>(generator() % count); };
  for (unsigned trial = 0; trial < 40; ++trial) {
    const DType dtype = std::array{f16, bf16, f32, i64}[pick(4)];
    const int64_t rows = 1 + pick(40);
    const int64_t columns = pick(2) == 0 ? 8 * (1 + pick(6)) : 1 + pick(50);
    const auto window = [&](const Tensor& whole) {
      const int64_t start = pick(2) == 0 ? 8 : pick(8);
      return (pick(3) == 0 ? whole.transposed() : whole)
          .slice(0, 8, 8 + rows)
          .slice(1, start, start + columns);
    };
    const Tensor source = window(small_integers({64, 64}, dtype, trial));
    const Tensor whole = filled({64, 64}, dtype, 99);
    const Tensor destination = window(whole);
    const int64_t m = 1 + pick(70);
    const int64_t n = pick(2) == 0 ? 8 << pick(4) : 1 + pick(70);
    Kernel([&](Ref from, Ref to) {
      for (auto [i, j] : tiles(to, {m, n})) store(to.tile({i, j}, {m, n}), load(from.tile({i, j}, {m, n})));
    })(source, destination);
    ASSERT_EQ(destination.to_vector(), source.to_vector()) << "trial " << trial;
    ASSERT_EQ(std::ranges::count(whole.to_vector(), 99), 64 * 64 - rows * columns) << "trial " << trial;
  }
}

TEST(References, ObeysSteppedReversedAndRepeatingStrides) {
  const Tensor storage = small_integers({200}, f32, 1);
  for (const Shape& strides : {Shape{20, 2}, Shape{-8, -1}, Shape{0, 1}}) {
    const Tensor source =
        Tensor::view(static_cast<float*>(storage.data()) + 100, {4, 8}, f32, small_card(), strides);
    const Tensor copy = filled({4, 8}, f32, 99);
    Kernel([](Ref from, Ref to) { store(to.tile({0, 0}, {4, 8}), load(from.tile({0, 0}, {4, 8}))); })(source,
                                                                                                      copy);
    const std::vector<float> all = storage.to_vector();
    EXPECT_EQ(copy.to_vector(), tabulate(4, 8, [&](int64_t i, int64_t j) {
                return all[100 + i * strides[0] + j * strides[1]];
              }));
  }
}

TEST(References, VisitsEveryTileOfThreeAxesOnce) {
  const Tensor counts = filled({3, 10, 21}, i32, 0);
  Kernel([](Ref out) {
    for (auto [h, i, j] : tiles(out, {2, 3, 4})) {
      const Ref tile = out.tile({h, i, j}, {2, 3, 4});
      store(tile, load(tile) + 1);
    }
  })(counts);
  EXPECT_THAT(counts.to_vector(), Each(1));
}

TEST(References, TilesOutsideTheTensorLoadZerosAndStoreNothing) {
  const Tensor y = filled({12}, f32, 99);
  Kernel([](Ref from, Ref to) {
    for (Value i : range(-2, 5)) store(to.tile({i}, {4}), load(from.tile({i - 1}, {4})));
  })(filled({6}, f32, 1), y);
  EXPECT_THAT(y.to_vector(), ElementsAre(0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 0, 0));
}

TEST(References, RejectsMisuse) {
  const auto trace = [](const std::function<void(Ref)>& body, DType dtype = f32) {
    return [=] { compile_for(body, 1, dtype); };
  };
  expect_error(trace([](Ref a) { load(a); }), ErrorCode::invalid_view, {"whole tensor"}, "load(a);");
  expect_error(trace([](Ref a) { a.tile({0}, {8}); }), ErrorCode::shape_mismatch, {"1 axes", "has 2"});
  expect_error(trace([](Ref a) { a.tile({0}, {8, 8}); }), ErrorCode::shape_mismatch,
               {"the index has 1 axes"});
  expect_error(trace([](Ref a) { a.tile({0.5, 0}, {8, 8}); }), ErrorCode::dtype_mismatch, {"scalar integer"});
  expect_error(trace([](Ref a) { store(a.tile({0, 0}, {8, 8}), iota({8, 4}, 0)); }),
               ErrorCode::shape_mismatch, {"8 x 4", "8 x 8"});
  expect_error(trace([](Ref a) { store(a.tile({0, 0}, {8, 8}), 0.5); }, i32), ErrorCode::dtype_mismatch,
               {"cast(value, i32)"});
  expect_error(trace([](Ref a) { store(a.tile({0, 0}, {1024, 1024}), 1); }), ErrorCode::registers_exceeded,
               {"1024 x 1024"});
}

}  // namespace
}  // namespace smalt
