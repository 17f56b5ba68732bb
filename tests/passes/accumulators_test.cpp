// The tile level on sm_100a, where accumulators live in tensor memory and another thread issues the products.

#include "testing/kernels.h"

namespace smalt {
namespace {

const Device kCard = small_card(2, Target::sm_100a);

/// Returns the PTX, once the kernel has given `expected` of each element of a b.
std::string check(const Kernel& kernel, const Shape& sizes, const std::function<float(float)>& expected,
                  DType dtype = bf16) {
  const Tensor a = small_integers({sizes[0], sizes[2]}, dtype, 1, kCard);
  const Tensor b = small_integers({sizes[1], sizes[2]}, dtype, 2, kCard).transposed();
  const Tensor c = filled({sizes[0], sizes[1]}, f32, NAN, kCard);
  const CompiledKernel compiled = kernel.launch({a, b, c});
  std::vector<float> wanted = host_product(a, b);
  std::ranges::transform(wanted, wanted.begin(), expected);
  EXPECT_EQ(c.to_vector(), wanted);
  expect_clean_assembly(compiled, Target::sm_100a);
  EXPECT_THAT(compiled.ptx(), HasSubstr("tcgen05.mma"));
  return compiled.ptx();
}

void accumulate(Accumulator& sum, const Ref& a, const Ref& b, const Value& i, const Value& j, int64_t m,
                int64_t n) {
  for (auto [x, y] : pipeline({a.tile_row(i, {m, 64}), b.tile_column(j, {64, n})}, {.stages = 2}))
    mma(sum, x, y);
}

Kernel plain(int64_t m, int64_t n, DType sum_dtype = f32) {
  return Kernel([=](Ref a, Ref b, Ref c) {
    for (auto [i, j] : tiles(c, {m, n})) {
      Accumulator sum({m, n}, sum_dtype);
      accumulate(sum, a, b, i, j, m, n);
      store(c.tile({i, j}, {m, n}), sum.value());
    }
  });
}

TEST(TensorAccumulators, PairsOfBlocksShareAProductAndTwoAccumulatorsAlternate) {
  const std::string ptx = check(plain(128, 256), {600, 520, 136}, std::identity());
  EXPECT_THAT(ptx, HasSubstr("tcgen05.mma.cta_group::2"));
  EXPECT_THAT(ptx, ::testing::ContainsRegex("tcgen05.alloc[^;]*, 512;"));
}

TEST(TensorAccumulators, TakeEveryShapeOfTile) {
  for (const auto& [m, n] : {std::pair{64, 40}, {128, 24}, {192, 64}, {256, 128}, {128, 208}})
    check(plain(m, n), {300, 260, 72}, std::identity());
}

TEST(TensorAccumulators, TakeEveryDtype) {
  for (DType dtype : {f16, tf32, e4m3, i8})
    check(plain(128, 64, dtype == i8 ? i32 : f32), {260, 72, 144}, std::identity(), dtype);
}

TEST(TensorAccumulators, AreZeroAfterNoSteps) { check(plain(128, 64), {300, 200, 0}, std::identity()); }

TEST(TensorAccumulators, CanBeSetAndReadBetweenProducts) {
  const Kernel kernel([](Ref a, Ref b, Ref c) {
    for (auto [i, j] : tiles(c, {128, 128})) {
      Accumulator sum({128, 128});
      sum.set(7);
      accumulate(sum, a, b, i, j, 128, 128);
      const Value first = sum.value();
      sum.set(first * 2);
      when(c.extent(0) > 0, [&] { accumulate(sum, a, b, i, j, 128, 128); });
      when(c.extent(0) < 0, [&] { accumulate(sum, a, b, i, j, 128, 128); });
      store(c.tile({i, j}, {128, 128}), sum.value() + first);
    }
  });
  check(kernel, {400, 300, 200}, [](float product) { return 4 * product + 21; });
}

TEST(TensorAccumulators, TakeALeftOperandFromRegisters) {
  const Kernel kernel([](Ref a, Ref b, Ref c) {
    for (auto [i, j] : tiles(c, {128, 128})) {
      Accumulator doubled({128, 128}), plain({128, 128});
      for (auto [x, y] : pipeline({a.tile_row(i, {128, 64}), b.tile_column(j, {64, 128})})) {
        mma(doubled, load(x) * 2, y);
        mma(plain, x, y);
      }
      store(c.tile({i, j}, {128, 128}), doubled.value() + plain.value());
    }
  });
  check(kernel, {400, 300, 200}, [](float product) { return 3 * product; });
}

TEST(TensorAccumulators, CanBeMadeAnewInEachStep) {
  const Kernel kernel([](Ref a, Ref b, Ref c) {
    for (auto [i, j] : tiles(c, {128, 64})) {
      Value total = full({128, 64}, 0, f32);
      for (auto [x, y] : pipeline({a.tile_row(i, {128, 64}), b.tile_column(j, {64, 64})})) {
        Accumulator part({128, 64});
        mma(part, x, y);
        total += part.value();
      }
      store(c.tile({i, j}, {128, 64}), total);
    }
  });
  check(kernel, {400, 130, 328}, std::identity());
}

}  // namespace
}  // namespace smalt
