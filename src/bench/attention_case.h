#pragma once

#include <optional>

#include "bench/case.h"

namespace smalt::bench {

class AttentionCase;

struct AttentionProblem {
  using Case = AttentionCase;

  int64_t batch = 1;
  int64_t heads = 1;
  int64_t kv_heads = 1;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t head_size = 0;
  bool causal = false;
  std::optional<float> scale;
  Setup setup;

  std::string description() const;
  /// Causal attention counts as half.
  double operations() const {
    return (causal ? 2.0 : 4.0) * static_cast<double>(batch * heads * queries) *
           static_cast<double>(keys * head_size);
  }
  double bytes() const {
    return 2.0 * static_cast<double>(batch * head_size * (heads * queries + kv_heads * keys)) *
           byte_size(setup.dtype);
  }
};

/// The weights are rounded to the inputs' dtype before they multiply the values, so the bound is that
/// roundoff, and 2^-16 for f32's, times the weighted sum of the values' magnitudes.
class AttentionCase : public Case {
 public:
  AttentionCase(const AttentionProblem& problem, const Device& device);

  void run() const override;

 private:
  void compare_each(const Compare& compare) const override;

  AttentionProblem problem_;

  Guarded q_;
  Guarded k_;
  Guarded v_;
};

}  // namespace smalt::bench
