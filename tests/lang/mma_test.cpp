#include "testing/kernels.h"

namespace smalt {
namespace {

struct Tiles {
  Shape sum{128, 256};
  Shape a{128, 64};
  Shape b{64, 256};
  int stages = 0;
};

Kernel product(const Tiles& t) {
  return Kernel(
      [=](Ref a, Ref b, Ref c) {
        for (auto [i, j] : tiles(c, {t.sum[0], t.sum[1]})) {
          Accumulator sum(t.sum);
          for (auto [x, y] : pipeline({a.tile_row(i, t.a), b.tile_column(j, t.b)}, {.stages = t.stages}))
            mma(sum, x, y);
          store(c.tile({i, j}, t.sum), sum.value());
        }
      },
      {.argument_names = {"a", "b", "c"}});
}

std::function<void()> compiling(const Tiles& tiles) {
  return [=] { product(tiles).compile(Signature(3, ArgumentType::row_major(bf16)), Target::sm_90a); };
}

TEST(Mma, NamesTheShapeThatWouldFit) {
  expect_error(compiling({{64, 64}, {64, 32}, {32, 128}}), ErrorCode::shape_mismatch,
               {"64 x 64", "make the accumulator 64 x 128"}, "mma(sum, x, y)");
  expect_error(compiling({{64, 64}, {64, 32}, {64, 64}}), ErrorCode::shape_mismatch,
               {"64 x 32 is multiplied by 64 x 64", "make the right tile 32 x 64"});
  expect_error(compiling({{100, 60}, {100, 32}, {32, 60}}), ErrorCode::invalid_tile,
               {"112 x 64, or 128 x 64 for wgmma"});
  expect_error(compiling({{64, 64}, {64, 24}, {24, 64}}), ErrorCode::invalid_tile, {"make it 32"});
  expect_error(compiling({{64, 64}, {64, 32}, {64, 32}}), ErrorCode::shape_mismatch,
               {"transposing the right operand would also fit"});
  expect_error(compiling({{128, 64}, {64, 32}, {32, 64}}), ErrorCode::shape_mismatch,
               {"make the accumulator 64 x 64", "transposing an operand would not help"});
}

TEST(Mma, SaysWhatFitsInSharedMemoryAndRegisters) {
  expect_error(compiling({.stages = 5}), ErrorCode::shared_memory_exceeded,
               {"245840", "232448", "at most 4 stages"}, "pipeline({");
  expect_error(compiling({.a = {128, 512}, .b = {512, 256}}), ErrorCode::shared_memory_exceeded,
               {"make the tiles smaller"});
  expect_error(compiling({{256, 256}, {256, 64}}), ErrorCode::registers_exceeded,
               {"256 registers", "256 x 208"});
}

TEST(Mma, ChecksEachCallsTensors) {
  const auto calling = [kernel = product({})](const Tensor& a, const Tensor& b, const Tensor& c) {
    return [=] { kernel(a, b, c); };
  };
  const Tensor a = filled({16, 24}, bf16, 1);
  const Tensor b = filled({24, 32}, bf16, 1);
  const Tensor c = filled({16, 32}, bf16, 7);
  expect_error(calling(a, filled({16, 32}, bf16, 1), c), ErrorCode::shape_mismatch,
               {"axis 1 of a (16 x 24 bf16) has 24", "axis 0 of b (16 x 32 bf16) has 16"}, "pipeline({");
  expect_error(calling(a.slice(0, 0, 8), b, c), ErrorCode::shape_mismatch,
               {"c (16 x 32 bf16)", "a (8 x 24 bf16)"});
  expect_error(calling(a, filled({24, 32}, f16, 1), c), ErrorCode::dtype_mismatch,
               {"16 x 24 bf16", "24 x 32 f16"}, "mma(sum, x, y)");
  expect_error(calling(filled({16, 24}, f32, 1), filled({24, 32}, f32, 1), c), ErrorCode::dtype_mismatch,
               {"f32"});
  expect_error(calling(c.slice(1, 0, 24), b, c), ErrorCode::overlapping_tensors, {"shares memory with a"});
  EXPECT_THAT(c.to_vector(), Each(7));
}

TEST(Mma, TakesOnlyPipelinedTiles) {
  const auto direct = [](Ref a) {
    Accumulator sum({64, 64});
    mma(sum, a.tile({0, 0}, {64, 64}), a.tile({0, 0}, {64, 64}));
  };
  expect_error([&] { compile_for(direct, 1); }, ErrorCode::invalid_view, {"pipeline()"}, "mma(sum, a.tile");
}

}  // namespace
}  // namespace smalt
