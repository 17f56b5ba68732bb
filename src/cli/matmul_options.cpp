#include "cli/matmul_options.h"

#include <CLI/CLI.hpp>
#include <array>
#include <charconv>
#include <map>

namespace smalt::cli {
namespace {

const std::map<std::string, ops::Activation> kActivations{{"none", ops::Activation::none},
                                                          {"relu", ops::Activation::relu},
                                                          {"gelu", ops::Activation::gelu},
                                                          {"silu", ops::Activation::silu}};

/// The three positive numbers of "MxNxK".
std::optional<std::array<int, 3>> parse_sizes(const std::string& text) {
  std::array<int, 3> sizes{};
  const char* next = text.c_str();
  for (int& size : sizes) {
    const auto [end, error] = std::from_chars(next, text.c_str() + text.size(), size);
    if (error != std::errc() || size < 1 || *end != (&size == &sizes.back() ? '\0' : 'x'))
      return std::nullopt;
    next = end + 1;
  }
  return sizes;
}

std::string check_sizes(const std::string& text) {
  return parse_sizes(text) ? "" : "'" + text + "' is not three positive numbers such as 128x256x64";
}

bench::Order parse_order(const std::string& name) {
  return name == "row" ? bench::Order::row_major : bench::Order::column_major;
}

}  // namespace

void MatmulOptions::add_to(CLI::App& command) {
  CLI::App& group = *command.add_option_group("Matmul", "Which variant of the kernel");
  const CLI::IsMember is_order({"row", "column"});
  group.add_option("--dtype", dtype_, "Of the inputs")
      ->check(CLI::IsMember({"bf16", "f16"}))
      ->capture_default_str();
  group.add_option("--out-dtype", out_dtype_, "By default that of the inputs")
      ->check(CLI::IsMember({"bf16", "f16", "f32"}));
  group.add_option("--a-order", a_order_, "Whether a (M x K) is row- or column-major")
      ->check(is_order)
      ->capture_default_str();
  group.add_option("--b-order", b_order_, "Likewise b (K x N)")->check(is_order)->capture_default_str();
  group.add_option("--out-order", out_order_, "Likewise the output")->check(is_order)->capture_default_str();
  group.add_flag("--bias", problem_.has_bias, "Add a bias to each column");
  group.add_option("--activation", activation_, "Applied last")
      ->check(CLI::IsMember(kActivations))
      ->capture_default_str();
  group.add_option("--tile", tile_, "The tile of one block and one pipeline step")
      ->type_name("MxNxK")
      ->check(check_sizes);
  group.add_option("--stages", stages_, "Of the pipeline; by default all that fit")
      ->check(CLI::PositiveNumber.description(""));
  group.add_option("--cluster", cluster_blocks_, "Blocks in a cluster")->check(CLI::IsMember({1, 2}));
}

void MatmulOptions::add_with_shapes(CLI::App& command, const std::string& default_text) {
  command
      .add_option("--shape", shapes_, "The product's size; may be repeated (default: " + default_text + ")")
      ->type_name("MxNxK")
      ->allow_extra_args(false)
      ->check(check_sizes);
  add_to(command);
}

bench::MatmulProblem MatmulOptions::problem() const {
  bench::MatmulProblem problem = problem_;
  problem.dtype = parse_dtype(dtype_).value_or(bf16);
  problem.out_dtype = parse_dtype(out_dtype_);
  problem.a_order = parse_order(a_order_);
  problem.b_order = parse_order(b_order_);
  problem.out_order = parse_order(out_order_);
  problem.activation = kActivations.at(activation_);
  if (tile_.empty() && stages_ == 0 && cluster_blocks_ == 0) return problem;

  ops::MatmulConfig& config = problem.config.emplace();
  if (const auto tile = parse_sizes(tile_)) config = {(*tile)[0], (*tile)[1], (*tile)[2]};
  config.stages = stages_;
  if (cluster_blocks_ != 0) config.cluster_blocks = cluster_blocks_;
  return problem;
}

std::vector<bench::MatmulProblem> MatmulOptions::problems(
    const std::vector<std::string>& default_shapes) const {
  std::vector<bench::MatmulProblem> sized;
  for (const std::string& shape : shapes_.empty() ? default_shapes : shapes_) {
    bench::MatmulProblem& each = sized.emplace_back(problem());
    const std::array<int, 3> sizes = parse_sizes(shape).value();
    each.m = sizes[0];
    each.n = sizes[1];
    each.k = sizes[2];
  }
  return sized;
}

}  // namespace smalt::cli
