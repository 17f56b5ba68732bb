#include "bench/timing.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "runtime/observers.h"

namespace smalt::bench {
namespace {

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

void require_correct(const Case& finished, std::string_view who, const Problem& problem) {
  const Verdict verdict = finished.verify();
  if (verdict.passes()) return;
  throw Error(
      ErrorCode::internal, {},
      fmt::format("{} is wrong on {}: the error is {:.3g} of its bound, and {} guard elements changed", who,
                  problem.description(), verdict.worst, verdict.damaged_guards));
}

int rotation_length(const Problem& problem) {
  constexpr double kBytesToTouch = 180e6;  // Three times an H200's L2 cache.
  return static_cast<int>(std::clamp(std::ceil(kBytesToTouch / problem.bytes()), 2.0, 32.0));
}

}  // namespace

Timing time_calls(Problem problem, const Device& device, const Cublas* cublas, int rounds) {
  problem.setup().margin = 0;  // Rows as users have them: a margin would change how they fall on cache lines.
  const int length = device.is_emulator() ? 1 : rotation_length(problem);
  const int calls = device.is_emulator() ? 1 : 20;
  std::vector<std::unique_ptr<Case>> cases;
  for (; std::ssize(cases) < length; ++problem.setup().seed) cases.push_back(problem.make_case(device));

  cases[0]->run();
  require_correct(*cases[0], "Smalt", problem);
  const auto run_cublas = [&](const Case& each) {
    const auto& product = dynamic_cast<const MatmulCase&>(each);
    cublas->matmul(product.a(), product.b(), product.out());
  };
  const auto* matmul = std::get_if<MatmulProblem>(&problem.kind());
  if (cublas != nullptr && !matmul->has_bias && matmul->activation == ops::Activation::none) {
    device.with_context([&] { run_cublas(*cases.back()); });
    require_correct(*cases.back(), "cuBLAS", problem);
  }

  std::vector<double> ours;
  std::vector<double> theirs;
  const auto measure = [&](std::vector<double>& seconds, const auto& run) {
    // The first calls warm up, and let the host get ahead of the device.
    const int warm_up = calls / 4;
    const std::vector<double> each =
        device.time_each(warm_up + calls, [&](int call) { run(*cases[call % length]); });
    seconds.insert(seconds.end(), each.begin() + warm_up, each.end());
  };
  for (int round = 0; round < rounds; ++round) {
    measure(ours, [](const Case& each) { each.run(); });
    if (cublas != nullptr) measure(theirs, run_cublas);
  }
  return {median(ours), theirs.empty() ? std::nullopt : std::optional(median(theirs))};
}

double time_compile(const Problem& problem, Target target, int repeats) {
  const std::unique_ptr<Case> subject = problem.make_case(Device::dry(target));
  subject->run();
  const runtime::Setting afresh(runtime::observers().compiles_afresh, true);
  std::vector<double> seconds;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    subject->run();
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return median(seconds);
}

}  // namespace smalt::bench
