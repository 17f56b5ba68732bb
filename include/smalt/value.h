#pragma once

// Scalars and tiles in registers, and the operations on them. docs/language.md is the reference.

#include <smalt/dtype.h>
#include <smalt/error.h>
#include <smalt/layout.h>
#include <smalt/options.h>
#include <smalt/shape.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace smalt {

namespace lang {
class Trace;
}

class Operand;

template <typename T>
concept Number = std::is_arithmetic_v<T>;

/// A scalar or a tile that the kernel computes. It behaves as a variable: assigning to it inside a traced
/// loop carries the new value to the next iteration and out of the loop.
class Value {
 public:
  Value();
  /// A scalar `boolean`, `i32`, `i64` or `f32`.
  template <Number N>
  Value(N number, SourceLocation where = SourceLocation::current());
  Value(const Value& other);
  Value& operator=(const Value& other);
  ~Value() {
    if (cell_ >= 0) retire();
  }

  DType dtype() const;
  /// Empty for a scalar.
  Shape shape() const;

  Value operator!() const;
  /// Always an error: the value is not known until the kernel runs.
  explicit operator bool() const;

 private:
  friend class lang::Trace;

  void retire() const;

  uint64_t trace_ = 0;
  int32_t id_ = -1;
  int32_t scope_ = 0;          // Where this object was declared.
  mutable int32_t cell_ = -1;  // Holds the value once an inner scope has used this object.
};

/// What every operation takes: a `Value` or a number, and the line on which it was passed. A number takes
/// the dtype of the value that it meets.
class Operand {
 public:
  /// `uint64_t` holds only what `int64_t` cannot.
  using Content = std::variant<const Value*, bool, int64_t, uint64_t, double>;

  Operand(const Value& value, SourceLocation where = SourceLocation::current())
      : content_(&value), where_(where) {}

  template <Number N>
  Operand(N number, SourceLocation where = SourceLocation::current()) : where_(where) {
    content_ = static_cast<std::conditional_t<std::same_as<N, bool>, bool,
                                              std::conditional_t<std::integral<N>, int64_t, double>>>(number);
    if constexpr (std::unsigned_integral<N> && sizeof(N) == 8) {
      if (number > INT64_MAX) content_ = uint64_t{number};
    }
  }

  const Content& content() const { return content_; }
  SourceLocation where() const { return where_; }

 private:
  Content content_;
  SourceLocation where_;
};

/// Several operands: a braced list, or a container of values.
class Operands : public std::vector<Operand> {
 public:
  Operands() = default;
  Operands(std::initializer_list<Operand> operands) : vector(operands) {}

  template <typename Values>
    requires std::same_as<typename Values::value_type, Value>
  Operands(const Values& values, SourceLocation where = SourceLocation::current()) {
    for (const Value& value : values) emplace_back(value, where);
  }
};

Value operator+(Operand left, Operand right);
Value operator-(Operand left, Operand right);
Value operator*(Operand left, Operand right);
/// Integers truncate toward zero, as in C++.
Value operator/(Operand left, Operand right);
Value operator%(Operand left, Operand right);
Value operator-(Operand x);

Value operator&(Operand left, Operand right);
Value operator|(Operand left, Operand right);
Value operator^(Operand left, Operand right);
Value operator<<(Operand left, Operand right);
Value operator>>(Operand left, Operand right);

Value operator==(Operand left, Operand right);
Value operator!=(Operand left, Operand right);
Value operator<(Operand left, Operand right);
Value operator<=(Operand left, Operand right);
Value operator>(Operand left, Operand right);
Value operator>=(Operand left, Operand right);

Value& operator+=(Value& left, Operand right);
Value& operator-=(Value& left, Operand right);
Value& operator*=(Value& left, Operand right);
Value& operator/=(Value& left, Operand right);

/// Both give NaN if either operand is NaN.
Value minimum(Operand left, Operand right);
Value maximum(Operand left, Operand right);
/// a * b + c with one rounding.
Value fma(Operand a, Operand b, Operand c);
Value abs(Operand x);
Value select(Operand condition, Operand if_true, Operand if_false);
Value clamp(Operand x, Operand lowest, Operand highest);
/// -1, 0 or 1.
Value sign(Operand x);
/// The magnitude of one with the sign of the other.
Value copysign(Operand magnitude, Operand sign);
/// Division that rounds down, and its remainder, which has the divisor's sign: Python's // and %.
Value floor_divide(Operand left, Operand right);
Value modulo(Operand left, Operand right);
/// A C++ integer as the exponent multiplies, in any dtype. Other powers of floats are computed in `f32`.
Value power(Operand x, Operand exponent);
/// Of the bits of an integer's own width.
Value leading_zeros(Operand x);
Value count_ones(Operand x);

