#pragma once

#include "bench/case.h"

namespace smalt::bench {

class RowCase;

enum class RowOperation : uint8_t { softmax, rms_norm, layer_norm };

struct RowProblem {
  using Case = RowCase;

  RowOperation operation = RowOperation::softmax;
  int64_t rows = 0;
  int64_t length = 0;
  Setup setup;

  std::string description() const;
  static double operations() { return 0; }
  double bytes() const { return 2.0 * static_cast<double>(rows * length) * byte_size(setup.dtype); }
};

/// The bound is 2^-19 of the result, and of any weight whose input loses its mean, for f32's sums and the
/// card's approximate functions.
class RowCase : public Case {
 public:
  RowCase(const RowProblem& problem, const Device& device);

  void run() const override;

 private:
  void compare_each(const Compare& compare) const override;

  RowProblem problem_;
  Guarded x_;
  Guarded weight_;
};

}  // namespace smalt::bench
