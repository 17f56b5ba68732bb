#pragma once

// The kernel library.

#include <smalt/kernel.h>

#include <compare>
#include <optional>

namespace smalt::ops {

enum class Activation : uint8_t { none, relu, gelu, silu };

/// Throws an `Error` that lists the names when `name` is not one.
Activation parse_activation(std::string_view name);

/// The defaults suit large matrices on Hopper.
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
MatmulConfig choose_matmul_config(int64_t m, int64_t n, Target target, int sm_count);

/// A new copy of the kernel behind `matmul`. It takes (a, b, c), or (a, b, c, bias).
Kernel matmul_kernel(const MatmulConfig& config, bool has_bias, Activation activation);

/// What the remaining operations all take.
struct OutputOptions {
  std::optional<Tensor> out;  ///< By default a new row-major tensor of the input's dtype.
  Stream stream = nullptr;
};

struct AttentionOptions {
  /// The last query sees all keys, and each query before it one fewer. A query that sees none gives zeros.
  bool causal = false;
  std::optional<float> scale;  ///< By default 1 / sqrt(head size).
  std::optional<Tensor> out;
  Stream stream = nullptr;
};

/// softmax(scale q k^T) v over (batch, heads, length, head size), in `f16` or `bf16`, for head sizes up to
/// 256. The heads of `q` may be a multiple of those of `k` and `v`; neighbouring ones then share.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options = {},
                 SourceLocation where = SourceLocation::current());

struct AttentionConfig {
  int queries = 128;
  int keys = 128;
  int head_size = 128;
  int cluster_blocks = 1;
  bool causal = false;
  bool has_positive_scale = true;

  auto operator<=>(const AttentionConfig&) const = default;
};

/// The tiles that `attention` uses.
AttentionConfig choose_attention_config(int64_t queries, int64_t head_size, bool causal, Target target);
/// A new copy of the kernel behind `attention`. It takes (q, k, v, out, scale).
Kernel attention_kernel(const AttentionConfig& config);

/// Along the last axis, computed in `f32`.
Tensor softmax(const Tensor& x, const OutputOptions& options = {},
               SourceLocation where = SourceLocation::current());
/// x / sqrt(mean(x^2) + eps) * weight along the last axis, computed in `f32`.
Tensor rms_norm(const Tensor& x, const Tensor& weight, float eps = 1e-6F, const OutputOptions& options = {},
                SourceLocation where = SourceLocation::current());

struct RowConfig {
  int64_t rows = 1;
  int64_t width = 4096;
  bool loops = false;  ///< Whether a row may be wider than the tile, and so is read twice.

  auto operator<=>(const RowConfig&) const = default;
};

/// The tile that `softmax` and `rms_norm` use for rows of this length.
RowConfig choose_row_config(int64_t length);
/// New copies of their kernels. They take (x, out) and (x, out, weight, eps), with `x` of 2 axes or more.
Kernel softmax_kernel(const RowConfig& config);
Kernel rms_norm_kernel(const RowConfig& config);

}  // namespace smalt::ops
