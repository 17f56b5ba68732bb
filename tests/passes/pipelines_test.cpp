// Pipelines in the arrangements that a plain matmul does not reach. Inputs are small integers, so results are
// exact.

#include <smalt/assembler.h>

#include "testing/kernels.h"

namespace smalt {
namespace {

const Shape kSum{128, 64};
const Shape kLeft{128, 32};
const Shape kRight{32, 64};

class Pipelines : public ::testing::Test {
 protected:
  void multiply(Accumulator& sum, const Ref& left, const Ref& right, const Value& i, const Value& j,
                int stages = 2) {
    for (auto [x, y] : pipeline({left.tile_row(i, kLeft), right.tile_column(j, kRight)}, {.stages = stages}))
      mma(sum, x, y);
  }

  /// Runs `body` for each tile, expects `factor` times the product, and returns the PTX.
  std::string expect_product(float factor, const std::function<Value(Ref, Ref, Value, Value)>& body) {
    const Kernel kernel([&](Ref left, Ref right, Ref out) {
      for (auto [i, j] : tiles(out, {128, 64})) store(out.tile({i, j}, kSum), body(left, right, i, j));
    });
    kernel(a, b, c);
    std::vector<float> wanted = host_product(a, b);
    for (float& value : wanted) value *= factor;
    EXPECT_EQ(c.to_vector(), wanted);
    std::string ptx = kernel.compile({a, b, c}).ptx();
    EXPECT_THAT(blemishes_in(assemble(ptx, Target::sm_90a).report), IsEmpty());
    return ptx;
  }

  // Three tiles by three, and three steps each: two blocks go round a ring of two stages out of step with
  // tiles.
  const Tensor a = small_integers({300, 72}, f16, 1);
  const Tensor b = small_integers({72, 136}, f16, 2);
  const Tensor c = filled({300, 136}, f16, 99);
};

TEST_F(Pipelines, AnyNumberOfStagesCarriesOnFromTileToTile) {
  for (int stages : {1, 2, 4}) {
    const std::string ptx = expect_product(1, [&](Ref left, Ref right, Value i, Value j) {
      Accumulator sum(kSum);
      multiply(sum, left, right, i, j, stages);
      return sum.value();
    });
    EXPECT_EQ(occurrences(ptx, "wgmma.wait_group.sync.aligned 1"), stages > 1 ? 1 : 0);
  }
}

TEST_F(Pipelines, TwoInARowAndOneInALoopFeedOneAccumulator) {
  expect_product(3, [&](Ref left, Ref right, Value i, Value j) {
    Accumulator sum(kSum);
    multiply(sum, left, right, i, j);
    for ([[maybe_unused]] Value repeat : range(2)) multiply(sum, left, right, i, j);
    return sum.value();
  });
}

TEST_F(Pipelines, OneStepFeedsTwoAccumulators) {
  expect_product(2, [](Ref left, Ref right, Value i, Value j) {
    Accumulator first(kSum);
    Accumulator second(kSum);
    for (auto [x, y, z] :
         pipeline({left.tile_row(i, kLeft), right.tile_column(j, kRight), right.tile_column(j, kRight)})) {
      mma(first, x, y);
      mma(second, x, z);
    }
    return first.value() + second.value();
  });
}

TEST_F(Pipelines, AnAccumulatorReadInsideTheLoopIsWaitedFor) {
  const std::string ptx = expect_product(1, [](Ref left, Ref right, Value i, Value j) {
    Value total = full(kSum, 0, f32);
    for (auto [x, y] : pipeline({left.tile_row(i, kLeft), right.tile_column(j, kRight)})) {
      Accumulator part(kSum);
      mma(part, x, y);
      total += part.value();
    }
    return total;
  });
  EXPECT_THAT(ptx, Not(HasSubstr("wgmma.wait_group.sync.aligned 1")));
}

TEST_F(Pipelines, BlocksShareNothingWhenTheirLoopsDiffer) {
  const std::string ptx = expect_product(1, [&](Ref left, Ref right, Value i, Value j) {
    Accumulator sum(kSum);
    for ([[maybe_unused]] Value repeat : range(1 + (i + j) % 2)) multiply(sum, left, right, i, j);
    return sum.value() / (1 + (i + j) % 2);
  });
  EXPECT_THAT(ptx, Not(HasSubstr("multicast")));
}

TEST_F(Pipelines, TilesCanBeLoadedIntoRegisters) {
  for (const Tensor& source :
       {small_integers({136, 200}, f16, 1), small_integers({200, 136}, f32, 2).transposed()}) {
    const Tensor folded = filled({136, 48}, f32, 99);
    Kernel([](Ref from, Ref to) {
      for (auto [i, j] : tiles(to, {40, 48})) {
        Value sum = full({40, 48}, 0, f32);
        for (auto [x] : pipeline({from.tile_row(i, {40, 48})}, {.stages = 2})) sum += load(x);
        store(to.tile({i, j}, {40, 48}), sum);
      }
    })(source, folded);
    const auto every_48th = tabulate(200, 48, [](int64_t row, int64_t column) { return row % 48 == column; });
    EXPECT_EQ(folded.to_vector(),
              host_product(source, Tensor::from(every_48th, {200, 48}, f32, small_card())));
  }
}

TEST_F(Pipelines, TheirTensorsCannotBeStoredTo) {
  const auto in_place = [&](Ref left) {
    for (auto [i, j] : tiles(left, {128, 64})) {
      Accumulator sum(kSum);
      multiply(sum, left, left, i, j);
      store(left.tile({i, j}, kSum), sum.value());
    }
  };
  expect_error([&] { compile_for(in_place, 1); }, ErrorCode::overlapping_tensors, {"ahead of time"},
               "store(left");
}

}  // namespace
}  // namespace smalt
