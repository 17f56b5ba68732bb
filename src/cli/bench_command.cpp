#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "bench/timing.h"
#include "cli/commands.h"
#include "cli/device_options.h"
#include "cli/matmul_options.h"

namespace smalt::cli {
namespace {

struct BenchOptions {
  std::string subject = "all";
  DeviceOptions device;
  MatmulOptions matmul;
  std::string cublas_library = "libcublas.so.13";
  int rounds = 5;
  bool is_json = false;
};

void print_result(const BenchOptions& options, const nlohmann::ordered_json& record,
                  const std::string& text) {
  fmt::print("{}\n", options.is_json ? record.dump() : text);
  std::fflush(stdout);  // A later kernel that hangs must not lose this line.
}

void bench_compile(const BenchOptions& options) {
  const int repeats = 40 * options.rounds;
  const double seconds = bench::time_compile(options.matmul.problem(), repeats);
  print_result(
      options, {{"benchmark", "compile"}, {"seconds", seconds}},
      fmt::format("compile matmul, source to PTX: {:.3f} ms (median of {})", seconds * 1e3, repeats));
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

void bench_matmul(const BenchOptions& options) {
  using Shapes = std::vector<std::string>;
  const Device device = options.device.open();
  const auto cublas = open_cublas(options, device);
  const Shapes defaults =
      device.is_emulator() ? Shapes{"1024x1024x1024"} : Shapes{"4096x4096x4096", "8192x8192x8192"};
  for (const bench::MatmulProblem& problem : options.matmul.problems(defaults)) {
    const bench::MatmulTiming timing = bench::time_matmul(problem, device, cublas.get(), options.rounds);
    const auto rate = [&](double seconds) {
      const double operations =
          2.0 * static_cast<double>(problem.m * problem.n) * static_cast<double>(problem.k);
      return fmt::format("{:.4g} ms, {:.4g} TFLOP/s", seconds * 1e3, operations / seconds * 1e-12);
    };
    nlohmann::ordered_json record{{"benchmark", "matmul"},
                                  {"problem", to_string(problem)},
                                  {"config", bench::to_string(timing.config)},
                                  {"device", device.description()},
                                  {"seconds", timing.seconds}};
    std::string text =
        fmt::format("matmul {} with tiles {} on {}: {}", to_string(problem), bench::to_string(timing.config),
                    device.description(), rate(timing.seconds));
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
  CLI::App* command = app.add_subcommand("bench", "Time the compiler, and matmul beside cuBLAS");
  command->add_option("SUBJECT", options->subject, "What to time")
      ->check(CLI::IsMember({"all", "compile", "matmul"}))
      ->capture_default_str();
  options->device.add_to(*command);
  options->matmul.add_with_shapes(*command, "4096 and 8192 cubed on a GPU, 1024 cubed on the emulator");
  command
      ->add_option("--rounds", options->rounds, "Rounds of timing; the median of all their calls is reported")
      ->check(CLI::Range(1, 10000))
      ->capture_default_str();
  command->add_option("--cublas", options->cublas_library, "The cuBLAS library's name or path")
      ->capture_default_str();
  command->add_flag("--json", options->is_json, "Print one JSON object a line");
  command->callback([options] {
    if (options->subject != "matmul") bench_compile(*options);
    if (options->subject != "compile") bench_matmul(*options);
  });
}

}  // namespace smalt::cli
