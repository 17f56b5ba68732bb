#pragma once

#include <smalt/ops.h>

#include <optional>
#include <string>
#include <vector>

namespace smalt::bench {

enum class Order : uint8_t { row_major, column_major };

struct MatmulProblem {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  DType dtype = bf16;
  std::optional<DType> out_dtype;
  Order a_order = Order::row_major;
  Order b_order = Order::column_major;  ///< As a linear layer stores its weights.
  Order out_order = Order::row_major;
  bool has_bias = false;
  ops::Activation activation = ops::Activation::none;
  std::optional<ops::MatmulConfig> config;
  uint64_t seed = 1;
  /// Guard elements before and after each row, beside the guard rows that are always there.
  int margin = 8;

  Signature signature() const;
};

/// Such as "1000x520x264 bf16 row*column->row +bias gelu".
std::string to_string(const MatmulProblem& problem);
/// Such as "128x256x64 stages=auto cluster=2".
std::string to_string(const ops::MatmulConfig& config);

struct Verdict {
  /// The largest error as a fraction of its bound: one rounding to the output's dtype, plus 2^-18 of the sum
  /// of the terms' magnitudes for an f32 sum in any order. NaN counts as infinity.
  double worst = 0;
  int64_t damaged_guards = 0;

  bool passes() const { return worst <= 1 && damaged_guards == 0; }
};

/// Random normal inputs surrounded by NaN, an output surrounded by sentinels, and their float64 reference.
class MatmulCase {
 public:
  MatmulCase(const MatmulProblem& problem, const Device& device);

  const Tensor& a() const { return a_.inner; }
  const Tensor& b() const { return b_.inner; }
  const Tensor& bias() const { return bias_; }
  const Tensor& out() const { return out_.inner; }
  ops::MatmulConfig config() const;

  /// Runs the library's matmul.
  void run() const;
  /// The kernel that `run` launches.
  CompiledKernel compile() const;

  /// Compares every element with the reference, or for a large product a sample of each row and column. With
  /// `other`, compares with that output instead, to twice the bound.
  Verdict verify(const MatmulCase* other = nullptr) const;

 private:
  struct Guarded {
    Tensor whole;
    Tensor inner;
  };

  enum class Fill : uint8_t { input, output };
  Guarded guarded(int64_t rows, int64_t columns, Order order, DType dtype, Fill fill, uint64_t stream) const;

  MatmulProblem problem_;
  Device device_;
  Guarded a_;
  Guarded b_;
  Guarded out_;
  Tensor bias_;
};

}  // namespace smalt::bench
