#pragma once

// Scalars and tiles in registers, and the operations on them. docs/language.md is the reference.

#include <smalt/dtype.h>
#include <smalt/error.h>
#include <smalt/shape.h>

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <variant>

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
  ~Value() = default;

  DType dtype() const;
  /// Empty for a scalar.
  Shape shape() const;

  Value operator!() const;
  /// Always an error: the value is not known until the kernel runs.
  explicit operator bool() const;

 private:
  friend class lang::Trace;

  uint64_t trace_ = 0;
  int32_t id_ = -1;
  int32_t scope_ = 0;          // Where this object was declared.
  mutable int32_t cell_ = -1;  // Holds the value once an inner scope has used this object.
};

/// What every operation takes: a `Value` or a number, and the line on which it was passed. A number takes
/// the dtype of the value that it meets.
class Operand {
 public:
  using Content = std::variant<const Value*, bool, int64_t, double>;

  Operand(const Value& value, SourceLocation where = SourceLocation::current())
      : content_(&value), where_(where) {}

  template <Number N>
  Operand(N number, SourceLocation where = SourceLocation::current()) : where_(where) {
    content_ = static_cast<std::conditional_t<std::same_as<N, bool>, bool,
                                              std::conditional_t<std::integral<N>, int64_t, double>>>(number);
  }

  const Content& content() const { return content_; }
  SourceLocation where() const { return where_; }

 private:
  Content content_;
  SourceLocation where_;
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
/// Rounds to nearest even; a float becomes an integer by truncation.
Value cast(Operand x, DType dtype);

Value full(const Shape& shape, Operand value, DType dtype);
/// An `i32` tile whose elements are their own positions along `axis`.
Value iota(const Shape& shape, int axis, SourceLocation where = SourceLocation::current());
/// Repeats `x` by NumPy's rules.
Value broadcast(Operand x, const Shape& shape);
/// Inserts an axis of extent 1, so that a vector can broadcast along rows.
Value expand_dims(Operand x, int axis);

namespace detail {
/// The operand as a value of its own dtype.
Value value_of(Operand x);
}  // namespace detail

template <Number N>
Value::Value(N number, SourceLocation where) : Value(detail::value_of(Operand(number, where))) {}

}  // namespace smalt
