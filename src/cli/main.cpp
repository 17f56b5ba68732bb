#include <fmt/core.h>
#include <smalt/error.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace {

enum ExitStatus : int { kSuccess = 0, kError = 1, kUsage = 2, kFault = 3 };

}  // namespace

int main(int argc, char** argv) {
  if (argc > 2 && std::string_view(argv[1]) == "bench" && std::string_view(argv[2]) == "suite") {
    // Most of its peers can be reached only through PyTorch.
    std::vector<const char*> words{"python3", "-m", "smalt.bench"};
    words.insert(words.end(), argv + 3, argv + argc + 1);
    execvp(words[0], const_cast<char* const*>(words.data()));
    std::perror("error: the suite needs python3");
    return kError;
  }
  CLI::App app(
      "Smalt compiles tile kernels for NVIDIA tensor cores, and runs PTX on a GPU or its CPU emulator.",
      "smalt");
  app.set_version_flag("--version", "smalt " SMALT_VERSION);
  app.add_flag("--json")->description("Print errors, explanations and timings as JSON, one object a line");
  app.fallthrough();
  app.require_subcommand(0, 1);
  smalt::cli::add_run_command(app);
  smalt::cli::add_compile_command(app);
  smalt::cli::add_verify_command(app);
  smalt::cli::add_bench_command(app);
  smalt::cli::add_devices_command(app);
  smalt::cli::add_layout_command(app);
  smalt::cli::add_explain_command(app);
  app.footer("Exit status: 0 success, 1 error, 2 usage, 3 a fault found in a kernel.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kUsage;
  } catch (const std::exception& error) {
    smalt::cli::print_error(app, error);
    return dynamic_cast<const smalt::Fault*>(&error) != nullptr ? kFault : kError;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kUsage;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    std::perror("error: cannot write to standard output");
    return kError;
  }
  return kSuccess;
}
