// Runs matmul_gelu.h on the best device, and checks it on the host.

#include "matmul_gelu.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>

using namespace smalt;

Tensor random_tensor(const Shape& shape, size_t count, const Device& device) {
  static std::mt19937 generator(1);
  std::vector<float> values(count);
  std::ranges::generate(values,
                        [normal = std::normal_distribution<float>()]() mutable { return normal(generator); });
  return Tensor::from(values, shape, bf16, device);
}

int main() try {
  constexpr int m = 1000;
  constexpr int n = 520;
  constexpr int k = 264;
  const Device device = Device::best();
  const Tensor a = random_tensor({m, k}, m * k, device);
  const Tensor b = random_tensor({k, n}, k * n, device);
  const Tensor bias = random_tensor({n}, n, device);
  const Tensor c = Tensor::empty({m, n}, bf16, device);

  const Kernel kernel(matmul_gelu);
  kernel(a, b, bias, c);

  const std::vector<float> left = a.to_vector();
  const std::vector<float> right = b.to_vector();
  const std::vector<float> offsets = bias.to_vector();
  const std::vector<float> result = c.to_vector();
  int wrong = 0;
  for (int index = 0; index < m * n; ++index) {
    double sum = offsets[index % n];
    for (int depth = 0; depth < k; ++depth)
      sum += double{left[index / n * k + depth]} * right[depth * n + index % n];
    const double wanted = sum * std::erfc(-sum / std::sqrt(2.0)) / 2;
    // One rounding to bf16, and the error of a sum in f32.
    if (!(std::abs(result[index] - wanted) <= std::abs(wanted) / 256 + 1e-3)) ++wrong;
  }
  std::printf("matmul_gelu, %d x %d x %d, ran on %s\n", m, n, k, device.description().c_str());
  std::printf("%d of %d elements match the float64 reference\n", m * n - wrong, m * n);
  return wrong == 0 ? 0 : 1;
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
