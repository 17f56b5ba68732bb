#include <fmt/ranges.h>
#include <smalt/smalt.h>

#include <limits>

#include "ops/common.h"

namespace smalt::ops {
namespace {

Value activate(const Value& x, Activation activation) {
  switch (activation) {
    case Activation::relu: return relu(x);
    case Activation::gelu: return gelu(x);
    case Activation::silu: return silu(x);
    case Activation::none: break;
  }
  return x;
}

void multiply(const Ref& a, const Ref& b, const Ref& c, const Ref* bias, Activation activation,
              const MatmulConfig& config) {
  const auto [m, n, k, stages, cluster_blocks] = config;
  for (auto [i, j] : tiles(c, {m, n}, {.cluster_blocks = cluster_blocks})) {
    Accumulator sum({m, n}, f32);
    for (auto [x, y] : pipeline({a.tile_row(i, {m, k}), b.tile_column(j, {k, n})}, {.stages = stages})) {
      mma(sum, x, y);
    }
    Value result = sum.value();
    if (bias != nullptr) result += load(bias->tile({j}, {n}));
    store(c.tile({i, j}, {m, n}), activate(result, activation));
  }
}

Tensor run(const Tensor& a, const Tensor& b, const MatmulOptions& options) {
  if (a.rank() != 2 || b.rank() != 2 || a.shape()[1] != b.shape()[0]) {
    throw Error(ErrorCode::shape_mismatch, {},
                fmt::format("matmul takes M x K and K x N matrices, but a is {} and b is {}", to_string(a),
                            to_string(b)),
                a.rank() == 2 && b.rank() == 2 && a.shape()[1] == b.shape()[1] ? "pass b.transposed()" : "");
  }
  const int64_t m = a.shape()[0];
  const int64_t n = b.shape()[1];
  Tensor c = output_of({m, n}, options.out_dtype, a.dtype(), options.out, a.device());
  std::vector<Argument> arguments{a, b, c};
  if (options.bias) arguments.emplace_back(*options.bias);
  const MatmulConfig config =
      options.config ? *options.config : choose_matmul_config(m, n, target_of(a), a.device().sm_count());
  cached<matmul_kernel>(config, options.bias.has_value(), options.activation)
      .launch(arguments, {options.stream});
  return c;
}

}  // namespace

Activation parse_activation(std::string_view name) {
  constexpr std::array<std::string_view, 4> kNames{"none", "relu", "gelu",
                                                   "silu"};  // In the enumerators' order.
  const auto* found = std::ranges::find(kNames, name);
  if (found != kNames.end()) return static_cast<Activation>(found - kNames.begin());
  throw Error(ErrorCode::invalid_argument, {}, fmt::format("'{}' is not an activation", name),
              fmt::format("choose from: {}", fmt::join(kNames, ", ")));
}

Kernel matmul_kernel(const MatmulConfig& config, bool has_bias, Activation activation) {
  const KernelOptions options{"matmul", {"a", "b", "out", "bias"}};
  if (!has_bias)
    return Kernel([=](Ref a, Ref b, Ref c) { multiply(a, b, c, nullptr, activation, config); }, options);
  return Kernel([=](Ref a, Ref b, Ref c, Ref bias) { multiply(a, b, c, &bias, activation, config); },
                options);
}

MatmulConfig choose_matmul_config(int64_t m, int64_t n, Target target, int sm_count) {
  // A tile costs its area, plus a term for its edges, which are what it loads. The weight is an estimate.
  constexpr double kEdgeWeight = 32;
  const auto parts = [](int64_t whole, int64_t part) { return (whole + part - 1) / part; };
  MatmulConfig best;
  double least = std::numeric_limits<double>::infinity();
  for (const auto& [rows, columns] : {std::pair{128, 256}, {128, 128}, {64, 128}, {64, 64}}) {
    const bool is_large_card = target == Target::sm_90a || target == Target::sm_100a;
    if (!is_large_card && columns > 128)
      continue;  // Others have fewer registers for each thread, and most less shared memory.
    // Blocks pair up along M, and an odd count there leaves one of a pair idle.
    for (int blocks = std::min(sm_count, is_large_card ? 2 : 1); blocks > 0; --blocks) {
      const int64_t waves = parts(parts(m, rows * blocks) * parts(n, columns), sm_count / blocks);
      const double cost = static_cast<double>(waves) * (rows * columns + kEdgeWeight * (rows + columns));
      if (cost >= least || (blocks == 2 && m <= rows)) continue;
      least = cost;
      best = {.tile_m = rows, .tile_n = columns, .cluster_blocks = blocks};
    }
  }
  return best;
}

Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] { return run(a, b, options); });
}

}  // namespace smalt::ops
