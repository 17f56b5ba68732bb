#pragma once

#include <smalt/signature.h>
#include <smalt/tensor.h>
#include <smalt/tile.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace smalt {

namespace runtime {
struct Specialization;
}

/// What a call passes: a tensor for each `Ref` parameter, a number for each `Value`. A floating-point number
/// arrives as `f32`; an integer as `i32` if its C++ type always fits, else as `i64`.
class Argument {
 public:
  using Content = std::variant<const Tensor*, int32_t, int64_t, float>;

  Argument(const Tensor& tensor) : content_(&tensor) {}

  template <Number N>
  Argument(N number) {
    constexpr bool kIsNarrow = sizeof(N) < 4 || (sizeof(N) == 4 && std::is_signed_v<N>);
    content_ = static_cast<
        std::conditional_t<std::floating_point<N>, float, std::conditional_t<kIsNarrow, int32_t, int64_t>>>(
        number);
  }

  const Content& content() const { return content_; }

 private:
  Content content_;
};

/// A kernel compiled for one signature and target.
class CompiledKernel {
 public:
  explicit CompiledKernel(std::shared_ptr<runtime::Specialization> compiled)
      : compiled_(std::move(compiled)) {}

  const std::string& name() const;
  Target target() const;
  const std::string& ptx() const;
  /// Whether it may change that argument.
  bool stores_to(int argument) const;
  /// The IR as it was traced.
  std::string traced_ir() const;
  /// The IR after the last pass, from which the PTX was emitted.
  std::string lowered_ir() const;
  /// A line for each change of layout that moves elements between threads.
  const std::vector<std::string>& conversions() const;
  /// What the driver's assembler reports when it loads the kernel on `device`; empty on the emulator.
  std::string jit_log(const Device& device) const;

 private:
  std::shared_ptr<runtime::Specialization> compiled_;
};

struct KernelOptions {
  /// What profilers show. It must be a C identifier.
  std::string name = "kernel";
  /// What messages call the arguments, in place of "argument 0" and so on.
  std::vector<std::string> argument_names;
  /// How many warps compute. With 0, the compiler chooses from the tiles. Roles say this themselves.
  int warps = 0;
  /// Blocks in a cluster, for a kernel that uses other blocks' memory or barriers itself.
  int cluster_blocks = 1;
  /// With `Conversion::forbidden`, it is an error if any tile must move between threads to change its layout.
  Conversion conversions = Conversion::allowed;
};

struct LaunchOptions {
  Stream stream = nullptr;
  /// For a kernel without a `tiles` loop: a multiple of its cluster. With 0, one cluster runs.
  int64_t blocks = 0;
};

/// A function of `Ref` and `Value` parameters, as a kernel. It is traced and compiled once for each signature
/// that it is called with. Copies share what has been compiled, and any thread may call one.
class Kernel {
 public:
  using Traced = std::variant<Ref, Value>;
  using AnyArguments = std::function<void(std::span<const Traced>)>;

  /// For a function that takes whatever it is called with, as those of other languages do.
  static Kernel of_any_arguments(AnyArguments function, KernelOptions options = {},
                                 SourceLocation where = SourceLocation::current()) {
    return {Definition{std::nullopt, std::move(function)}, std::move(options), where};
  }

  template <typename Function>
    requires requires(Function function) { std::function(function); }
  explicit Kernel(Function function, KernelOptions options = {},
                  SourceLocation where = SourceLocation::current())
      : Kernel(erase(std::function(std::move(function))), std::move(options), where) {}

  /// Runs on the device that holds the tensors, in its default stream. On a GPU this returns before the
  /// kernel ends.
  template <typename... Arguments>
  void operator()(const Arguments&... arguments) const {
    launch({Argument(arguments)...});
  }

  /// Returns the kernel that ran.
  CompiledKernel launch(const std::vector<Argument>& arguments, const LaunchOptions& options = {}) const;

  /// Compiles with no device or tensor at hand. `shapes`, one for each argument, are needed only for
  /// `fixed_extent`.
  CompiledKernel compile(const Signature& signature, Target target,
                         const std::vector<Shape>& shapes = {}) const;
  /// The kernel that a call with these arguments runs.
  CompiledKernel compile(const std::vector<Argument>& arguments) const;

 private:
  struct Definition {
    std::optional<std::vector<bool>> takes_tensor;
    AnyArguments call;
  };
  class State;

  template <typename... Parameters>
  static Definition erase(std::function<void(Parameters...)> function) {
    static_assert(
        ((std::same_as<std::remove_cvref_t<Parameters>, Ref> ||
          std::same_as<std::remove_cvref_t<Parameters>, Value>) &&
         ...),
        "a kernel's parameters are smalt::Ref and smalt::Value; capture compile-time values in a lambda");
    return {std::vector<bool>{std::same_as<std::remove_cvref_t<Parameters>, Ref>...},
            [function = std::move(function)](std::span<const Traced> traced) {
              [&]<size_t... I>(std::index_sequence<I...>) {
                function(std::get<std::remove_cvref_t<Parameters>>(traced[I])...);
              }(std::index_sequence_for<Parameters...>());
            }};
  }

  Kernel(Definition definition, KernelOptions options, SourceLocation where);

  std::shared_ptr<State> state_;
};

/// Calls `work`, and returns what this thread launched meanwhile, such as the kernels behind a call of the
/// library.
std::vector<CompiledKernel> kernels_launched_by(const std::function<void()>& work);

}  // namespace smalt
