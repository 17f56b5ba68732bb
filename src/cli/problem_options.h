#pragma once

#include <string>
#include <vector>

#include "bench/problem.h"
#include "cli/commands.h"

namespace smalt::cli {

/// The positive numbers of a text such as "128x256x64", as many as `form` has.
Shape parse_sizes(const std::string& option, const std::string& text, const std::string& form);

/// The options that choose a kernel of the library, its variant and its sizes.
class ProblemOptions {
 public:
  /// Which sizes a command takes when it is given none.
  enum class Sizes : uint8_t { awkward, small, large };

  /// With `is_required` false, the kernel is matmul by default.
  void add_to(CLI::App& command, bool is_required);

  /// One for each --shape.
  std::vector<bench::Problem> problems(Sizes by_default) const;

 private:
  bench::Problem problem(const Shape& sizes) const;
  bench::MatmulProblem matmul(const Shape& sizes, const bench::Setup& setup) const;

  std::string kernel_ = "matmul";
  std::vector<std::string> shapes_;
  std::string dtype_ = "bf16";
  bool is_packed_ = false;

  CLI::App* matmul_group_ = nullptr;
  std::string out_dtype_;
  std::string a_order_ = "row";
  std::string b_order_ = "column";
  std::string out_order_ = "row";
  bool has_bias_ = false;
  std::string activation_ = "none";
  std::string tile_;
  int stages_ = 0;
  int cluster_blocks_ = 0;

  CLI::App* attention_group_ = nullptr;
  bool is_causal_ = false;
  int keys_ = 0;
  int kv_heads_ = 0;
};

}  // namespace smalt::cli
