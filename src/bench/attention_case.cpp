#include "bench/attention_case.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace smalt::bench {

std::string AttentionProblem::description() const {
  return fmt::format("attention {}x{}x{}x{} {}{}{}{}", batch, heads, queries, head_size, name_of(setup.dtype),
                     keys != queries ? fmt::format(" keys={}", keys) : "",
                     kv_heads != heads ? fmt::format(" kv-heads={}", kv_heads) : "", causal ? " causal" : "");
}

AttentionCase::AttentionCase(const AttentionProblem& problem, const Device& device)
    : Case(Guarded::output({problem.batch, problem.heads, problem.queries, problem.head_size}, problem.setup,
                           device)),
      problem_(problem),
      q_(Guarded::input(out().shape(), problem.setup, 0, device)),
      k_(Guarded::input({problem.batch, problem.kv_heads, problem.keys, problem.head_size}, problem.setup, 1,
                        device)),
      v_(Guarded::input(k_.inner.shape(), problem.setup, 2, device)) {}

void AttentionCase::run() const {
  ops::attention(q_.inner, k_.inner, v_.inner,
                 {.causal = problem_.causal, .scale = problem_.scale, .out = out()});
}

void AttentionCase::compare_each(const Compare& compare) const {
  const auto& [batch, heads, kv_heads, queries, keys, size, causal, given_scale, setup] = problem_;
  const std::vector<float> q = q_.inner.to_vector();
  const std::vector<float> k = k_.inner.to_vector();
  const std::vector<float> v = v_.inner.to_vector();
  const double scale = given_scale.value_or(1 / std::sqrt(size));
  const auto stride = static_cast<int64_t>(problem_.operations() / kMostExactWork) | 1;
  for (int64_t row = 0; row < batch * heads * queries; row += stride) {
    const int64_t first_key = row / queries / (heads / kv_heads) * keys;
    std::vector<double> weights(causal ? std::clamp<int64_t>(row % queries + keys - queries + 1, 0, keys)
                                       : keys);
    for (size_t key = 0; key < weights.size(); ++key) {
      weights[key] =
          scale * std::inner_product(&q[row * size], &q[row * size] + size, &k[(first_key + key) * size], 0.0,
                                     std::plus(), std::multiplies<double>());
    }
    const double top = weights.empty() ? 0 : std::ranges::max(weights);
    for (double& weight : weights) weight = std::exp(weight - top);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    std::vector<double> sums(size);
    std::vector<double> magnitudes(size);
    for (size_t key = 0; key < weights.size(); ++key) {
      for (int64_t column = 0; column < size; ++column) {
        const double term = weights[key] / total * v[(first_key + key) * size + column];
        sums[column] += term;
        magnitudes[column] += std::abs(term);
      }
    }
    for (int64_t column = 0; column < size; ++column)
      compare(row * size + column, sums[column], (unit_roundoff(setup.dtype) + 0x1p-16) * magnitudes[column]);
  }
}

}  // namespace smalt::bench
