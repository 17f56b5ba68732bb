// The module itself, locations, errors, numbers and shapes.

#include <Python.h>
#include <frameobject.h>

#include <unordered_map>

#include "python/exposed.h"

namespace smalt::python {
namespace {

nb::handle use_watcher;  // A function of the package, which sees each Value that becomes an operand.

struct SourceFile {
  std::string name;
  bool is_smalts = false;
};

const SourceFile& source_file(nb::handle name) {
  static auto& known = *new std::unordered_map<std::string, SourceFile>;  // Outlives every kernel.
  const nb::object bytes = nb::steal(PyUnicode_EncodeFSDefault(name.ptr()));
  if (!bytes) nb::raise_python_error();
  const std::string text = PyBytes_AsString(bytes.ptr());
  if (const auto found = known.find(text); found != known.end()) return found->second;
  const nb::object folder = nb::module_::import_("smalt").attr("__path__")[0] + nb::str("/");
  return known[text] = {text, nb::cast<bool>(name.attr("startswith")(folder))};
}

nb::object text_of(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.begin(), std::ssize(text), "replace"));
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const auto* fault = dynamic_cast<const Fault*>(&error);
    const nb::object type = nb::module_::import_("smalt._errors").attr(fault != nullptr ? "Fault" : "Error");
    const nb::object made = type(name_of(error.code()), text_of(error.message()), text_of(error.fix()),
                                 text_of(error.place().empty() ? to_string(here()) : error.place()));
    if (fault != nullptr) made.attr("kind") = name_of(fault->kind());
    PyErr_SetObject(type.ptr(), made.ptr());
  }
}

bool is_numpy_scalar(const PyTypeObject* type) {
  return type != nullptr &&
         (std::string_view(type->tp_name) == "numpy.generic" || is_numpy_scalar(type->tp_base));
}

}  // namespace

const char* lasting_name(nb::handle file) { return source_file(file).name.c_str(); }

SourceLocation here() {
  const auto as_frame = [](nb::handle frame) { return reinterpret_cast<PyFrameObject*>(frame.ptr()); };
  for (nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame())); frame;
       frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(as_frame(frame))))) {
    const SourceFile& file = source_file(nb::object(frame.attr("f_code").attr("co_filename")));
    if (!file.is_smalts) return {file.name.c_str(), PyFrame_GetLineNumber(as_frame(frame))};
  }
  return {};
}

void refuse(ErrorCode code, std::string message, std::string fix) {
  throw Error(code, {}, std::move(message), std::move(fix));
}

bool is_number(PyObject* object) {
  return PyLong_Check(object) || PyFloat_Check(object) || is_numpy_scalar(Py_TYPE(object));
}

int64_t integer_of(nb::handle number) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (value == -1 && PyErr_Occurred() != nullptr) nb::raise_python_error();
  if (overflow != 0)
    refuse(ErrorCode::limit_exceeded,
           nb::str(number).c_str() + std::string(" does not fit a signed integer of 64 bits"));
  return value;
}

Shape shape_of(nb::handle sequence) {
  Shape shape;
  for (nb::handle extent : sequence) shape.push_back(integer_of(extent));
  return shape;
}

ShapeTuple tuple_of(const Shape& shape) { return nb::borrow<ShapeTuple>(nb::tuple(nb::cast(shape))); }

const Value& PythonValue::use() const {
  if (const nb::object self = nb::find(this); self && use_watcher) use_watcher(self);
  return *contents;
}

Operand operand_of(nb::handle object) {
  if (nb::isinstance<PythonValue>(object)) return {nb::cast<const PythonValue&>(object).use(), here()};
  const nb::object number =
      is_numpy_scalar(Py_TYPE(object.ptr())) ? object.attr("item")() : nb::borrow(object);
  if (PyBool_Check(number.ptr())) return {number.is(Py_True), here()};
  if (PyFloat_Check(number.ptr())) return {nb::cast<double>(number), here()};
  if (uint64_t natural = 0; nb::try_cast(number, natural)) return {natural, here()};
  return {integer_of(number), here()};
}

void bind_basics(nb::module_& module) {
  nb::register_exception_translator(translate_error);
  module.def("_version", []() -> std::string { return SMALT_VERSION; });
  module.def("_watch_uses", [](nb::handle watcher) { use_watcher = watcher; });
  module.def("_here", [] { return to_string(here()); });
  module.def(
      "_set_local",
      [](nb::handle frame, const nb::str& name, nb::handle value) {
        frame.attr("f_locals")[name] = value;
#if PY_VERSION_HEX < 0x030d0000  // Later, f_locals writes through.
        PyFrame_LocalsToFast(reinterpret_cast<PyFrameObject*>(frame.ptr()), 0);
#endif
      },
      "frame"_a, "name"_a, "value"_a.none());

  nb::enum_<DType> dtypes(module, "DType", "An element type.");
  for (int number = 0; number <= static_cast<int>(e2m1); ++number)
    dtypes.value(std::string(name_of(static_cast<DType>(number))).c_str(), static_cast<DType>(number));
  dtypes.export_values()
      .def_prop_ro("bits", &bit_size)
      .def_prop_ro("is_float", &is_float)
      .def("__repr__", [](DType dtype) { return "smalt." + std::string(name_of(dtype)); });

  nb::enum_<Rounding>(module, "Rounding", "How a cast of a float rounds.")
      .value("nearest_even", Rounding::nearest_even)
      .value("toward_zero", Rounding::toward_zero)
      .value("upward", Rounding::upward)
      .value("downward", Rounding::downward);
  nb::enum_<Cache>(module, "Cache", "A hint for the L2 cache.")
      .value("normal", Cache::normal)
      .value("evict_first", Cache::evict_first)
      .value("evict_last", Cache::evict_last);
  nb::enum_<Atomic>(module, "Atomic", "An atomic update.")
      .value("add", Atomic::add)
      .value("minimum", Atomic::minimum)
      .value("maximum", Atomic::maximum)
      .value("bit_and", Atomic::bit_and)
      .value("bit_or", Atomic::bit_or)
      .value("bit_xor", Atomic::bit_xor)
      .value("exchange", Atomic::exchange)
      .value("compare_exchange", Atomic::compare_exchange);
  nb::enum_<Ordering>(module, "Ordering", "What an atomic update orders, among all threads of the device.")
      .value("relaxed", Ordering::relaxed)
      .value("acquire", Ordering::acquire)
      .value("release", Ordering::release)
      .value("acquire_release", Ordering::acquire_release);
  nb::enum_<Conversion>(module, "Conversion", "Whether a change of layout may move data between threads.")
      .value("allowed", Conversion::allowed)
      .value("forbidden", Conversion::forbidden);

  module.def(
      "explain", [](std::string_view code) { return to_string(explain(code)); }, "code"_a,
      "The catalogue's entry for an error code, as Markdown.");
}

}  // namespace smalt::python

NB_MODULE(_native, module) {
  using namespace smalt::python;
  nb::set_leak_warnings(
      false);  // A module's kernels refer to its globals, and so last until the process ends.
  bind_basics(module);
  bind_layouts(module);
  bind_tensors(module);
  bind_values(module);
  bind_refs(module);
  bind_control(module);
  bind_hardware(module);
  bind_blackwell(module);
  bind_kernels(module);
  bind_ops(module);
  bind_tuning(module);
  bind_xla(module);
}
