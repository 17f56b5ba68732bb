// Many threads, many launches and large kernels. The `threads` preset runs these under ThreadSanitizer.

#include <malloc.h>
#include <smalt/smalt.h>

#include <future>

#include "testing/kernels.h"

namespace smalt {
namespace {

void add_one(Ref x, Ref out) {
  for (auto [i] : tiles(out, {128})) store(out.tile({i}, {128}), load(x.tile({i}, {128})) + 1);
}

TEST(Load, EightThreadsTraceCompileAndLaunchAtOnce) {
  const Kernel common(add_one);
  const auto work = [&](int thread) {
    const Device device =
        Device::emulator({.sm_count = 4, .target = kTargets.at(3 + thread % 2), .threads = 2});
    for (DType dtype : {f16, bf16, f32}) {
      const Tensor x = filled({300 + thread}, dtype, 2, device), y = filled({300 + thread}, dtype, 0, device);
      common(x, y);
      Kernel{add_one}(y, x);
      EXPECT_THAT(x.to_vector(), Each(4));
      const Tensor a = filled({thread % 3 == 0 ? 4 : 300, 512}, dtype, 1, device),
                   b = filled({512, 72}, dtype, 1, device);
      EXPECT_THAT(ops::matmul(a, b).to_vector(), Each(512));
    }
  };
  std::array<std::future<void>, 8> threads;
  for (int index = 0; index < 8; ++index) threads.at(index) = std::async(std::launch::async, work, index);
  for (std::future<void>& thread : threads) thread.get();
}

TEST(Load, AHundredThousandLaunchesTakeNoMoreMemory) {
  const Device device = Device::emulator({.sm_count = 1, .threads = 1});
  const Tensor x = filled({8}, f32, 0, device);
  const Kernel count([](Ref total) { store(total[0], load(total[0]) + 1); }, {.warps = 1});
  count(x);
  const size_t before = mallinfo2().uordblks;
  for (int launch = 1; launch < 100'000; ++launch) count(x);
  EXPECT_LT(mallinfo2().uordblks, before + 50'000);
  EXPECT_EQ(x.to_vector()[0], 100'000);
}

}  // namespace
}  // namespace smalt
