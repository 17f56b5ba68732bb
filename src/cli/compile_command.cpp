#include <fmt/core.h>
#include <smalt/assembler.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/problem_options.h"

namespace smalt::cli {
namespace {

struct CompileOptions {
  std::string target = "sm_90a";
  std::string form = "ptx";
  std::string output;
  ProblemOptions problem;
};

std::string render(const CompileOptions& options) {
  const Target target = parse_target(options.target);
  const CompiledKernel compiled =
      options.problem.problems(ProblemOptions::Sizes::large).front().compile(target);
  if (options.form == "ptx") return compiled.ptx();
  if (options.form == "ir") return compiled.traced_ir();
  if (options.form == "lowered-ir") return compiled.lowered_ir();
  const Assembly assembly = assemble(compiled.ptx(), target);
  if (options.form == "report") return assembly.report;
  for (const std::string& line : blemishes_in(assembly.report)) fmt::print(stderr, "{}\n", line);
  return assembly.cubin;
}

void compile(const CompileOptions& options) {
  if (options.form == "cubin" && options.output.empty() && isatty(STDOUT_FILENO) != 0) {
    throw CLI::ValidationError("--emit", "a cubin is binary; write it with -o FILE or into a pipe");
  }
  write_output(options.output, render(options));
}

}  // namespace

void add_compile_command(CLI::App& app) {
  const auto options = std::make_shared<CompileOptions>();
  CLI::App* command =
      app.add_subcommand("compile", "Compile a kernel of the library to IR, PTX or machine code");
  options->problem.add_to(*command, true);
  command->add_option("--target", options->target, "sm_80, sm_86, sm_89, sm_90a, sm_100a or sm_120a")
      ->capture_default_str();
  command
      ->add_option("--emit", options->form,
                   "ir as traced, lowered-ir after the passes, ptx, cubin, or ptxas's report; the last two "
                   "need ptxas on the PATH")
      ->check(CLI::IsMember({"ir", "lowered-ir", "ptx", "cubin", "report"}))
      ->capture_default_str();
  command->add_option("-o,--output", options->output, "The file to write (default: standard output)");
  command->footer("A kernel's name alone gives its bf16 configuration for large shapes.");
  command->callback([options] { compile(*options); });
}

}  // namespace smalt::cli
