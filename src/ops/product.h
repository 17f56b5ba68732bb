#pragma once

// What dense and quantized products share: batches, splits of K, and all that follows the sum.

#include "ops/common.h"

namespace smalt::ops {

/// A tile of the result, and the steps along K that one block sums for it.
struct TilePlace {
  std::span<const Value> batch;
  Value i;
  Value j;
  Value first_step;
  Value end_step;
};

struct ProductKind {
  std::string name;
  std::vector<std::string>
      factor_names;  ///< The first is (..., M, K), and the second has the other batch axes.
  Value (*sum_tile)(std::span<const Ref> factors, const TilePlace& place, const MatmulConfig& config);
};

/// Which of `MatmulOptions` a kernel applies. Their tensors follow the output, in the order of these fields.
struct Finish {
  bool has_a_scale = false;
  bool has_b_scale = false;
  bool has_bias = false;
  bool has_residual = false;
  Activation activation = Activation::none;
  /// A bit for each tensor that varies along that axis.
  uint32_t by_row = 0;
  uint32_t by_column = 0;
  bool adds_to_out = false;  ///< The residual is the output itself, and so has no tensor of its own.

  auto operator<=>(const Finish&) const = default;
};

struct Epilogue::State {
  Function function;
  /// With no kind, the kernel adds up the splits.
  KernelCache<std::tuple<const ProductKind*, MatmulConfig, Finish>> kernels;
};

/// A call whose factors have been checked.
class Product {
 public:
  /// `shape` is the result's. With `shares_b`, all of a batch has one right operand.
  Product(const Tensor& a, const Shape& shape, bool shares_b, const MatmulOptions& options);

  /// These have the batch folded into the rows, where that is possible.
  const Tensor& a() const { return a_; }
  MatmulSizes sizes() const;

  /// Returns the result.
  Tensor run(const ProductKind& kind, std::vector<Argument> factors, const MatmulConfig& config) const;

 private:
  void add(std::string_view name, const Tensor& tensor);
  void fold_batch();

  const MatmulOptions& options_;
  Tensor result_;
  Tensor a_;
  Tensor out_;
  Finish finish_;
  std::vector<Tensor> extras_;
};

/// It takes the factors, the output, and the tensors of `finish`. With splits, it only stores their sums.
Kernel product_kernel(const ProductKind* kind, const MatmulConfig& config, const Finish& finish = {},
                      const Epilogue::Function& epilogue = {});

/// The matrix of `tensor` for an index along the result's batch axes.
Ref matrix_at(const Ref& tensor, std::span<const Value> batch);
/// One tile of the product of two matrices.
Value multiply(const Ref& a, const Ref& b, const TilePlace& place, const MatmulConfig& config);

/// Whether each step's sum is added to the total outside the tensor cores. They keep fewer bits of a sum of
/// 8-bit floats before Blackwell, and their rounding would outweigh that of `f32` operands.
inline bool sums_in_parts(DType dtype, Target target) {
  return dtype == f32 || ((dtype == e4m3 || dtype == e5m2) && target != Target::sm_100a);
}

/// Refuses dtypes that `multiply` does not take.
void check_factor_dtypes(std::string_view operation, const Tensor& a, const Tensor& b);

/// The first of `rank_matmul_configs`, or the first in which blocks work alone on all of K.
MatmulConfig likeliest_config(const MatmulSizes& sizes, const Device& device, bool works_alone = false);
/// What `options` ask for. `run` computes a product of `factors` alone, for the tuner.
MatmulConfig config_for(const MatmulOptions& options, const MatmulSizes& sizes,
                        std::initializer_list<std::reference_wrapper<const Tensor>> factors,
                        Tensor (*run)(std::span<const Tensor> tensors, const MatmulOptions& options));

}  // namespace smalt::ops
