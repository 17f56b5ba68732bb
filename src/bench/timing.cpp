#include "bench/timing.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>

namespace smalt::bench {
namespace {

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

void require_correct(const MatmulCase& finished, std::string_view who, const MatmulProblem& problem) {
  const Verdict verdict = finished.verify();
  if (verdict.passes()) return;
  throw Error(
      ErrorCode::internal, {},
      fmt::format("{} is wrong on {}: the error is {:.3g} of its bound, and {} guard elements changed", who,
                  to_string(problem), verdict.worst, verdict.damaged_guards));
}

int rotation_length(const MatmulProblem& problem) {
  constexpr double kBytesToTouch = 180e6;  // Three times an H200's L2 cache.
  const auto elements =
      static_cast<double>(problem.m * problem.k + problem.k * problem.n + problem.m * problem.n);
  return static_cast<int>(
      std::clamp(std::ceil(kBytesToTouch / (elements * byte_size(problem.dtype))), 2.0, 32.0));
}

}  // namespace

MatmulTiming time_matmul(MatmulProblem problem, const Device& device, const Cublas* cublas, int rounds) {
  problem.margin = 0;  // Rows as users have them: a margin would change how they fall on cache lines.
  const int length = device.is_emulator() ? 1 : rotation_length(problem);
  const int calls = device.is_emulator() ? 1 : 20;
  std::vector<MatmulCase> cases;
  for (; std::ssize(cases) < length; ++problem.seed) cases.emplace_back(problem, device);
  cases[0].run();
  require_correct(cases[0], "Smalt", problem);

  const auto run_cublas = [&](const MatmulCase& each) { cublas->matmul(each.a(), each.b(), each.out()); };
  if (cublas != nullptr && !problem.has_bias && problem.activation == ops::Activation::none) {
    device.with_context([&] { run_cublas(cases.back()); });
    require_correct(cases.back(), "cuBLAS", problem);
  }

  std::vector<double> ours;
  std::vector<double> theirs;
  const auto measure = [&](std::vector<double>& seconds, const auto& run) {
    // The first calls warm up, and let the host get ahead of the device.
    const int warm_up = calls / 4;
    const std::vector<double> each =
        device.time_each(warm_up + calls, [&](int call) { run(cases[call % length]); });
    seconds.insert(seconds.end(), each.begin() + warm_up, each.end());
  };
  for (int round = 0; round < rounds; ++round) {
    measure(ours, [](const MatmulCase& each) { each.run(); });
    if (cublas != nullptr) measure(theirs, run_cublas);
  }
  return {cases[0].config(), median(ours), theirs.empty() ? std::nullopt : std::optional(median(theirs))};
}

double time_compile(const MatmulProblem& problem, int repeats) {
  std::vector<double> seconds;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    ops::matmul_kernel(problem.config.value_or(ops::MatmulConfig()), problem.has_bias, problem.activation)
        .compile(problem.signature(), Target::sm_90a);
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return median(seconds);
}

}  // namespace smalt::bench
