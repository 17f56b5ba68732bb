#include "ops/common.h"

#include <fmt/ranges.h>

namespace smalt::ops {

Tensor restrided(const Tensor& tensor, const Shape& shape, const Shape& strides) {
  const Tensor view = Tensor::view(tensor.data(), shape, tensor.dtype(), tensor.device(), strides);
  return tensor.is_read_only() ? view.read_only() : view;
}

Tensor output_of(const Shape& shape, std::optional<DType> asked, DType by_default,
                 const std::optional<Tensor>& given, const Device& device) {
  if (!given) return Tensor::empty(shape, asked.value_or(by_default), device);
  if (given->shape() != shape) {
    throw Error(ErrorCode::shape_mismatch, {},
                fmt::format("out is {}, but must be {}", to_string(*given), fmt::join(shape, " x ")),
                "pass such a tensor, or none");
  }
  if (asked && asked != given->dtype()) {
    throw Error(ErrorCode::dtype_mismatch, {},
                fmt::format("out is {}, but out_dtype is {}", to_string(*given), name_of(*asked)),
                "leave out_dtype unset");
  }
  return *given;
}

Tensor output_like(const Tensor& input, const std::optional<Tensor>& given) {
  return output_of(input.shape(), std::nullopt, input.dtype(), given, input.device());
}

}  // namespace smalt::ops
