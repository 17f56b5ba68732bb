#include "bench/row_case.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

namespace smalt::bench {
namespace {

constexpr float kEps = 1e-6F;

}  // namespace

std::string RowProblem::description() const {
  constexpr std::array kNames{"softmax", "rms_norm", "layer_norm"};
  return fmt::format("{} {}x{} {}", kNames.at(static_cast<size_t>(operation)), rows, length,
                     name_of(setup.dtype));
}

RowCase::RowCase(const RowProblem& problem, const Device& device)
    : Case(Guarded::output({problem.rows, problem.length}, problem.setup, device)),
      problem_(problem),
      x_(Guarded::input(out().shape(), problem.setup, 0, device)),
      weight_(Guarded::input({problem.length}, problem.setup, 1, device)) {}

void RowCase::run() const {
  switch (problem_.operation) {
    case RowOperation::softmax: ops::softmax(x_.inner, {out()}); break;
    case RowOperation::rms_norm: ops::rms_norm(x_.inner, weight_.inner, kEps, {out()}); break;
    case RowOperation::layer_norm: ops::layer_norm(x_.inner, weight_.inner, {}, kEps, {out()}); break;
  }
}

void RowCase::compare_each(const Compare& compare) const {
  const std::vector<float> x = x_.inner.to_vector();
  const std::vector<float> weight = weight_.inner.to_vector();
  const int64_t length = problem_.length;
  const bool is_softmax = problem_.operation == RowOperation::softmax,
             is_centred = problem_.operation == RowOperation::layer_norm;
  for (int64_t first = 0; first < std::ssize(x); first += length) {
    const std::span row = std::span(x).subspan(first, length);
    const double mean =
        is_centred ? std::accumulate(row.begin(), row.end(), 0.0) / static_cast<double>(length) : 0;
    double total = 0;
    for (const double value : row) total += is_softmax ? std::exp(value) : (value - mean) * (value - mean);
    for (int64_t column = 0; column < length; ++column) {
      const double value = row[column] - mean;
      const double wanted =
          is_softmax ? std::exp(value) / total
                     : value / std::sqrt(total / static_cast<double>(length) + kEps) * weight[column];
      compare(first + column, wanted,
              0x1p-19 * (std::abs(wanted) + (is_centred ? std::abs(weight[column]) : 0)));
    }
  }
}

}  // namespace smalt::bench
