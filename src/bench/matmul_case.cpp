#include "bench/matmul_case.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <random>

namespace smalt::bench {
namespace {

using ops::Activation;

double activate(double x, Activation activation) {
  switch (activation) {
    case Activation::relu: return std::max(x, 0.0);
    case Activation::gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Activation::silu: return x / (1 + std::exp(-x));
    case Activation::none: break;
  }
  return x;
}

/// `make` takes the shape as it is stored.
template <typename Make>
Guarded matrix(int64_t rows, int64_t columns, Order order, Make make) {
  return order == Order::row_major ? make(Shape{rows, columns}) : make(Shape{columns, rows}).transposed();
}

}  // namespace

std::string MatmulProblem::description() const {
  constexpr std::array kActivations{"", " relu", " gelu", " silu"};
  const auto order = [](Order which) { return which == Order::row_major ? "row" : "column"; };
  return fmt::format(
      "matmul {}x{}x{} {} {}*{}->{}{}{}{}{}", m, n, k, name_of(setup.dtype), order(a_order), order(b_order),
      order(out_order), out_dtype ? fmt::format(" {}", name_of(*out_dtype)) : "", has_bias ? " +bias" : "",
      kActivations.at(static_cast<size_t>(activation)), config ? " with tiles " + to_string(*config) : "");
}

MatmulCase::MatmulCase(const MatmulProblem& problem, const Device& device)
    : Case(matrix(problem.m, problem.n, problem.out_order,
                  [&](const Shape& shape) {
                    return Guarded::output(
                        shape, {problem.out_dtype.value_or(problem.setup.dtype), 0, problem.setup.margin},
                        device);
                  })),
      problem_(problem),
      a_(matrix(problem.m, problem.k, problem.a_order,
                [&](const Shape& shape) { return Guarded::input(shape, problem.setup, 0, device); })),
      b_(matrix(problem.k, problem.n, problem.b_order,
                [&](const Shape& shape) { return Guarded::input(shape, problem.setup, 1, device); })),
      bias_(Guarded::input({problem.n}, problem.setup, 2, device)) {}

void MatmulCase::run() const {
  ops::matmul(a(), b(),
              {.bias = problem_.has_bias ? std::optional(bias()) : std::nullopt,
               .activation = problem_.activation,
               .out = out(),
               .config = problem_.config});
}

void MatmulCase::compare_each(const Compare& compare) const {
  const int64_t m = problem_.m;
  const int64_t n = problem_.n;
  const int64_t k = problem_.k;
  const std::vector<float> rows = a().to_vector();
  const std::vector<float> columns = b().transposed().to_vector();
  const std::vector<float> biases = bias().to_vector();
  const auto compare_at = [&](int64_t row, int64_t column) {
    double sum = problem_.has_bias ? biases[column] : 0;
    double magnitude = std::abs(sum);
    for (int64_t depth = 0; depth < k; ++depth) {
      const double term = static_cast<double>(rows[row * k + depth]) * columns[column * k + depth];
      sum += term;
      magnitude += std::abs(term);
    }
    compare(row * n + column, activate(sum, problem_.activation), 0x1p-18 * magnitude);
  };
  if (problem_.operations() <= 2 * kMostExactWork) {
    for (int64_t index = 0; index < m * n; ++index) compare_at(index / n, index % n);
    return;
  }
  std::mt19937_64 generator(problem_.setup.seed);
  for (int64_t index = 0; index < 4 * std::max(m, n); ++index) {
    compare_at(index % m, static_cast<int64_t>(generator() % n));
    compare_at(static_cast<int64_t>(generator() % m), index % n);
  }
}

}  // namespace smalt::bench
