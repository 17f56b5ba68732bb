#pragma once

// Turns a function of the C++ language into one that takes and returns Python's objects.

#include "python/bindings.h"

namespace smalt::python {

/// Python's `Value`. Objects share contents only while one stands for a variable that a loop carries.
struct PythonValue {
  explicit PythonValue(const Value& value) : contents(std::make_shared<Value>(value)) {}

  /// The contents, as an operand. The package gets to see which of its variables holds this object.
  const Value& use() const;

  std::shared_ptr<Value> contents;
};

bool is_number(PyObject* object);
inline bool is_operand(PyObject* object) { return nb::isinstance<PythonValue>(object) || is_number(object); }
inline bool is_factor(PyObject* object) {
  return nb::isinstance<PythonValue>(object) || nb::isinstance<Ref>(object);
}

class OperandLike : public nb::object {
  NB_OBJECT(OperandLike, object, "smalt._native.Value | float", is_operand)
};
class FactorLike : public nb::object {
  NB_OBJECT(FactorLike, object, "smalt._native.Value | smalt._native.Ref", is_factor)
};
using ShapeLike = nb::typed<nb::sequence, int>;
using ShapeTuple = nb::typed<nb::tuple, int, nb::ellipsis>;
using Body = nb::typed<nb::callable, nb::object()>;

int64_t integer_of(nb::handle number);
Shape shape_of(nb::handle sequence);
ShapeTuple tuple_of(const Shape& shape);
/// It refers to `object`, which must outlive it.
Operand operand_of(nb::handle object);

/// What Python passes for a parameter, and how that becomes the parameter.
template <typename T>
struct Passed {
  using Type = std::conditional_t<std::is_class_v<T>, const T&, T>;
  static Type get(Type given) { return given; }
};

#define SMALT_PASSED(Parameter, Given, conversion)               \
  template <>                                                    \
  struct Passed<Parameter> {                                     \
    using Type = Given;                                          \
    static decltype(auto) get(Type given) { return conversion; } \
  }
SMALT_PASSED(int64_t, nb::int_, integer_of(given));
SMALT_PASSED(Shape, ShapeLike, shape_of(given));
SMALT_PASSED(Operand, OperandLike, operand_of(given));
SMALT_PASSED(Value, const PythonValue&, *given.contents);
SMALT_PASSED(Accumulator, Accumulator&, (given));
SMALT_PASSED(ReducedAxis, std::optional<int>, given ? ReducedAxis(*given) : ReducedAxis());
SMALT_PASSED(ReduceOptions, bool, ReduceOptions{given});
SMALT_PASSED(std::function<void()>, Body, std::function<void()>([given] { given(); }));
SMALT_PASSED(Factor, FactorLike,
             nb::isinstance<Ref>(given) ? Factor(nb::cast<const Ref&>(given))
                                        : Factor(*nb::cast<const PythonValue&>(given).contents));
#undef SMALT_PASSED

template <>
struct Passed<Operands> {
  using Type = const std::vector<OperandLike>&;
  static Operands get(Type given) {
    Operands operands;
    for (const OperandLike& each : given) operands.push_back(operand_of(each));
    return operands;
  }
};

template <typename Call>
auto result_of(Call call) {
  if constexpr (std::same_as<std::remove_cvref_t<decltype(call())>, Value>) {
    return PythonValue(call());
  } else if constexpr (std::same_as<std::remove_cvref_t<decltype(call())>, Shape>) {
    return tuple_of(call());
  } else {
    return call();
  }
}

template <typename... Parameters, typename Function>
auto exposed_with(Function function) {
  using All = std::tuple<Passed<std::remove_cvref_t<Parameters>>...>;
  constexpr size_t kLocations = (std::same_as<Parameters, SourceLocation> + ... + 0);
  return [function]<size_t... I>(std::index_sequence<I...>) {
    return [function](typename std::tuple_element_t<I, All>::Type... given) {
      return result_of([&] {
        if constexpr (kLocations == 0) {
          return std::invoke(function, std::tuple_element_t<I, All>::get(given)...);
        } else {
          return std::invoke(function, std::tuple_element_t<I, All>::get(given)..., here());
        }
      });
    };
  }(std::make_index_sequence<sizeof...(Parameters) - kLocations>());
}

/// A last parameter of type `SourceLocation` gets the author's Python line.
template <typename Result, typename... Parameters>
auto exposed(Result (*function)(Parameters...)) {
  return exposed_with<Parameters...>(function);
}

template <typename Result, typename Class, typename... Parameters>
auto exposed(Result (Class::*method)(Parameters...) const) {
  return exposed_with<Class, Parameters...>(method);
}

}  // namespace smalt::python
