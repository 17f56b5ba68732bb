#include <fmt/core.h>
#include <smalt/assembler.h>

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/device_options.h"
#include "cli/problem_options.h"

namespace smalt::cli {
namespace {

struct VerifyOptions {
  DeviceOptions device;
  ProblemOptions problem;
  uint64_t seed = 1;
};

bool report(const bench::Verdict& verdict, std::string_view against) {
  fmt::print("  {} against {}: the largest error is {:.2f} of its bound; {} guard elements changed\n",
             verdict.passes() ? "pass" : "FAIL", against, verdict.worst, verdict.damaged_guards);
  return verdict.passes();
}

bool verify_one(const bench::Problem& problem, const Device& device) {
  const std::unique_ptr<bench::Case> subject = problem.make_case(device);
  fmt::print("{} on {}\n", problem.description(), device.description());
  std::fflush(stdout);  // Says what was running, should the kernel hang.
  const std::vector<CompiledKernel> kernels = subject->kernels();
  bool passes = report(subject->verify(), "float64");
  if (device.is_emulator()) return passes;

  const std::unique_ptr<bench::Case> emulated = problem.make_case(
      Device::emulator({.sm_count = device.sm_count(), .target = device.target().value_or(Target::sm_90a)}));
  emulated->run();
  passes &= report(subject->verify(emulated.get()), "the emulator");
  std::string log;
  for (const CompiledKernel& kernel : kernels) log += kernel.jit_log(device);
  const bool is_clean = blemishes_in(log).empty();
  fmt::print("  {} in the driver's JIT log:\n{}\n", is_clean ? "pass" : "FAIL",
             log.empty() ? "(empty)" : log);
  return passes && is_clean;
}

void verify(const VerifyOptions& options) {
  const Device device = options.device.open();
  bool passes = true;
  for (bench::Problem& problem : options.problem.problems(ProblemOptions::Sizes::awkward)) {
    problem.setup().seed = options.seed;
    passes &= verify_one(problem, device);
  }
  if (!passes) throw std::runtime_error("verification failed");
}

}  // namespace

void add_verify_command(CLI::App& app) {
  const auto options = std::make_shared<VerifyOptions>();
  CLI::App* command =
      app.add_subcommand("verify", "Check a kernel of the library against a float64 reference");
  options->problem.add_to(*command, true);
  options->device.add_to(*command);
  command->add_option("--seed", options->seed, "Of the random inputs")->capture_default_str();
  command->footer(
      "On a GPU, the result is also compared with the emulator's, and the driver's JIT log must be clean.");
  command->callback([options] { verify(*options); });
}

}  // namespace smalt::cli
