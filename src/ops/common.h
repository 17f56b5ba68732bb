#pragma once

// What the library's operations share on the host.

#include <fmt/ranges.h>
#include <smalt/smalt.h>

#include <bit>
#include <map>
#include <mutex>
#include <tuple>

namespace smalt::ops {

template <typename Key>
class KernelCache {
 public:
  template <typename Make>
  const Kernel& get(const Key& key, Make make) {
    const std::lock_guard lock(mutex_);
    const auto found = kernels_.find(key);
    return found != kernels_.end() ? found->second : kernels_.emplace(key, make()).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<Key, Kernel> kernels_;
};

/// `Make(choices...)`, made once for each set of choices.
template <auto Make, typename... Choices>
const Kernel& cached(const Choices&... choices) {
  static KernelCache<std::tuple<Choices...>> kernels;
  return kernels.get({choices...}, [&] { return Make(choices...); });
}

/// A kernel whose count of arguments varies. `function` gets its tensors and its numbers, each in their
/// order.
Kernel kernel_of_lists(std::function<void(std::span<const Ref>, std::span<const Value>)> function,
                       KernelOptions options, SourceLocation where = SourceLocation::current());

/// From code of the author's that the library has called, and so already at the right line.
struct AuthorsError : Error {
  explicit AuthorsError(const Error& error) : Error(error) {}
};

/// Gives an error from `run` the caller's line, not the library's.
template <typename Run>
auto at_callers_line(SourceLocation where, Run run) {
  try {
    return run();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kernel_fault || dynamic_cast<const AuthorsError*>(&error) != nullptr)
      throw;
    throw Error(error.code(), to_string(where), error.message(), error.fix());
  }
}

struct Named {
  std::string_view name;
  const Tensor& tensor;
};

/// Throws "`operation` takes `rule`, but a is 4 x 8 f16 and b is ...".
[[noreturn]] void reject(ErrorCode code, std::string_view operation, std::string_view rule,
                         std::initializer_list<Named> given, std::string fix);

/// For choosing tiles. The launch reports a device that Smalt does not compile for.
inline Target target_of(const Tensor& tensor) { return tensor.device().target().value_or(Target::sm_90a); }
/// The others have fewer registers for each thread, and most less shared memory.
inline bool is_large_card(Target target) { return target == Target::sm_90a || target == Target::sm_100a; }
inline bool has_clusters(Target target) { return is_large_card(target) || target == Target::sm_120a; }

inline int64_t parts(int64_t whole, int64_t part) { return (whole + part - 1) / part; }
inline Value parts(const Value& whole, const Value& part) { return (whole + (part - 1)) / part; }

inline int64_t round_up(int64_t count, int64_t multiple) { return parts(count, multiple) * multiple; }
inline int64_t power_of_two_from(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

/// m x n of the last two axes, and 1 of any others.
Shape matrix_tile(const Ref& tensor, int64_t m, int64_t n);
/// Of a product with nothing after it.
DType product_dtype(DType factor);

inline constexpr ReduceOptions kKeepDims{.keep_dims = true};

/// In the first and the second kernel of a pair, these hide the second's launch where the target can.
void let_next_kernel_start();
void await_prior_kernel();

/// Whether the two have the same elements at each position.
bool is_same_view(const Tensor& first, const Tensor& second);
/// The same memory under another shape.
Tensor restrided(const Tensor& tensor, const Shape& shape, const Shape& strides);

/// `given` if it has this shape and any dtype that was `asked` for, or else a new tensor.
Tensor output_of(const Shape& shape, std::optional<DType> asked, DType by_default,
                 const std::optional<Tensor>& given, const Device& device);
/// `given` if it has the input's shape, or a new tensor like the input.
Tensor output_like(const Tensor& input, const std::optional<Tensor>& given);

}  // namespace smalt::ops
