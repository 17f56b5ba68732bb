#include "python/indexing.h"

namespace smalt::python {
namespace {

using Unary = Value (*)(Operand);
using Binary = Value (*)(Operand, Operand);

/// Python's / gives a float even of two integers.
Value true_divide(Operand left, Operand right) {
  if (is_float(detail::value_of(left).dtype()) || is_float(detail::value_of(right).dtype()))
    return left / right;
  return Operand(cast(left, f32), left.where()) / right;
}

Value invert(Operand x) {
  const Value value = detail::value_of(x);
  return x ^ cast({Value(-1, x.where()), x.where()}, value.dtype());
}

[[noreturn]] void refuse_on_host(const PythonValue& /*value*/, std::string_view use, std::string fix) {
  refuse(
      ErrorCode::host_control_flow,
      "a traced value was used as a Python " + std::string(use) + ", but is not known until the kernel runs",
      std::move(fix));
}

void bind_operators(nb::class_<PythonValue>& value) {
  const std::pair<const char*, Binary> arithmetic[] = {
      {"add", operator+ },
       {"sub", operator- },
        {"mul", operator* }, {"truediv", true_divide}, {"floordiv", floor_divide}, {"mod", modulo},
         {"pow", power},
         {"and", operator& },
          {"or", operator| }, {"xor", operator^ }, {"lshift", operator<< }, {"rshift", operator>> } };
  const std::pair<const char*, Binary> comparisons[] = {
      {"eq", operator== },
       {"ne", operator!= }, {"lt", operator<}, {"le", operator<= }, {"gt", operator> }, {"ge", operator>= } };
  const auto define = [&](const std::string& name, Binary function, bool is_reflected) {
    value.def(("__" + name + "__").c_str(),
              [=](const PythonValue& self, OperandLike other) {
                const Operand mine(self.use(), here());
                return PythonValue(is_reflected ? function(operand_of(other), mine)
                                                : function(mine, operand_of(other)));
              },
              nb::is_operator());
  };
  for (const auto& [name, function] : arithmetic) {
    define(name, function, false);
    define(std::string("r") + name, function, true);
  }
  for (const auto& [name, function] : comparisons) define(name, function, false);

  const std::pair<const char*, Unary> unary[] = {
      {"__neg__", operator- }, {"__pos__", detail::value_of}, {"__abs__", abs}, {"__invert__", invert}};
  for (const auto& [name, function] : unary)
    value.def(name,
              [function](const PythonValue& self) { return PythonValue(function({self.use(), here()})); });
  value.attr("__array_ufunc__") = nb::none();  // NumPy's scalars then leave their operators to ours.
}

void bind_class(nb::module_& module) {
  nb::class_<PythonValue> value(module, "Value", "A scalar or a tile that a kernel computes.");
  value
      .def(
          "__init__",
          [](PythonValue* self, OperandLike x) { new (self) PythonValue(detail::value_of(operand_of(x))); },
          "x"_a, "A number as a scalar boolean, i32, i64 or f32.")
      .def_prop_ro("dtype", exposed(&Value::dtype))
      .def_prop_ro("shape", exposed(&Value::shape), "Empty for a scalar.")
      .def_prop_ro(
          "T", [](const PythonValue& self) { return PythonValue(transpose({self.use(), here()})); },
          "With the last two axes swapped.")
      .def(
          "astype",
          [](const PythonValue& self, DType dtype) { return PythonValue(cast({self.use(), here()}, dtype)); },
          "dtype"_a, "The same as `cast`.")
      .def(
          "__getitem__",
          [](const PythonValue& self, nb::handle key) { return PythonValue(subscript(self.use(), key)); },
          "key"_a.none())
      .def("__hash__", [](const PythonValue& self) { return reinterpret_cast<intptr_t>(&self); })
      .def("__bool__",
           [](const PythonValue& self) -> bool {
             refuse_on_host(
                 self, "bool",
                 "use smalt.when, smalt.while_loop or smalt.select; &, | and ~ for and, or and not; "
                 "smalt.minimum and smalt.maximum for min and max");
           })
      .def("__index__",
           [](const PythonValue& self) -> int {
             refuse_on_host(self, "int",
                            "loop with smalt.range, and take compile-time numbers as keyword arguments");
           })
      .def("__float__",
           [](const PythonValue& self) -> float {
             refuse_on_host(self, "float", "use Smalt's functions, such as smalt.sqrt, and smalt.cast");
           })
      .def("__iter__",
           [](const PythonValue& self) {
             refuse_on_host(self, "sequence", "index it, or use smalt.sum and its like");
           })
      .def("__repr__", [](const PythonValue& self) {
        return nb::str("Value({}, {!r})").format(tuple_of(self.contents->shape()), self.contents->dtype());
      });
  bind_operators(value);
}

void bind_elementwise(nb::module_& module) {
  const std::tuple<const char*, Unary, const char*> unary[] = {
      {"abs", abs, "The magnitude."},
      {"sign", sign, "-1, 0 or 1."},
      {"leading_zeros", leading_zeros, "Of the bits of an integer's own width."},
      {"count_ones", count_ones, "Of the bits of an integer's own width."},
      {"exp", exp, "e to the power of x."},
      {"exp2", exp2, "2 to the power of x."},
      {"log", log, "The natural logarithm."},
      {"log2", log2, "The logarithm to base 2."},
      {"sqrt", sqrt, "The square root."},
      {"rsqrt", rsqrt, "1 / sqrt(x)."},
      {"sin", sin, "Of radians."},
      {"cos", cos, "Of radians."},
      {"tanh", tanh, "The hyperbolic tangent."},
      {"erf", erf, "The error function."},
      {"round", round, "To the nearest integer, halves to even."},
      {"floor", floor, "To the integer below."},
      {"ceil", ceil, "To the integer above."},
      {"relu", relu, "maximum(x, 0)."},
      {"sigmoid", sigmoid, "1 / (1 + exp(-x))."},
      {"silu", silu, "x times sigmoid(x)."},
      {"gelu", gelu, "x times the normal distribution function at x."},
      {"keep_padding", keep_padding, "Makes the padding count as data, whatever it holds."}};
  for (const auto& [name, function, text] : unary) module.def(name, exposed(function), "x"_a, text);

  const std::tuple<const char*, Binary, const char*> binary[] = {
      {"minimum", minimum, "NaN if either is."},
      {"maximum", maximum, "NaN if either is."},
      {"copysign", copysign, "The magnitude of x with the sign of y."},
      {"divide", operator/, "C++'s division: integers truncate, which is cheaper than //."},
      {"remainder", operator%, "What `divide` leaves."},
      {"floor_divide", floor_divide, "The same as x // y."},
      {"modulo", modulo, "The same as x % y."},
      {"atan2", atan2, "The angle whose tangent is x / y."},
      {"fill_padding", fill_padding, "Puts the scalar y in the padding of x, which then counts as data."}};
  for (const auto& [name, function, text] : binary) module.def(name, exposed(function), "x"_a, "y"_a, text);

  module.def("fma", exposed(&smalt::fma), "a"_a, "b"_a, "c"_a, "a * b + c with one rounding.")
      .def("select", exposed(&smalt::select), "condition"_a, "if_true"_a, "if_false"_a,
           "Chooses element by element.")
      .def("clamp", exposed(&clamp), "x"_a, "lowest"_a, "highest"_a, "Limits x to a range.")
      .def("power", exposed(&power), "x"_a, "exponent"_a, "The same as x ** exponent.")
      .def("cast", exposed(&cast), "x"_a, "dtype"_a, "rounding"_a = nb::none(),
           "By default a float becomes an integer by truncation. It saturates.")
      .def("bitcast", exposed(&bitcast), "x"_a, "dtype"_a, "axis"_a = -1,
           "The same bits. If the widths differ, elements are cut or joined along `axis`.");
}

void bind_shaping(nb::module_& module) {
  module.def("full", exposed(&full), "shape"_a, "value"_a, "dtype"_a, "A tile of one value.")
      .def("iota", exposed(&iota), "shape"_a, "axis"_a, "An i32 tile of its own positions along `axis`.")
      .def("broadcast", exposed(&broadcast), "x"_a, "shape"_a, "Repeats x by NumPy's rules.")
      .def("expand_dims", exposed(&expand_dims), "x"_a, "axis"_a, "Inserts an axis of extent 1.")
      .def("transpose", exposed(&transpose), "x"_a, "order"_a = nb::tuple(),
           "By default swaps the last two axes.")
      .def("reshape", exposed(&reshape), "x"_a, "shape"_a, "In row-major order. One extent may be -1.")
      .def("slice", exposed(&slice), "x"_a, "axis"_a, "start"_a, "length"_a, "step"_a = 1,
           "`start` may be a run-time value.")
      .def("update_slice", exposed(&update_slice), "x"_a, "axis"_a, "start"_a, "part"_a,
           "x with `part` in place of its elements from `start` on.")
      .def(
          "concatenate",
          [](const std::vector<PythonValue>& parts, int axis) {
            std::vector<Value> values;
            for (const PythonValue& part : parts) values.push_back(*part.contents);
            return PythonValue(concatenate(values, axis, here()));
          },
          "parts"_a, "axis"_a, "Joins tiles along an axis.")
      .def("with_layout", exposed(&with_layout), "x"_a, "layout"_a, "conversion"_a = Conversion::allowed,
           "Pins the layout of x.");

  const std::pair<const char*, decltype(&sum)> reductions[] = {
      {"sum", sum}, {"product", product}, {"max", max}, {"min", min}, {"argmax", argmax}, {"argmin", argmin}};
  for (const auto& [name, function] : reductions)
    module.def(name, exposed(function), "x"_a, "axis"_a = nb::none(), "keep_dims"_a = false,
               "A reduction, by default of all axes. It skips padding.");
  const std::pair<const char*, decltype(&cumulative_sum)> scans[] = {
      {"cumulative_sum", cumulative_sum},
      {"cumulative_product", cumulative_product},
      {"cumulative_max", cumulative_max},
      {"cumulative_min", cumulative_min}};
  for (const auto& [name, function] : scans)
    module.def(name, exposed(function), "x"_a, "axis"_a, "An inclusive scan, which skips padding.");
}

}  // namespace

void bind_values(nb::module_& module) {
  bind_class(module);
  bind_elementwise(module);
  bind_shaping(module);
  module
      .def("print", exposed(&print), "format"_a, "values"_a = nb::tuple(),
           "Prints a line from the device, with each {} replaced by a value.")
      .def("inline_ptx", exposed(&inline_ptx), "text"_a, "result"_a, "operands"_a,
           "Applies PTX to each element: $0 is the result, and $1, $2, ... are the operands.")
      .def("volatile_ptx", exposed(&volatile_ptx), "text"_a, "operands"_a = nb::tuple(),
           "Runs PTX for its effect, in each thread.");
}

}  // namespace smalt::python
