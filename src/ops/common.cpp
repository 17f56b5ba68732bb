#include "ops/common.h"

namespace smalt::ops {

Tensor output_like(const Tensor& input, const std::optional<Tensor>& given) {
  if (!given) return Tensor::empty(input.shape(), input.dtype(), input.device());
  if (given->shape() == input.shape()) return *given;
  throw Error(ErrorCode::shape_mismatch, {},
              "out is " + to_string(*given) + ", but must have the shape of the input, " + to_string(input),
              "pass such a tensor, or none");
}

}  // namespace smalt::ops
