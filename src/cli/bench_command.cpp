#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "bench/timing.h"
#include "cli/commands.h"
#include "cli/device_options.h"
#include "cli/problem_options.h"

namespace smalt::cli {
namespace {

struct BenchOptions {
  std::string only;
  DeviceOptions device;
  ProblemOptions problem;
  std::string cublas_library = "libcublas.so.13";
  int rounds = 5;
  bool is_json = false;
};

void print_result(const BenchOptions& options, const nlohmann::ordered_json& record,
                  const std::string& text) {
  fmt::print("{}\n", options.is_json ? record.dump() : text);
  std::fflush(stdout);  // A later kernel that hangs must not lose this line.
}

void bench_compile(const BenchOptions& options, const Device& device) {
  const int repeats = 40 * options.rounds;
  const bench::Problem problem = options.problem.problems(ProblemOptions::Sizes::large).front();
  const double seconds = bench::time_compile(problem, device.target().value_or(Target::sm_90a), repeats);
  print_result(options, {{"benchmark", "compile"}, {"problem", problem.description()}, {"seconds", seconds}},
               fmt::format("compile {}, source to PTX: {:.3f} ms (median of {})", problem.description(),
                           seconds * 1e3, repeats));
}

/// Without cuBLAS the benchmark still runs, and says why the peer is missing.
std::unique_ptr<bench::Cublas> open_cublas(const BenchOptions& options, const Device& device) {
  if (device.is_emulator()) return nullptr;
  try {
    return std::make_unique<bench::Cublas>(options.cublas_library, device);
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return nullptr;
  }
}

void bench_calls(const BenchOptions& options, const Device& device) {
  using enum ProblemOptions::Sizes;
  for (const bench::Problem& problem : options.problem.problems(device.is_emulator() ? small : large)) {
    const auto cublas =
        std::holds_alternative<bench::MatmulProblem>(problem.kind()) ? open_cublas(options, device) : nullptr;
    const bench::Timing timing = bench::time_calls(problem, device, cublas.get(), options.rounds);
    const auto rate = [&](double seconds) {
      return problem.operations() > 0
                 ? fmt::format("{:.4g} ms, {:.4g} TFLOP/s", seconds * 1e3,
                               problem.operations() / seconds * 1e-12)
                 : fmt::format("{:.4g} ms, {:.4g} GB/s", seconds * 1e3, problem.bytes() / seconds * 1e-9);
    };
    nlohmann::ordered_json record{{"benchmark", "run"},
                                  {"problem", problem.description()},
                                  {"device", device.description()},
                                  {"seconds", timing.seconds},
                                  {"rate", rate(timing.seconds)}};
    std::string text =
        fmt::format("{} on {}: {}", problem.description(), device.description(), rate(timing.seconds));
    if (timing.cublas_seconds) {
      record["cublas_seconds"] = *timing.cublas_seconds;
      text += fmt::format("; cuBLAS {}; {:.3f}x", rate(*timing.cublas_seconds),
                          *timing.cublas_seconds / timing.seconds);
    }
    if (device.is_emulator()) text += " (the emulator's own speed, not a GPU's)";
    print_result(options, record, text);
  }
}

}  // namespace

void add_bench_command(CLI::App& app) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App* command = app.add_subcommand(
      "bench", "Time a kernel's compile and its calls; matmul, the default, runs beside cuBLAS");
  options->problem.add_to(*command, false);
  command->add_option("--only", options->only, "Time just the compiler, or just the calls")
      ->check(CLI::IsMember({"compile", "run"}));
  options->device.add_to(*command);
  command
      ->add_option("--rounds", options->rounds, "Rounds of timing; the median of all their calls is reported")
      ->check(CLI::Range(1, 10000))
      ->capture_default_str();
  command->add_option("--cublas", options->cublas_library, "The cuBLAS library's name or path")
      ->capture_default_str();
  command->footer(
      "`smalt bench suite` times the whole library beside its peers; it needs Smalt's Python package and "
      "PyTorch.");
  command->callback([options, &app] {
    options->is_json = wants_json(app);
    const Device device = options->device.open();
    if (options->only != "run") bench_compile(*options, device);
    if (options->only != "compile") bench_calls(*options, device);
  });
}

}  // namespace smalt::cli
