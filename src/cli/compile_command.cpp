#include <fmt/core.h>
#include <smalt/assembler.h>
#include <smalt/files.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/matmul_options.h"

namespace smalt::cli {
namespace {

struct CompileOptions {
  std::string kernel;
  std::string target = "sm_90a";
  std::string form = "ptx";
  std::string output;
  MatmulOptions matmul;
};

std::string render(const CompileOptions& options) {
  const Target target = parse_target(options.target);
  const bench::MatmulProblem problem = options.matmul.problem();
  const CompiledKernel compiled =
      ops::matmul_kernel(problem.config.value_or(ops::MatmulConfig()), problem.has_bias, problem.activation)
          .compile(problem.signature(), target);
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
  const std::string text = render(options);
  if (options.output.empty()) {
    std::fwrite(text.data(), 1, text.size(), stdout);
  } else {
    write_files({{options.output, text}});
  }
}

}  // namespace

void add_compile_command(CLI::App& app) {
  const auto options = std::make_shared<CompileOptions>();
  CLI::App* command =
      app.add_subcommand("compile", "Compile a kernel of the library to IR, PTX or machine code");
  command
      ->add_option("KERNEL", options->kernel, "Its name alone gives its bf16 configuration for large shapes")
      ->required()
      ->check(CLI::IsMember({"matmul"}));
  command->add_option("--target", options->target, "The GPU architecture")->capture_default_str();
  command
      ->add_option("--emit", options->form,
                   "ir as traced, lowered-ir after the passes, ptx, cubin, or ptxas's report; the last two "
                   "need ptxas on the PATH")
      ->check(CLI::IsMember({"ir", "lowered-ir", "ptx", "cubin", "report"}))
      ->capture_default_str();
  command->add_option("-o,--output", options->output, "The file to write (default: standard output)");
  options->matmul.add_to(*command);
  command->callback([options] { compile(*options); });
}

}  // namespace smalt::cli
