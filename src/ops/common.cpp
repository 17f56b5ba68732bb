#include "ops/common.h"

namespace smalt::ops {

Tensor restrided(const Tensor& tensor, const Shape& shape, const Shape& strides) {
  const Tensor view = Tensor::view(tensor.data(), shape, tensor.dtype(), tensor.device(), strides);
  return tensor.is_read_only() ? view.read_only() : view;
}

Tensor output_like(const Tensor& input, const std::optional<Tensor>& given) {
  if (!given) return Tensor::empty(input.shape(), input.dtype(), input.device());
  if (given->shape() == input.shape()) return *given;
  throw Error(ErrorCode::shape_mismatch, {},
              "out is " + to_string(*given) + ", but must have the shape of the input, " + to_string(input),
              "pass such a tensor, or none");
}

}  // namespace smalt::ops
