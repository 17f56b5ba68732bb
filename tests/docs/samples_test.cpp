// The manual's C++ samples, each with the names that it takes for granted.

#include <smalt/smalt.h>

#include "testing/kernels.h"

namespace smalt {
namespace {

#include "language_1.inc"

TEST(Samples, Readme) {
  const Tensor a = filled({8, 16}, bf16, 1), b = a.transposed(), bias = filled({8}, f32, 2),
               c = filled({8, 8}, f32, 0);
#include "README_1.inc"
  EXPECT_THAT(c.to_vector(), Each(18));
}

TEST(Samples, Language) {
  const Tensor ones = filled({16, 16}, f16, 1), result = filled({16, 16}, f32, 0);
  Kernel{softmax}(ones, result);
  EXPECT_THAT(result.to_vector(), Each(0.0625F));

  Kernel([](Ref t, Ref out, Value scale) {
    const int64_t j = 0, n = 256, d = 256;
#include "language_2.inc"
    const Ref x = k.tile({0, 0}, {128, 16}), y = k.tile({0, 0}, {16, 256});
#include "language_3.inc"
    store(out.tile({0, 0}, {128, 256}), sum.value());
  })(ones, result, 0.5);
  EXPECT_THAT(result.to_vector(), Each(8));
}

TEST(Samples, Layouts) {
  const Layout written =
#include "layouts_1.inc"
      EXPECT_EQ(written, Layout::accumulator({64, 16}, 4));
}

TEST(Samples, Running) {
  const auto function = [](Ref from, Ref to, Value factor) {
    store(to.tile({0, 0}, {8, 8}), load(from.tile({0, 0}, {8, 8})) * factor);
  };
  const Tensor x = filled({8, 8}, f16, 4), y = filled({8, 8}, f16, 0);
  Stream stream = nullptr;
#include "running_1.inc"
  EXPECT_THAT(y.to_vector(), Each(2));
}

TEST(Samples, Library) {
  const Tensor x = filled({8, 32}, bf16, 1), w = x.transposed(), g = filled({8}, bf16, 3);
#include "library_1.inc"
  EXPECT_THAT(y.to_vector(), Each(96));
}

TEST(Samples, Tuning) {
  const Tensor a = filled({8, 16}, bf16, 1), b = a.transposed(), c = filled({8, 8}, f32, 0);
  const Kernel narrow = ops::matmul_kernel({64, 64}), wide = ops::matmul_kernel({.tile_n = 1024});
#include "tuning_1.inc"
  EXPECT_EQ(best, 0);
}

}  // namespace
}  // namespace smalt
