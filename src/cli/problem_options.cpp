#include "cli/problem_options.h"

#include <CLI/CLI.hpp>
#include <array>
#include <charconv>
#include <map>

namespace smalt::cli {
namespace {

struct KernelSizes {
  std::string form;
  std::array<std::vector<std::string>, 3> defaults;  ///< In the order of `ProblemOptions::Sizes`.
};

const KernelSizes kRowSizes{"ROWSxLENGTH", {{{"77x1000"}, {"1024x1024"}, {"16384x4096"}}}};
const std::map<std::string, KernelSizes> kKernels{
    {"matmul", {"MxNxK", {{{"1000x520x264"}, {"1024x1024x1024"}, {"4096x4096x4096", "8192x8192x8192"}}}}},
    {"attention",
     {"BATCHxHEADSxLENGTHxSIZE", {{{"2x2x333x96"}, {"1x2x1024x128"}, {"4x16x4096x128", "1x16x16384x128"}}}}},
    {"softmax", kRowSizes},
    {"rms_norm", kRowSizes},
    {"layer_norm", kRowSizes},
};

bench::Order parse_order(const std::string& name) {
  return name == "row" ? bench::Order::row_major : bench::Order::column_major;
}

}  // namespace

Shape parse_sizes(const std::string& option, const std::string& text, const std::string& form) {
  Shape sizes(std::ranges::count(form, 'x') + 1);
  const char* next = text.c_str();
  for (int64_t& size : sizes) {
    int number = 0;
    const auto [end, error] = std::from_chars(next, text.c_str() + text.size(), number);
    if (error != std::errc() || number < 1 || *end != (&size == &sizes.back() ? '\0' : 'x')) {
      throw CLI::ValidationError(option, "'" + text + "' is not " + std::to_string(sizes.size()) +
                                             " positive numbers, as in " + form);
    }
    size = number;
    next = end + 1;
  }
  return sizes;
}

void ProblemOptions::add_to(CLI::App& command, bool is_required) {
  command.add_option("KERNEL", kernel_, "Its name")->required(is_required)->check(CLI::IsMember(kKernels));
  command
      .add_option(
          "--shape", shapes_,
          "MxNxK for matmul, BATCHxHEADSxLENGTHxSIZE for attention, else ROWSxLENGTH; may be repeated")
      ->type_name("SIZES")
      ->allow_extra_args(false);
  command.add_option("--dtype", dtype_, "Of the inputs")
      ->check(CLI::IsMember({"bf16", "f16", "f32"}))
      ->capture_default_str();
  command.add_flag("--packed", is_packed_, "Leave no guard between rows, so that odd lengths are unaligned");

  attention_group_ = command.add_option_group("Attention", "Which variant of attention");
  attention_group_->add_flag("--causal", is_causal_, "Hide later keys from each query");
  attention_group_->add_option("--keys", keys_, "By default as many as there are queries")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  attention_group_->add_option("--kv-heads", kv_heads_, "By default as many as the queries have")
      ->check(CLI::Range(1, INT32_MAX).description(""));

  matmul_group_ = command.add_option_group("Matmul", "Which variant of matmul");
  CLI::App& group = *matmul_group_;
  const CLI::IsMember is_order({"row", "column"});
  group.add_option("--out-dtype", out_dtype_, "By default that of the inputs")
      ->check(CLI::IsMember({"bf16", "f16", "f32"}));
  group.add_option("--a-order", a_order_, "Whether a (M x K) is row- or column-major")
      ->check(is_order)
      ->capture_default_str();
  group.add_option("--b-order", b_order_, "Likewise b (K x N)")->check(is_order)->capture_default_str();
  group.add_option("--out-order", out_order_, "Likewise the output")->check(is_order)->capture_default_str();
  group.add_flag("--bias", has_bias_, "Add a bias to each column");
  group.add_option("--activation", activation_, "Applied last")
      ->check(CLI::IsMember({"none", "relu", "gelu", "silu"}))
      ->capture_default_str();
  group.add_option("--tile", tile_, "The tile of one block and one pipeline step")->type_name("MxNxK");
  group.add_option("--stages", stages_, "Of the pipeline; by default all that fit")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  group.add_option("--cluster", cluster_blocks_, "Blocks in a cluster")->check(CLI::IsMember({1, 2}));
}

bench::MatmulProblem ProblemOptions::matmul(const Shape& sizes, const bench::Setup& setup) const {
  bench::MatmulProblem problem{sizes[0],
                               sizes[1],
                               sizes[2],
                               setup,
                               parse_dtype(out_dtype_),
                               parse_order(a_order_),
                               parse_order(b_order_),
                               parse_order(out_order_),
                               has_bias_,
                               ops::parse_activation(activation_)};
  if (tile_.empty() && stages_ == 0 && cluster_blocks_ == 0) return problem;
  ops::MatmulConfig& config = problem.config.emplace();
  if (!tile_.empty()) {
    const Shape tile = parse_sizes("--tile", tile_, "MxNxK");
    config = {static_cast<int>(tile[0]), static_cast<int>(tile[1]), static_cast<int>(tile[2])};
  }
  config.stages = stages_;
  if (cluster_blocks_ != 0) config.cluster_blocks = cluster_blocks_;
  return problem;
}

bench::Problem ProblemOptions::problem(const Shape& sizes) const {
  bench::Setup setup{parse_dtype(dtype_).value_or(bf16)};
  if (is_packed_) setup.margin = 0;
  if (kernel_ == "matmul") return {matmul(sizes, setup)};
  using enum bench::RowOperation;
  if (kernel_ != "attention")
    return {bench::RowProblem{kernel_ == "softmax"    ? softmax
                              : kernel_ == "rms_norm" ? rms_norm
                                                      : layer_norm,
                              sizes[0], sizes[1], setup}};
  return {bench::AttentionProblem{sizes[0],
                                  sizes[1],
                                  kv_heads_ != 0 ? kv_heads_ : sizes[1],
                                  sizes[2],
                                  keys_ != 0 ? keys_ : sizes[2],
                                  sizes[3],
                                  is_causal_,
                                  {},
                                  setup}};
}

std::vector<bench::Problem> ProblemOptions::problems(Sizes by_default) const {
  for (const auto& [group, owner] : {std::pair{matmul_group_, "matmul"}, {attention_group_, "attention"}}) {
    if (group->count_all() > 0 && kernel_ != owner)
      throw CLI::ValidationError(kernel_, std::string("it does not take the options of ") + owner);
  }
  const KernelSizes& known = kKernels.at(kernel_);
  std::vector<bench::Problem> sized;
  for (const std::string& shape :
       shapes_.empty() ? known.defaults.at(static_cast<size_t>(by_default)) : shapes_)
    sized.push_back(problem(parse_sizes("--shape", shape, known.form)));
  return sized;
}

}  // namespace smalt::cli
