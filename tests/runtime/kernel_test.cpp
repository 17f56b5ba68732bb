#include <sys/mman.h>

#include "testing/kernels.h"

namespace smalt {
namespace {

void scale(Ref x, Ref y, Value factor) {
  for (auto [i, j] : tiles(y, {4, 32}))
    store(y.tile({i, j}, {4, 32}), load(x.tile({i, j}, {4, 32})) * factor);
}

TEST(Kernel, TracesOnceForEachSignature) {
  int traces = 0;
  const Kernel kernel([&](Ref x, Ref y, Value factor) {
    ++traces;
    scale(x, y, factor);
  });
  const auto call = [&](const Tensor& x, auto factor) {
    const Tensor y = filled(x.shape(), f32, 99);
    kernel(x, y, factor);
    EXPECT_THAT(y.to_vector(), Each(2 * factor));
  };
  call(filled({8, 64}, f32, 2), 3);
  call(filled({100, 16}, f32, 2), 4);
  EXPECT_EQ(traces, 1);
  call(filled({8, 68}, f32, 2).slice(1, 1, 65), 3);
  call(filled({8, 64}, f16, 2), 3);
  call(filled({8, 64}, f32, 2), 0.5);
  call(filled({8, 64}, f32, 2), int64_t{1} << 40);
  EXPECT_EQ(traces, 5);
}

TEST(Kernel, ChecksItsArguments) {
  const Kernel kernel(scale, {"scale", {"x", "y", "factor"}});
  const Tensor x = filled({4, 8}, f32, 1);
  expect_error([&] { kernel(x, x); }, ErrorCode::invalid_argument,
               {"scale takes 3 arguments, but was given 2"}, "kernel(scale, {\"scale\"");
  expect_error([&] { kernel(x, 1, 1); }, ErrorCode::invalid_argument, {"y is a Ref, but was given a number"});
  expect_error([&] { kernel(x, x, 1); }, ErrorCode::overlapping_tensors,
               {"y (4 x 8 f32) is stored to, and shares memory with x"});
  const Tensor other = filled({8}, f32, 1);
  const Tensor repeating = Tensor::view(other.data(), {4, 8}, f32, small_card(), {0, 1});
  expect_error([&] { kernel(x, repeating, 1); }, ErrorCode::overlapping_tensors, {"[0, 1]"});
  const Tensor vast = Tensor::view(other.data(), {int64_t{1} << 31, 8}, f32, small_card());
  expect_error([&] { kernel(vast, vast, 1); }, ErrorCode::limit_exceeded, {"an extent above"});
  expect_error([&] { kernel.compile({{f32, true, 2, 5, 16, 16}, {}, {}}, Target::sm_90a); },
               ErrorCode::invalid_argument, {"contiguous axis 5"});
  expect_error([] { Kernel(scale, {"a b() {"}); }, ErrorCode::invalid_argument, {"not an identifier"});
}

TEST(Kernel, TakesInterleavedBlocksOfOneMatrix) {
  const Tensor whole = filled({4, 16}, f32, 1);
  const Kernel kernel(scale);
  kernel(whole.slice(1, 8, 16), whole.slice(1, 0, 8), 5);
  EXPECT_EQ(whole.to_vector(), tabulate(4, 16, [](int64_t, int64_t column) { return column < 8 ? 5 : 1; }));
  expect_error([&] { kernel(whole.slice(1, 7, 15), whole.slice(1, 0, 8), 5); },
               ErrorCode::overlapping_tensors, {});
}

TEST(Kernel, ReachesOffsetsPast32Bits) {
  constexpr int64_t kStride = int64_t{1} << 30;
  constexpr size_t kBytes = 3 * kStride * sizeof(float);
  void* memory =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  static_cast<float*>(memory)[2 * kStride + 1] = 21;
  const Tensor y = filled({3, 2}, f32, 99);
  const Kernel kernel(scale);
  kernel(Tensor::view(memory, {3, 2}, f32, small_card(), {kStride, 1}), y, 2);
  EXPECT_THAT(y.to_vector(), ElementsAre(0, 0, 0, 0, 0, 42));
  munmap(memory, kBytes);
}

TEST(Tensor, ViewsShareMemoryAndKeepItAlive) {
  const Tensor view = Tensor::from(std::vector<float>{1, 2, 3, 4, 5, 6}, {2, 3}, bf16, small_card())
                          .transposed()
                          .slice(0, 1, 3);
  EXPECT_THAT(view.to_vector(), ElementsAre(2, 5, 3, 6));
}

TEST(Tensor, RejectsImpossibleGeometry) {
  const Device card = small_card();
  expect_error([&] { Tensor::empty({4, -1}, f32, card); }, ErrorCode::shape_mismatch, {"4 x -1"},
               "Tensor::empty({4, -1}");
  expect_error([&] { Tensor::empty({int64_t{1} << 40, int64_t{1} << 40}, f32, card); },
               ErrorCode::limit_exceeded, {"2^48"});
  expect_error([&] { Tensor::from(std::vector<float>(5), {2, 3}, f32, card); }, ErrorCode::shape_mismatch,
               {"5 values", "holds 6"});
  expect_error([&] { Tensor::view(nullptr, {4}, f32, card); }, ErrorCode::misaligned_tensor, {"null"});
  expect_error([&] { filled({4}, f32, 0).slice(0, 2, 5); }, ErrorCode::shape_mismatch, {"2 up to 5"});
}

}  // namespace
}  // namespace smalt
