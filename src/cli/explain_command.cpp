#include <fmt/core.h>
#include <smalt/explain.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "cli/commands.h"

namespace smalt::cli {
namespace {

struct ExplainOptions {
  std::string code;
  bool is_full = false;
};

nlohmann::ordered_json as_json(const Explanation& entry) {
  return {{"code", name_of(entry.code)}, {"summary", entry.summary},       {"explanation", entry.explanation},
          {"causes", entry.causes},      {"prevention", entry.prevention}, {"failing", entry.failing},
          {"mended", entry.mended}};
}

void show_explanations(const ExplainOptions& options, bool is_json) {
  if (!options.code.empty()) {
    const Explanation& entry = explain(options.code);
    return fmt::print("{}", is_json ? as_json(entry).dump() + '\n' : to_string(entry));
  }
  nlohmann::ordered_json entries;
  std::string text = options.is_full ? "# Errors\n\nThis page is the output of `smalt explain --full`. The "
                                       "examples follow `using namespace smalt;`.\n"
                                     : "";
  for (const Explanation& entry : catalogue()) {
    entries.push_back(as_json(entry));
    text += options.is_full ? '\n' + to_string(entry)
                            : fmt::format("{:<24}{}\n", name_of(entry.code), entry.summary);
  }
  fmt::print("{}", is_json ? entries.dump() + '\n' : text);
}

}  // namespace

void add_explain_command(CLI::App& app) {
  const auto options = std::make_shared<ExplainOptions>();
  CLI::App* command = app.add_subcommand("explain", "Explain an error code, or list them all");
  command->add_option("CODE", options->code, "Such as shape-mismatch");
  command->add_flag("--full", options->is_full, "Explain every code, as one page of Markdown");
  command->callback([options, &app] { show_explanations(*options, wants_json(app)); });
}

}  // namespace smalt::cli
