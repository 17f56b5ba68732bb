#include <fmt/core.h>
#include <smalt/error.h>
#include <smalt/files.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "cli/commands.h"

namespace smalt::cli {

bool wants_json(const CLI::App& app) { return app.count("--json") > 0; }

void write_output(const std::string& path, const std::string& text) {
  if (!path.empty()) return write_files({{path, text}});
  std::fwrite(text.data(), 1, text.size(), stdout);
}

void print_error(const CLI::App& app, const std::exception& failure) {
  std::fflush(stdout);
  const auto* error = dynamic_cast<const Error*>(&failure);
  if (!wants_json(app))
    return fmt::print(stderr, "{}{}\n", error != nullptr ? "" : "error: ", failure.what());
  nlohmann::ordered_json record{{"message", failure.what()}};
  if (error != nullptr)
    record = {{"code", name_of(error->code())},
              {"place", error->place()},
              {"message", error->message()},
              {"fix", error->fix()}};
  if (const auto* fault = dynamic_cast<const Fault*>(&failure)) record["fault"] = name_of(fault->kind());
  fmt::print(stderr, "{}\n", record.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
}

}  // namespace smalt::cli