/// Unless asked otherwise, a float becomes another by rounding to nearest even, and an integer by truncation.
/// That saturates, as do the 8-bit floats. Integers wrap around.
Value cast(Operand x, DType dtype, std::optional<Rounding> rounding = {});
/// The same bits as another dtype. If the widths differ, elements are cut or joined along `axis`, low bits
/// first.
Value bitcast(Operand x, DType dtype, int axis = -1);

// Axes may be negative, to count from the last.

Value full(const Shape& shape, Operand value, DType dtype);
/// An `i32` tile whose elements are their own positions along `axis`.
Value iota(const Shape& shape, int axis, SourceLocation where = SourceLocation::current());
/// Repeats `x` by NumPy's rules.
Value broadcast(Operand x, const Shape& shape);
/// Inserts an axis of extent 1, so that a vector can broadcast along rows.
Value expand_dims(Operand x, int axis);
/// Axis i of the result is axis `order[i]`. With no order, the last two are swapped.
Value transpose(Operand x, std::vector<int> order = {});
/// In row-major order. One extent may be -1, and no extents at all make a scalar.
Value reshape(Operand x, Shape shape);
/// Every `step`th element from `start`, which may be a run-time value, for `length` elements. A
/// negative step runs backward.
Value slice(Operand x, int axis, Operand start, int64_t length, int64_t step = 1);
/// `x` with `part` in place of its elements from `start` on.
Value update_slice(Operand x, int axis, int64_t start, Operand part);
Value concatenate(const std::vector<Value>& parts, int axis,
                  SourceLocation where = SourceLocation::current());

// Reductions and scans skip padding: the positions of a tile that lay outside its tensor. Narrow types are
// summed and multiplied as f32 or i32. With no axis, a reduction takes all of them, in row-major order.

/// One axis, or with `{}` all of them.
struct ReducedAxis : std::optional<int> {
  using optional::optional;
  /// For the larger or smaller of two, use `maximum` or `minimum`.
  ReducedAxis(std::floating_point auto) = delete;
};

struct ReduceOptions {
  bool keep_dims = false;  ///< Keeps the axis, with extent 1, so that the result broadcasts against `x`.
};

Value sum(Operand x, ReducedAxis axis = {}, ReduceOptions options = {});
Value product(Operand x, ReducedAxis axis = {}, ReduceOptions options = {});
Value max(Operand x, ReducedAxis axis = {}, ReduceOptions options = {});
Value min(Operand x, ReducedAxis axis = {}, ReduceOptions options = {});
/// The first position of the extreme element, or of NaN.
Value argmax(Operand x, ReducedAxis axis = {}, ReduceOptions options = {});
Value argmin(Operand x, ReducedAxis axis = {}, ReduceOptions options = {});
/// Inclusive scans.
Value cumulative_sum(Operand x, int axis);
Value cumulative_product(Operand x, int axis);
Value cumulative_max(Operand x, int axis);
Value cumulative_min(Operand x, int axis);

/// Puts the scalar `value` in the padding, which then counts as data.
Value fill_padding(Operand x, Operand value);
/// Makes the padding count as data, whatever it holds.
Value keep_padding(Operand x);

enum class Conversion : uint8_t { allowed, forbidden };

/// Pins the layout of `x`. With `Conversion::forbidden`, it is an error if that moves data between threads.
Value with_layout(Operand x, const Layout& layout, Conversion conversion = Conversion::allowed);

/// Prints a line from the device, with each "{}" replaced by a value. Tiles print a line for each element.
void print(std::string_view format, const Operands& values = {},
           SourceLocation where = SourceLocation::current());

/// Applies PTX to each element. In `text`, $0 is the result and $1, $2, ... are the operands, all booleans or
/// of 32 or 64 bits. It must have no other effect.
Value inline_ptx(std::string_view text, DType result, const Operands& operands,
                 SourceLocation where = SourceLocation::current());
/// Runs PTX for its effect, in each thread. $0, $1, ... are the scalar operands.
void volatile_ptx(std::string_view text, const Operands& operands = {},
                  SourceLocation where = SourceLocation::current());

namespace detail {
/// The operand as a value of its own dtype.
Value value_of(Operand x);
}  // namespace detail

template <Number N>
Value::Value(N number, SourceLocation where) : Value(detail::value_of(Operand(number, where))) {}

}  // namespace smalt
