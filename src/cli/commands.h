#pragma once

// Each function adds one subcommand, which runs when the command line has been parsed.

namespace CLI {
class App;
}

namespace smalt::cli {

void add_run_command(CLI::App& app);
void add_compile_command(CLI::App& app);
void add_verify_command(CLI::App& app);
void add_bench_command(CLI::App& app);
void add_devices_command(CLI::App& app);

}  // namespace smalt::cli
