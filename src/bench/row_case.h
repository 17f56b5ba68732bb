#pragma once

#include "bench/case.h"

namespace smalt::bench {

class RowCase;

/// Of softmax or RMSNorm.
struct RowProblem {
  using Case = RowCase;

  bool is_softmax = true;
  int64_t rows = 0;
  int64_t length = 0;
  Setup setup;

  std::string description() const;
  static double operations() { return 0; }
  double bytes() const { return 2.0 * static_cast<double>(rows * length) * byte_size(setup.dtype); }
  /// For aligned tensors.
  CompiledKernel compile(Target target) const;
};

/// The bound is 2^-19 of the result, for f32's sums and the card's approximate functions.
class RowCase : public Case {
 public:
  RowCase(const RowProblem& problem, const Device& device);

  void run() const override;
  CompiledKernel compile() const override;
  std::string tiles() const override;

 private:
  void compare_each(const Compare& compare) const override;

  RowProblem problem_;
  Guarded x_;
  Guarded weight_;
};

}  // namespace smalt::bench
