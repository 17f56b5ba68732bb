#pragma once

// The library's matrix products.

#include <smalt/kernel.h>

#include <compare>
#include <optional>

namespace smalt::ops {

enum class Activation : uint8_t { none, relu, gelu, silu };

/// Throws an `Error` that lists the names when `name` is not one.
Activation parse_activation(std::string_view name);

/// The author's own last step of a product, written in the tile language. It holds the kernels that use it,
/// so keep it between calls.
class Epilogue {
 public:
  /// Gets a tile of the result so far, and the same tile of each of the call's `extras`. Floats come as
  /// `f32`.
  using Function = std::function<Value(const Value& tile, std::span<const Value> extras)>;
  struct State;

  explicit Epilogue(Function function);

  State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

/// The defaults suit large 16-bit matrices on Hopper.
struct MatmulConfig {
  int tile_m = 128;
  int tile_n = 256;
  int tile_k = 64;
  int stages = 0;  ///< 0 means as many as fit.
  int cluster_blocks = 2;
  int splits = 1;  ///< Parts of K that different blocks sum. A second kernel adds them, in order.
  /// Computes the transpose, so that a small M is the tensor cores' columns, of which they need fewer than
  /// rows.
  bool is_swapped = false;

  auto operator<=>(const MatmulConfig&) const = default;
};

/// Such as "128x256x64 cluster=2".
std::string to_string(const MatmulConfig& config);

/// The result is epilogue(activation(a b * a_scale * b_scale + bias) + residual, extras). All of those
/// tensors broadcast to it by NumPy's rules, but for a vector of `a_scale`, which has an element for each
/// row.
struct MatmulOptions {
  std::optional<Tensor> a_scale;
  std::optional<Tensor> b_scale;
  std::optional<Tensor> bias;
  Activation activation = Activation::none;
  std::optional<Tensor> residual;  ///< It may be `out` itself.
  std::optional<Epilogue> epilogue;
  std::vector<Tensor> extras;  ///< At most 8.
  /// By default that of `out`, or else of the inputs. 8-bit inputs give `bf16`, or `i32` if the result is
  /// whole.
  std::optional<DType> out_dtype;
  std::optional<Tensor> out;  ///< By default a new row-major tensor.
  std::optional<MatmulConfig> config;
  /// Times the likeliest configurations on the first call of this shape, and remembers the fastest.
  bool tune = false;
  Stream stream = nullptr;
};

/// a b for (..., M, K) and (..., K, N), whose leading axes broadcast. Both are `f16`, `bf16`, `f32`, `tf32`,
/// 8-bit floats or 8-bit integers. `f32` keeps its accuracy; `as(tf32)` trades that for speed.
Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options = {},
              SourceLocation where = SourceLocation::current());

/// For the backward pass: gradient * activation'(a b + bias), by default in the dtype of `a`.
Tensor activation_backward(const Tensor& gradient, const Tensor& a, const Tensor& b,
                           const MatmulOptions& options, SourceLocation where = SourceLocation::current());

/// What the choice of a configuration depends on.
struct MatmulSizes {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  DType dtype = bf16;
  int64_t batch = 1;
  int weight_bits = 0;  ///< Of a quantized right operand.

  auto operator<=>(const MatmulSizes&) const = default;
};

/// The configurations that suit, from the fastest by a cost model, which is the one that a call uses.
std::vector<MatmulConfig> rank_matmul_configs(const MatmulSizes& sizes, Target target, int sm_count);

/// A new copy of the kernel behind a plain `matmul` with no splits. It takes (a, b, out).
Kernel matmul_kernel(const MatmulConfig& config);

struct ProductOptions {
  std::optional<DType> out_dtype;
  std::optional<Tensor> out;
  Stream stream = nullptr;
};

/// Packs K x N weights, which are `i8` and fit `bits` (4 or 8), for `quantized_matmul`. The host does the
/// work.
Tensor pack_weights(const Tensor& weights, int bits, const std::optional<Tensor>& out = {},
                    SourceLocation where = SourceLocation::current());
/// Of `i32` words.
Shape packed_shape(const Shape& weights, int bits);

/// a (weights * scales), where `a` is (..., M, K) and `scales` (groups, N), both `f16` or both `bf16`. There
/// is one group, or each covers the same multiple of 32 rows. Each scaled weight is rounded to the dtype of
/// `a`.
Tensor quantized_matmul(const Tensor& a, const Tensor& packed, const Tensor& scales,
                        const MatmulOptions& options = {}, SourceLocation where = SourceLocation::current());

/// Multiplies each run of `group_sizes[g]` rows of `a` (M x K) by `b[g]` (K x N). The sizes are read on the
/// device. A negative one counts as 0, groups stop at row M, and rows in no group give zeros.
Tensor grouped_matmul(const Tensor& a, const Tensor& b, const Tensor& group_sizes,
                      const ProductOptions& options = {}, SourceLocation where = SourceLocation::current());

/// (groups, K, N): the transpose of each group's rows of `a` (M x K) times its rows of `b` (M x N). With the
/// gradient of a `grouped_matmul` as `b`, this is the gradient of its weights.
Tensor grouped_contraction(const Tensor& a, const Tensor& b, const Tensor& group_sizes,
                           const ProductOptions& options = {},
                           SourceLocation where = SourceLocation::current());

}  // namespace smalt::ops
