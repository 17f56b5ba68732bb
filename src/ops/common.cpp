#include "ops/common.h"

#include <fmt/ranges.h>

namespace smalt::ops {

Kernel kernel_of_lists(std::function<void(std::span<const Ref>, std::span<const Value>)> function,
                       KernelOptions options, SourceLocation where) {
  return Kernel::of_any_arguments(
      [function = std::move(function)](std::span<const Kernel::Traced> arguments) {
        std::vector<Ref> tensors;
        std::vector<Value> numbers;
        for (const Kernel::Traced& each : arguments) {
          const Ref* tensor = std::get_if<Ref>(&each);
          tensor != nullptr ? tensors.push_back(*tensor) : numbers.push_back(std::get<Value>(each));
        }
        function(tensors, numbers);
      },
      std::move(options), where);
}

void reject(ErrorCode code, std::string_view operation, std::string_view rule,
            std::initializer_list<Named> given, std::string fix) {
  std::string message = fmt::format("{} takes {}, but", operation, rule);
  for (const Named& each : given) {
    const char* joint = &each == given.begin() ? "" : &each + 1 == given.end() ? " and" : ",";
    message += fmt::format("{} {} is {}", joint, each.name, to_string(each.tensor));
  }
  throw Error(code, {}, std::move(message), std::move(fix));
}

Shape matrix_tile(const Ref& tensor, int64_t m, int64_t n) {
  Shape tile(tensor.rank() - 2, 1);
  tile.insert(tile.end(), {m, n});
  return tile;
}

DType product_dtype(DType factor) {
  return !is_float(factor) ? i32 : byte_size(factor) == 1 ? bf16 : factor == tf32 ? f32 : factor;
}

void let_next_kernel_start() {
  if (has_clusters(current_target())) launch_next_kernel();
}

void await_prior_kernel() {
  if (has_clusters(current_target())) wait_for_prior_kernel();
}

bool is_same_view(const Tensor& first, const Tensor& second) {
  if (first.data() != second.data() || first.dtype() != second.dtype() || first.shape() != second.shape())
    return false;
  for (int axis = 0; axis < first.rank(); ++axis) {
    if (first.shape()[axis] > 1 && first.strides()[axis] != second.strides()[axis]) return false;
  }
  return true;
}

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
