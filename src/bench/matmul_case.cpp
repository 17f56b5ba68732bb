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

constexpr int kGuardRows = 2;
constexpr float kSentinel = -768;
constexpr double kMostExactWork = 0x1p30;

/// Picks from a large sample of the distribution, which is many times faster than drawing each value.
class Normals {
 public:
  explicit Normals(uint64_t seed) : generator_(seed), sample_(1 << 16) {
    std::normal_distribution<float> normal;
    for (float& value : sample_) value = normal(generator_);
  }
  float operator()() { return sample_[generator_() % sample_.size()]; }

 private:
  std::mt19937_64 generator_;
  std::vector<float> sample_;
};

double activate(double x, Activation activation) {
  switch (activation) {
    case Activation::relu: return std::max(x, 0.0);
    case Activation::gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Activation::silu: return x / (1 + std::exp(-x));
    case Activation::none: break;
  }
  return x;
}

double unit_roundoff(DType dtype) { return dtype == bf16 ? 0x1p-8 : dtype == f16 ? 0x1p-11 : 0x1p-24; }

ArgumentType matrix_type(DType dtype, Order order) {
  return order == Order::row_major ? ArgumentType::row_major(dtype) : ArgumentType::column_major(dtype);
}

}  // namespace

Signature MatmulProblem::signature() const {
  Signature types{matrix_type(dtype, a_order), matrix_type(dtype, b_order),
                  matrix_type(out_dtype.value_or(dtype), out_order)};
  if (has_bias) types.push_back(ArgumentType::row_major(dtype, 1));
  return types;
}

std::string to_string(const MatmulProblem& problem) {
  constexpr std::array kActivations{"", " relu", " gelu", " silu"};
  const auto order = [](Order which) { return which == Order::row_major ? "row" : "column"; };
  return fmt::format("{}x{}x{} {} {}*{}->{}{}{}{}", problem.m, problem.n, problem.k, name_of(problem.dtype),
                     order(problem.a_order), order(problem.b_order), order(problem.out_order),
                     problem.out_dtype ? fmt::format(" {}", name_of(*problem.out_dtype)) : "",
                     problem.has_bias ? " +bias" : "",
                     kActivations.at(static_cast<size_t>(problem.activation)));
}

std::string to_string(const ops::MatmulConfig& config) {
  return fmt::format("{}x{}x{} stages={} cluster={}", config.tile_m, config.tile_n, config.tile_k,
                     config.stages == 0 ? "auto" : std::to_string(config.stages), config.cluster_blocks);
}

MatmulCase::MatmulCase(const MatmulProblem& problem, const Device& device)
    : problem_(problem),
      device_(device),
      a_(guarded(problem.m, problem.k, problem.a_order, problem.dtype, Fill::input, 0)),
      b_(guarded(problem.k, problem.n, problem.b_order, problem.dtype, Fill::input, 1)),
      out_(guarded(problem.m, problem.n, problem.out_order, problem.out_dtype.value_or(problem.dtype),
                   Fill::output, 2)),
      bias_([&] {
        constexpr int kMargin = 8;
        std::vector<float> values(problem.n + 2 * kMargin, NAN);
        std::generate_n(values.begin() + kMargin, problem.n, Normals(4 * problem.seed + 3));
        return Tensor::from(values, {std::ssize(values)}, problem.dtype, device)
            .slice(0, kMargin, kMargin + problem.n);
      }()) {}

MatmulCase::Guarded MatmulCase::guarded(int64_t rows, int64_t columns, Order order, DType dtype, Fill fill,
                                        uint64_t stream) const {
  if (order == Order::column_major) {
    const Guarded stored = guarded(columns, rows, Order::row_major, dtype, fill, stream);
    return {stored.whole, stored.inner.transposed()};
  }
  const int margin = problem_.margin;
  const int64_t pitch = (columns + 7) / 8 * 8 + 2 * margin;
  std::vector<float> values((rows + 2 * kGuardRows) * pitch, fill == Fill::input ? NAN : kSentinel);
  Normals normals(4 * problem_.seed + stream);
  for (int64_t row = 0; row < rows; ++row) {
    std::generate_n(values.begin() + (kGuardRows + row) * pitch + margin, columns,
                    [&] { return fill == Fill::input ? normals() : NAN; });
  }
  const Tensor whole = Tensor::from(values, {rows + 2 * kGuardRows, pitch}, dtype, device_);
  return {whole, whole.slice(0, kGuardRows, kGuardRows + rows).slice(1, margin, margin + columns)};
}

ops::MatmulConfig MatmulCase::config() const {
  return problem_.config.value_or(ops::choose_matmul_config(problem_.m, problem_.n, device_.sm_count()));
}

void MatmulCase::run() const {
  ops::matmul(a(), b(),
              {.bias = problem_.has_bias ? std::optional(bias_) : std::nullopt,
               .activation = problem_.activation,
               .out = out(),
               .config = problem_.config});
}

CompiledKernel MatmulCase::compile() const {
  std::vector<Argument> arguments{a(), b(), out()};
  if (problem_.has_bias) arguments.emplace_back(bias_);
  return ops::matmul_kernel(config(), problem_.has_bias, problem_.activation).compile(arguments);
}

Verdict MatmulCase::verify(const MatmulCase* other) const {
  const int64_t m = problem_.m;
  const int64_t n = problem_.n;
  const int64_t k = problem_.k;
  const std::vector<float> rows = a().to_vector();
  const std::vector<float> columns = b().transposed().to_vector();
  const std::vector<float> bias = bias_.to_vector();
  const std::vector<float> got = out().to_vector();
  const std::vector<float> others = other != nullptr ? other->out().to_vector() : std::vector<float>();

  Verdict verdict;
  const auto compare = [&](int64_t row, int64_t column) {
    double sum = problem_.has_bias ? bias[column] : 0;
    double magnitude = std::abs(sum);
    for (int64_t depth = 0; depth < k; ++depth) {
      const double term = static_cast<double>(rows[row * k + depth]) * columns[column * k + depth];
      sum += term;
      magnitude += std::abs(term);
    }
    const double wanted = activate(sum, problem_.activation);
    // The last term is f16's smallest step, which is also gelu's own error.
    const double bound = unit_roundoff(out().dtype()) * std::abs(wanted) + 0x1p-18 * magnitude + 0x1p-24;
    const double error = got[row * n + column] - (other != nullptr ? others[row * n + column] : wanted);
    verdict.worst = std::max(verdict.worst, std::abs(error) / (other != nullptr ? 2 * bound : bound));
  };
  if (static_cast<double>(m * n) * static_cast<double>(k) <= kMostExactWork) {
    for (int64_t index = 0; index < m * n; ++index) compare(index / n, index % n);
  } else {
    std::mt19937_64 generator(problem_.seed);
    for (int64_t index = 0; index < 4 * std::max(m, n); ++index) {
      compare(index % m, static_cast<int64_t>(generator() % n));
      compare(static_cast<int64_t>(generator() % m), index % n);
    }
  }
  if (std::ranges::any_of(got, [](float value) { return std::isnan(value); })) verdict.worst = INFINITY;

  const std::vector<float> whole = out_.whole.to_vector();
  const int64_t intact = std::ranges::count(whole, kSentinel) - std::ranges::count(got, kSentinel);
  verdict.damaged_guards = std::ssize(whole) - std::ssize(got) - intact;
  return verdict;
}

}  // namespace smalt::bench
