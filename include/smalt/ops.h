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

struct ProductOptions {
  std::optional<DType> out_dtype;
  std::optional<Tensor> out;
  Stream stream = nullptr;
};

/// On sm_100a, (a * a_scales) (b * b_scales), by default as `bf16`. Scales are (M or N, blocks along K), or
/// what `arrange_scales` makes of that, which spares this call a wait for the device.
///
///   MXFP8   e4m3 or e5m2, with a ue8m0 for 32 elements
///   MXFP4   e2m1x2, paired along K, with a ue8m0 for 32 numbers
///   NVFP4   e2m1x2, with an e4m3 for 16 numbers
Tensor scaled_matmul(const Tensor& a, const Tensor& b, const Tensor& a_scales, const Tensor& b_scales,
                     const ProductOptions& options = {}, SourceLocation where = SourceLocation::current());

struct ArrangeOptions {
  int group_rows = 128;  ///< Fewer are for a collective `tcgen05_mma` of 64 rows in each block.
  std::optional<Tensor> out;
  Stream stream = nullptr;
};

/// (rows, blocks) of scales as (groups of rows, blocks rounded up to 4, 128), which is the form that
/// `tcgen05_copy` takes.
Tensor arrange_scales(const Tensor& scales, const ArrangeOptions& options = {},
                      SourceLocation where = SourceLocation::current());
Shape arranged_shape(const Shape& scales, int group_rows = 128);

struct SparseMatrix {
  Tensor values;    ///< M x K / 2.
  Tensor metadata;  ///< Bytes, with a row for each lane of tensor memory.
};

/// Takes a matrix with at most 2 nonzeros in each 4 elements of a row, or for `tf32` 1 in each 2. The host
/// does the work.
SparseMatrix compress_sparse(const Tensor& dense, const std::optional<SparseMatrix>& out = {},
                             SourceLocation where = SourceLocation::current());
/// Of the values and the metadata.
std::pair<Shape, Shape> compressed_shapes(const Shape& dense, DType dtype);

/// On sm_100a, a b for `f16`, `bf16`, `tf32`, 8-bit floats (by default into `bf16`) or 8-bit integers (into
/// `i32`).
Tensor sparse_matmul(const SparseMatrix& a, const Tensor& b, const ProductOptions& options = {},
                     SourceLocation where = SourceLocation::current());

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
