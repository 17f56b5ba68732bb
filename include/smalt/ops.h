#pragma once

// The kernel library.

#include <smalt/kernel.h>

#include <compare>
#include <optional>

namespace smalt::ops {

enum class Activation : uint8_t { none, relu, gelu, silu };

/// The defaults suit large matrices.
struct MatmulConfig {
  int tile_m = 128;
  int tile_n = 256;
  int tile_k = 64;
  int stages = 0;  ///< 0 means as many as fit.
  int cluster_blocks = 2;

  auto operator<=>(const MatmulConfig&) const = default;
};

struct MatmulOptions {
  std::optional<Tensor> bias;  ///< One element for each column.
  Activation activation = Activation::none;
  std::optional<DType> out_dtype;  ///< By default that of `out`, or else of the inputs.
  std::optional<Tensor> out;       ///< By default a new row-major tensor.
  std::optional<MatmulConfig> config;
  Stream stream = nullptr;
};

/// activation(a b + bias) for `f16` or `bf16` matrices, summed in `f32`.
Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options = {},
              SourceLocation where = SourceLocation::current());

/// The configuration that `matmul` uses unless given one.
MatmulConfig choose_matmul_config(int64_t m, int64_t n, int sm_count);

/// A new copy of the kernel behind `matmul`. It takes (a, b, c), or (a, b, c, bias).
Kernel matmul_kernel(const MatmulConfig& config, bool has_bias, Activation activation);

}  // namespace smalt::ops
