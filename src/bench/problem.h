#pragma once

#include <algorithm>
#include <memory>
#include <variant>

#include "bench/attention_case.h"
#include "bench/matmul_case.h"
#include "bench/row_case.h"

namespace smalt::bench {

/// A call of any operation of the library.
class Problem {
 public:
  using Kind = std::variant<MatmulProblem, AttentionProblem, RowProblem>;

  Problem(const Kind& kind) : kind_(kind) {}

  const Kind& kind() const { return kind_; }
  Setup& setup() {
    return std::visit([](auto& each) -> Setup& { return each.setup; }, kind_);
  }
  std::string description() const {
    return std::visit([](const auto& each) { return each.description(); }, kind_);
  }
  /// Of the tensor cores; 0 for an operation that only moves memory.
  double operations() const {
    return std::visit([](const auto& each) { return each.operations(); }, kind_);
  }
  /// The least that must be read and written.
  double bytes() const {
    return std::visit([](const auto& each) { return each.bytes(); }, kind_);
  }
  /// The operation's own kernel, without any that repack its operands or add up its splits.
  CompiledKernel compile(Target target) const {
    const std::vector<CompiledKernel> kernels = make_case(Device::dry(target))->kernels();
    return *std::ranges::find_if(
        kernels, [&](const CompiledKernel& each) { return description().starts_with(each.name()); });
  }

  std::unique_ptr<Case> make_case(const Device& device) const {
    return std::visit(
        [&]<typename Each>(const Each& each) -> std::unique_ptr<Case> {
          return std::make_unique<typename Each::Case>(each, device);
        },
        kind_);
  }

 private:
  Kind kind_;
};

}  // namespace smalt::bench
