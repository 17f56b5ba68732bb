// Runs hopper_matmul.h on a Hopper card, or else on the emulator, and checks it on the host.

#include "hopper_matmul.h"

#include <cstdio>
#include <random>

using namespace smalt;

int main() try {
  constexpr int m = 1000;
  constexpr int n = 520;
  constexpr int k = 264;
  const Device device = Device::best().target() == Target::sm_90a && !Device::best().is_emulator()
                            ? Device::best()
                            : Device::emulator({.sm_count = 4});
  std::mt19937 generator(1);
  std::vector<float> left(m * k);
  std::vector<float> right(n * k);
  for (std::vector<float>* values : {&left, &right}) {
    for (float& value : *values)
      value = static_cast<float>(generator() % 3) - 1;  // So that the sums are exact.
  }
  const Tensor a = Tensor::from(left, {m, k}, bf16, device);
  const Tensor b = Tensor::from(right, {n, k}, bf16, device).transposed();
  const Tensor c = Tensor::empty({m, n}, bf16, device);

  const Kernel kernel(hopper_matmul, {.name = "hopper_matmul", .cluster_blocks = 2});
  kernel.launch({a, b, c}, {.blocks = device.sm_count() / 2 * 2});

  const std::vector<float> result = c.to_vector();
  int wrong = 0;
  for (int index = 0; index < m * n; ++index) {
    float sum = 0;
    for (int depth = 0; depth < k; ++depth) sum += left[index / n * k + depth] * right[index % n * k + depth];
    wrong += result[index] != sum ? 1 : 0;
  }
  std::printf("hopper_matmul ran on %s\n%d of %d elements are exact\n", device.description().c_str(),
              m * n - wrong, m * n);
  return wrong == 0 ? 0 : 1;
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
