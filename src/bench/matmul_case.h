#pragma once

#include <optional>

#include "bench/case.h"

namespace smalt::bench {

enum class Order : uint8_t { row_major, column_major };

class MatmulCase;

struct MatmulProblem {
  using Case = MatmulCase;

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Setup setup;
  std::optional<DType> out_dtype;
  Order a_order = Order::row_major;
  Order b_order = Order::column_major;  ///< As a linear layer stores its weights.
  Order out_order = Order::row_major;
  bool has_bias = false;
  ops::Activation activation = ops::Activation::none;
  std::optional<ops::MatmulConfig> config;

  /// Such as "matmul 1000x520x264 bf16 row*column->row +bias gelu".
  std::string description() const;
  double operations() const { return 2.0 * static_cast<double>(m * n) * static_cast<double>(k); }
  double bytes() const { return static_cast<double>(m * k + k * n + m * n) * byte_size(setup.dtype); }
};

/// The bound is 2^-18 of the sum of the terms' magnitudes, for an f32 sum in any order.
class MatmulCase : public Case {
 public:
  MatmulCase(const MatmulProblem& problem, const Device& device);

  const Tensor& a() const { return a_.inner; }
  const Tensor& b() const { return b_.inner; }
  const Tensor& bias() const { return bias_.inner; }

  void run() const override;

 private:
  void compare_each(const Compare& compare) const override;

  MatmulProblem problem_;

  Guarded a_;
  Guarded b_;
  Guarded bias_;
};

}  // namespace smalt::bench
