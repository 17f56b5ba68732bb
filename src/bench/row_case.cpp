#include "bench/row_case.h"

#include <fmt/core.h>

#include <cmath>

namespace smalt::bench {
namespace {

constexpr float kEps = 1e-6F;

Kernel kernel_for(const RowProblem& problem) {
  return (problem.is_softmax ? ops::softmax_kernel
                             : ops::rms_norm_kernel)(ops::choose_row_config(problem.length));
}

}  // namespace

std::string RowProblem::description() const {
  return fmt::format("{} {}x{} {}", is_softmax ? "softmax" : "rms_norm", rows, length, name_of(setup.dtype));
}

CompiledKernel RowProblem::compile(Target target) const {
  Signature types(2, ArgumentType::row_major(setup.dtype));
  if (!is_softmax)
    types.insert(types.end(), {ArgumentType::row_major(setup.dtype, 1), ArgumentType::scalar(f32)});
  return kernel_for(*this).compile(types, target);
}

RowCase::RowCase(const RowProblem& problem, const Device& device)
    : Case(Guarded::output({problem.rows, problem.length}, problem.setup, device)),
      problem_(problem),
      x_(Guarded::input(out().shape(), problem.setup, 0, device)),
      weight_(Guarded::input({problem.length}, problem.setup, 1, device)) {}

void RowCase::run() const {
  problem_.is_softmax ? ops::softmax(x_.inner, {out()})
                      : ops::rms_norm(x_.inner, weight_.inner, kEps, {out()});
}

CompiledKernel RowCase::compile() const {
  std::vector<Argument> arguments{x_.inner, out()};
  if (!problem_.is_softmax) arguments.insert(arguments.end(), {weight_.inner, kEps});
  return kernel_for(problem_).compile(arguments);
}

std::string RowCase::tiles() const {
  const ops::RowConfig config = ops::choose_row_config(problem_.length);
  return fmt::format("{}x{}{}", config.rows, config.width, config.loops ? " in a loop" : "");
}

void RowCase::compare_each(const Compare& compare) const {
  const std::vector<float> x = x_.inner.to_vector();
  const std::vector<float> weight = weight_.inner.to_vector();
  const int64_t length = problem_.length;
  for (int64_t first = 0; first < std::ssize(x); first += length) {
    double total = 0;
    for (const double value : std::span(x).subspan(first, length))
      total += problem_.is_softmax ? std::exp(value) : value * value;
    for (int64_t column = 0; column < length; ++column) {
      const double value = x[first + column];
      const double wanted =
          problem_.is_softmax
              ? std::exp(value) / total
              : value / std::sqrt(total / static_cast<double>(length) + kEps) * weight[column];
      compare(first + column, wanted, 0x1p-19 * std::abs(wanted));
    }
  }
}

}  // namespace smalt::bench
