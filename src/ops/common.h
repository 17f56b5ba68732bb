#pragma once

// What the library's operations share on the host.

#include <smalt/ops.h>

#include <map>
#include <mutex>
#include <tuple>

namespace smalt::ops {

/// `Make(choices...)`, made once for each set of choices.
template <auto Make, typename... Choices>
const Kernel& cached(const Choices&... choices) {
  static std::mutex mutex;
  static std::map<std::tuple<Choices...>, Kernel> kernels;
  const std::lock_guard lock(mutex);
  const auto found = kernels.find({choices...});
  return found != kernels.end() ? found->second
                                : kernels.emplace(std::tuple(choices...), Make(choices...)).first->second;
}

/// Gives an error from `run` the caller's line, not the library's.
template <typename Run>
Tensor at_callers_line(SourceLocation where, Run run) {
  try {
    return run();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kernel_fault) throw;
    throw Error(error.code(), to_string(where), error.message(), error.fix());
  }
}

/// For choosing tiles. The launch reports a device that Smalt does not compile for.
inline Target target_of(const Tensor& tensor) { return tensor.device().target().value_or(Target::sm_90a); }

/// The same memory under another shape.
Tensor restrided(const Tensor& tensor, const Shape& shape, const Shape& strides);

/// `given` if it has this shape and any dtype that was `asked` for, or else a new tensor.
Tensor output_of(const Shape& shape, std::optional<DType> asked, DType by_default,
                 const std::optional<Tensor>& given, const Device& device);
/// `given` if it has the input's shape, or a new tensor like the input.
Tensor output_like(const Tensor& input, const std::optional<Tensor>& given);

}  // namespace smalt::ops
