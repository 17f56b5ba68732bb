#pragma once

// What the checked cases of all operations share.

#include <smalt/ops.h>

#include <string>
#include <vector>

namespace smalt::bench {

struct Verdict {
  /// The largest error as a fraction of its bound, which each operation's case states. NaN counts as
  /// infinity.
  double worst = 0;
  int64_t damaged_guards = 0;

  bool passes() const { return worst <= 1 && damaged_guards == 0; }
};

/// What every problem has besides its sizes.
struct Setup {
  DType dtype = bf16;
  uint64_t seed = 1;
  /// Guard elements before and after each row, beside the guard rows that are always there. With 0, rows are
  /// packed.
  int margin = 8;
};

/// A tensor within a larger one: random normal inputs within NaN, or an output of NaN within sentinels.
struct Guarded {
  /// `stream` tells the inputs of one problem apart.
  static Guarded input(const Shape& shape, const Setup& setup, uint64_t stream, const Device& device);
  static Guarded output(const Shape& shape, const Setup& setup, const Device& device);

  Guarded transposed() const { return {whole, inner.transposed()}; }

  Tensor whole;
  Tensor inner;
};

double unit_roundoff(DType dtype);

/// One call of an operation of the library, and its float64 reference.
class Case {
 public:
  explicit Case(Guarded out) : out_(std::move(out)) {}
  virtual ~Case() = default;

  const Tensor& out() const { return out_.inner; }
  virtual void run() const = 0;
  /// Runs it, and returns the kernels that it launched.
  std::vector<CompiledKernel> kernels() const {
    return kernels_launched_by([this] { run(); });
  }

  /// Compares with the reference: every element, or for a large problem a sample. With `other`, compares with
  /// that output instead, to twice the bound.
  Verdict verify(const Case* other = nullptr) const;

 protected:
  /// Takes an element's place in row-major order, its exact value, and the bound on its error.
  using Compare = std::function<void(int64_t index, double wanted, double bound)>;
  /// The multiply-adds above which the reference covers only a sample.
  static constexpr double kMostExactWork = 0x1p30;

  virtual void compare_each(const Compare& compare) const = 0;

 private:
  Guarded out_;
};

}  // namespace smalt::bench
