#pragma once

// Operations along the last axis of floats, computed in `f32`.

#include <smalt/kernel.h>

#include <optional>

namespace smalt::ops {

struct OutputOptions {
  std::optional<Tensor> out;  ///< By default a new row-major tensor of the input's dtype.
  Stream stream = nullptr;
};

Tensor softmax(const Tensor& x, const OutputOptions& options = {},
               SourceLocation where = SourceLocation::current());
/// x / sqrt(mean(x^2) + eps) * weight.
Tensor rms_norm(const Tensor& x, const Tensor& weight, float eps = 1e-6F, const OutputOptions& options = {},
                SourceLocation where = SourceLocation::current());
/// (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias.
Tensor layer_norm(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = {},
                  float eps = 1e-5F, const OutputOptions& options = {},
                  SourceLocation where = SourceLocation::current());

/// The gradient of the input, from that of the result.
Tensor softmax_backward(const Tensor& gradient, const Tensor& result, const OutputOptions& options = {},
                        SourceLocation where = SourceLocation::current());

struct NormBackwardOptions {
  std::optional<Tensor> out;
  /// Each that is given is filled.
  std::optional<Tensor> weight_gradient;
  std::optional<Tensor> bias_gradient;
  Stream stream = nullptr;
};

/// The gradient of the matrix `x`, from that of the result.
Tensor rms_norm_backward(const Tensor& gradient, const Tensor& x, const Tensor& weight, float eps = 1e-6F,
                         const NormBackwardOptions& options = {},
                         SourceLocation where = SourceLocation::current());
Tensor layer_norm_backward(const Tensor& gradient, const Tensor& x, const Tensor& weight, float eps = 1e-5F,
                           const NormBackwardOptions& options = {},
                           SourceLocation where = SourceLocation::current());

}  // namespace smalt::ops
