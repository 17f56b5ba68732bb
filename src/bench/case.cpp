#include "bench/case.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace smalt::bench {
namespace {

constexpr int kGuardRows = 2;
constexpr float kSentinel = -768;

template <typename Draw>
Guarded guarded(const Shape& shape, const Setup& setup, const Device& device, float guard, Draw draw) {
  if (device.is_dry() && setup.margin % 8 == 0 && (setup.margin == 0 || shape.back() % 8 == 0)) {
    const Tensor bare = Tensor::empty(shape, setup.dtype, device);
    return {bare, bare};
  }
  const int64_t columns = shape.back();
  const int64_t rows = shape.size() > 1 ? shape[shape.size() - 2] : 1;
  const int guard_rows = shape.size() > 1 ? kGuardRows : 0;
  Shape outer = shape;
  outer.back() = setup.margin == 0 ? columns : (columns + 7) / 8 * 8 + 2 * setup.margin;
  // Eight rows of any length are a multiple of 16 bytes, so the guard does not change the alignment.
  const int rows_before = setup.margin == 0 ? 4 * guard_rows : guard_rows;
  if (shape.size() > 1) outer[shape.size() - 2] += rows_before + guard_rows;
  const int64_t height = rows + rows_before + guard_rows;
  std::vector<float> values(std::accumulate(outer.begin(), outer.end(), int64_t{1}, std::multiplies()),
                            guard);
  for (int64_t line = 0; line * outer.back() < std::ssize(values); ++line) {
    if (line % height >= rows_before && line % height < rows_before + rows)
      std::generate_n(values.begin() + line * outer.back() + setup.margin, columns, draw);
  }
  const Tensor whole = Tensor::from(values, outer, setup.dtype, device);
  const Tensor inner = whole.slice(whole.rank() - 1, setup.margin, setup.margin + columns);
  return {whole, shape.size() > 1 ? inner.slice(whole.rank() - 2, rows_before, rows_before + rows) : inner};
}

}  // namespace

Guarded Guarded::input(const Shape& shape, const Setup& setup, uint64_t stream, const Device& device) {
  // Picking from a large sample of the distribution is many times faster than drawing each value.
  std::mt19937_64 generator(4 * setup.seed + stream);
  std::vector<float> sample(1 << 14);
  std::ranges::generate(
      sample, [&, normal = std::normal_distribution<float>()]() mutable { return normal(generator); });
  return guarded(shape, setup, device, NAN, [&] { return sample[generator() % sample.size()]; });
}

Guarded Guarded::output(const Shape& shape, const Setup& setup, const Device& device) {
  return guarded(shape, setup, device, kSentinel, [] { return NAN; });
}

double unit_roundoff(DType dtype) { return dtype == bf16 ? 0x1p-8 : dtype == f16 ? 0x1p-11 : 0x1p-24; }

Verdict Case::verify(const Case* other) const {
  const std::vector<float> got = out().to_vector();
  const std::vector<float> others = other != nullptr ? other->out().to_vector() : std::vector<float>();
  Verdict verdict;
  compare_each([&](int64_t index, double wanted, double bound) {
    // Beside the case's own bound: one rounding to the output's dtype, and f16's smallest step.
    bound += unit_roundoff(out().dtype()) * std::abs(wanted) + 0x1p-24;
    const double error = got[index] - (other != nullptr ? others[index] : wanted);
    verdict.worst = std::max(verdict.worst, std::abs(error) / (other != nullptr ? 2 * bound : bound));
  });
  if (std::ranges::any_of(got, [](float value) { return std::isnan(value); })) verdict.worst = INFINITY;

  const std::vector<float> whole = out_.whole.to_vector();
  const int64_t intact = std::ranges::count(whole, kSentinel) - std::ranges::count(got, kSentinel);
  verdict.damaged_guards = std::ssize(whole) - std::ssize(got) - intact;
  return verdict;
}

}  // namespace smalt::bench
