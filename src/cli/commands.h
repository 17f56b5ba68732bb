#pragma once

#include <exception>
#include <string>

namespace CLI {
class App;
}

namespace smalt::cli {

// Each adds one subcommand, which runs when the command line has been parsed.

void add_run_command(CLI::App& app);
void add_compile_command(CLI::App& app);
void add_verify_command(CLI::App& app);
void add_bench_command(CLI::App& app);
void add_devices_command(CLI::App& app);
void add_layout_command(CLI::App& app);
void add_explain_command(CLI::App& app);

// What the commands share.

bool wants_json(const CLI::App& app);
/// To standard output if `path` is empty.
void write_output(const std::string& path, const std::string& text);
void print_error(const CLI::App& app, const std::exception& failure);

}  // namespace smalt::cli
