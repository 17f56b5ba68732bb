#pragma once

#include <string>
#include <vector>

#include "bench/matmul_case.h"
#include "cli/commands.h"

namespace smalt::cli {

/// The options that choose a variant of the library's matmul.
class MatmulOptions {
 public:
  void add_to(CLI::App& command);
  /// Adds --shape too. `default_text` says what the command does without it.
  void add_with_shapes(CLI::App& command, const std::string& default_text);

  /// With no size. It has a configuration only if an option set one.
  bench::MatmulProblem problem() const;
  /// One for each --shape, or else for each of `default_shapes`.
  std::vector<bench::MatmulProblem> problems(const std::vector<std::string>& default_shapes) const;

 private:
  bench::MatmulProblem problem_;
  std::string dtype_ = "bf16";
  std::string out_dtype_;
  std::string a_order_ = "row";
  std::string b_order_ = "column";
  std::string out_order_ = "row";
  std::string activation_ = "none";
  std::string tile_;
  int stages_ = 0;
  int cluster_blocks_ = 0;
  std::vector<std::string> shapes_;
};

}  // namespace smalt::cli
