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

ArgumentType matrix_type(DType dtype, Order order) {
  return order == Order::row_major ? ArgumentType::row_major(dtype) : ArgumentType::column_major(dtype);
}

/// `make` takes the shape as it is stored.
template <typename Make>
Guarded matrix(int64_t rows, int64_t columns, Order order, Make make) {
  return order == Order::row_major ? make(Shape{rows, columns}) : make(Shape{columns, rows}).transposed();
}

ops::MatmulConfig config_for(const MatmulProblem& problem, Target target, int sm_count) {
  return problem.config.value_or(ops::choose_matmul_config(problem.m, problem.n, target, sm_count));
}

}  // namespace

std::string MatmulProblem::description() const {
  constexpr std::array kActivations{"", " relu", " gelu", " silu"};
  const auto order = [](Order which) { return which == Order::row_major ? "row" : "column"; };
  return fmt::format("matmul {}x{}x{} {} {}*{}->{}{}{}{}", m, n, k, name_of(setup.dtype), order(a_order),
                     order(b_order), order(out_order),
                     out_dtype ? fmt::format(" {}", name_of(*out_dtype)) : "", has_bias ? " +bias" : "",
                     kActivations.at(static_cast<size_t>(activation)));
}

CompiledKernel MatmulProblem::compile(Target target) const {
  Signature types{matrix_type(setup.dtype, a_order), matrix_type(setup.dtype, b_order),
                  matrix_type(out_dtype.value_or(setup.dtype), out_order)};
  if (has_bias) types.push_back(ArgumentType::row_major(setup.dtype, 1));
  return ops::matmul_kernel(config_for(*this, target, EmulatorOptions().sm_count), has_bias, activation)
      .compile(types, target);
}

MatmulCase::MatmulCase(const MatmulProblem& problem, const Device& device)
    : Case(matrix(problem.m, problem.n, problem.out_order,
                  [&](const Shape& shape) {
                    return Guarded::output(
                        shape, {problem.out_dtype.value_or(problem.setup.dtype), 0, problem.setup.margin},
                        device);
                  })),
      problem_(problem),
      config_(config_for(problem, device.target().value_or(Target::sm_90a), device.sm_count())),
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

CompiledKernel MatmulCase::compile() const {
  std::vector<Argument> arguments{a(), b(), out()};
  if (problem_.has_bias) arguments.emplace_back(bias());
  return ops::matmul_kernel(config_, problem_.has_bias, problem_.activation).compile(arguments);
}

std::string MatmulCase::tiles() const {
  return fmt::format("{}x{}x{} stages={} cluster={}", config_.tile_m, config_.tile_n, config_.tile_k,
                     config_.stages == 0 ? "auto" : std::to_string(config_.stages), config_.cluster_blocks);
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
