// Calling a Python function as a kernel. A cached call runs no Python.

#include <algorithm>
#include <bit>

#include "python/arrays.h"
#include "python/exposed.h"

namespace smalt::python {
namespace {

/// Whether tracing with either would give the same kernel. 1, 1.0 and True would not, nor 0.0 and -0.0.
bool is_same_constant(nb::handle first, nb::handle second) {
  if (first.is(second)) return true;
  if (!first.type().is(second.type()) || Py_TYPE(first.ptr())->tp_hash == PyObject_HashNotImplemented)
    return false;
  if (PyFloat_Check(first.ptr()))
    return std::bit_cast<uint64_t>(PyFloat_AsDouble(first.ptr())) ==
           std::bit_cast<uint64_t>(PyFloat_AsDouble(second.ptr()));
  if (PyTuple_Check(first.ptr())) {
    const auto a = nb::borrow<nb::tuple>(first), b = nb::borrow<nb::tuple>(second);
    for (size_t index = 0; a.size() == b.size() && index < a.size(); ++index) {
      if (!is_same_constant(a[index], b[index])) return false;
    }
    return a.size() == b.size();
  }
  const nb::object is_equal = nb::steal(PyObject_RichCompare(first.ptr(), second.ptr(), Py_EQ));
  PyErr_Clear();
  return is_equal.is(Py_True);
}

/// `guards` is a list of (reader, its arguments, what it must give).
bool guards_hold(const nb::list& guards) {
  // NOLINTNEXTLINE(modernize-loop-convert): a reader may let another thread's trace refill the list.
  for (size_t index = 0; index < guards.size(); ++index) {
    const auto guard = nb::borrow<nb::tuple>(guards[index]);
    const nb::object now =
        nb::steal(PyObject_Call(nb::handle(guard[0]).ptr(), nb::handle(guard[1]).ptr(), nullptr));
    if (!now) PyErr_Clear();
    if (!now || !is_same_constant(now, guard[2])) return false;
  }
  return true;
}

/// One kernel for a function, good for as long as what the function read stays the same.
struct Variant {
  bool has_constants(const nb::dict& given) const {
    if (given.size() != constants.size()) return false;
    for (const auto [name, value] : constants) {
      if (!given.contains(name) || !is_same_constant(nb::object(given[name]), value)) return false;
    }
    return true;
  }

  std::vector<bool> is_absent;
  nb::dict constants;
  nb::list guards;
  nb::object trace;
  Kernel kernel;
};

nb::object take(const nb::dict& keywords, const char* name) {
  if (keywords.empty() || !keywords.contains(name)) return nb::none();
  nb::object value = keywords[name];
  nb::del(keywords[name]);
  return value;
}

Argument number_of(nb::handle given) {
  const nb::object number =
      PyLong_Check(given.ptr()) || PyFloat_Check(given.ptr()) ? nb::borrow(given) : given.attr("item")();
  if (PyFloat_Check(number.ptr())) return nb::cast<double>(number);
  const int64_t integer = integer_of(number);
  return std::in_range<int32_t>(integer) ? Argument(static_cast<int32_t>(integer)) : Argument(integer);
}

class Launcher {
 public:
  Launcher(KernelOptions options, SourceLocation where, nb::object specialize)
      : options_(std::move(options)), where_(where), specialize_(std::move(specialize)) {}

  CompiledKernel call(const nb::args& positional, const nb::kwargs& keywords, bool should_launch) {
    const nb::object target = take(keywords, "target"), stream = take(keywords, "stream"),
                     blocks = take(keywords, "blocks");
    std::vector<nb::object> given;
    given.reserve(positional.size());
    for (nb::handle each : positional) given.push_back(nb::borrow(each));
    const std::vector<std::string>& names = options_.argument_names;
    while (given.size() < names.size() && !keywords.empty() && keywords.contains(names[given.size()].c_str()))
      given.push_back(take(keywords, names[given.size()].c_str()));

    const Kernel kernel = variant_for(given, keywords).kernel;
    std::erase_if(given, [](nb::handle each) { return each.is_none(); });
    Arrays arrays(target, stream, given.size());
    std::vector<Argument> arguments;
    arguments.reserve(given.size());
    for (nb::handle each : given)
      arguments.push_back(is_number(each.ptr()) ? number_of(each) : Argument(arrays.add(each)));
    const LaunchOptions options{arrays.stream(), blocks.is_none() ? 0 : integer_of(blocks)};

    CompiledKernel compiled = [&] {
      const nb::gil_scoped_release released;
      return should_launch ? kernel.launch(arguments, options) : kernel.compile(arguments);
    }();
    for (int index = 0; should_launch && index < std::ssize(given); ++index) {
      if (compiled.stores_to(index)) Arrays::note_store(given[index]);
    }
    return compiled;
  }

 private:
  // None is ever dropped, since a CUDA graph may still launch it.
  const Variant& variant_for(const std::vector<nb::object>& given, const nb::dict& constants) {
    const auto is_none = [](nb::handle each) { return each.is_none(); };
    for (size_t age = 0; age < variants_.size(); ++age) {
      const size_t index = (newest_ + age) % variants_.size();
      const Variant& known = *variants_[index];
      if (!std::ranges::equal(known.is_absent, given, {}, {}, is_none) || !known.has_constants(constants) ||
          !guards_hold(known.guards))
        continue;
      newest_ = index;
      return known;
    }

    std::vector<bool> is_absent;
    KernelOptions options = options_;
    options.argument_names.clear();
    for (nb::handle each : given) {
      if (!each.is_none() && is_absent.size() < options_.argument_names.size())
        options.argument_names.push_back(options_.argument_names[is_absent.size()]);
      is_absent.push_back(each.is_none());
    }
    const auto [trace, guards] = nb::cast<std::pair<nb::object, nb::list>>(specialize_(is_absent, constants));
    const auto call = [function = nb::handle(trace)](std::span<const Kernel::Traced> traced) {
      const nb::gil_scoped_acquire gil;
      nb::list arguments;
      for (const Kernel::Traced& each : traced) {
        const Ref* ref = std::get_if<Ref>(&each);
        arguments.append(ref != nullptr ? nb::cast(*ref, nb::rv_policy::copy)
                                        : nb::cast(PythonValue(std::get<Value>(each))));
      }
      function(arguments);
    };
    newest_ = variants_.size();
    return *variants_.emplace_back(
        new Variant{is_absent, constants, guards, trace, Kernel::of_any_arguments(call, options, where_)});
  }

  KernelOptions options_;
  SourceLocation where_;
  nb::object specialize_;
  std::vector<std::shared_ptr<Variant>> variants_;
  size_t newest_ = 0;
};

}  // namespace

void bind_kernels(nb::module_& module) {
  nb::class_<Assembly>(module, "Assembly", "Machine code, and what ptxas said of it.")
      .def_prop_ro("cubin",
                   [](const Assembly& made) { return nb::bytes(made.cubin.data(), made.cubin.size()); })
      .def_ro("report", &Assembly::report)
      .def_prop_ro(
          "blemishes", [](const Assembly& made) { return blemishes_in(made.report); },
          "The report's spills, stack frames, warnings and notes of lost speed.");
  nb::class_<CompiledKernel>(module, "CompiledKernel", "A kernel compiled for one signature and target.")
      .def_prop_ro("name", &CompiledKernel::name)
      .def_prop_ro("target", [](const CompiledKernel& kernel) { return name_of(kernel.target()); })
      .def_prop_ro("ptx", &CompiledKernel::ptx)
      .def_prop_ro("traced_ir", &CompiledKernel::traced_ir)
      .def_prop_ro("lowered_ir", &CompiledKernel::lowered_ir)
      .def_prop_ro("conversions", &CompiledKernel::conversions, "The changes of layout that move data.")
      .def(
          "assemble", [](const CompiledKernel& kernel) { return assemble(kernel.ptx(), kernel.target()); },
          nb::call_guard<nb::gil_scoped_release>(),
          "Runs the ptxas on the PATH, unless the disk cache has its result.");

  module.def("_guards_hold", &guards_hold)
      .def("kernels_launched_by", exposed(&kernels_launched_by), "work"_a,
           "Calls `work`, and returns what it launched, such as the kernels behind a call of the library.");

  nb::class_<Launcher>(module, "_Launcher")
      .def("__init__",
           [](Launcher* self, std::string name, std::vector<std::string> argument_names, int warps,
              int cluster_blocks, Conversion conversions, const nb::str& file, int line,
              nb::callable specialize) {
             new (self)
                 Launcher({std::move(name), std::move(argument_names), warps, cluster_blocks, conversions},
                          {lasting_name(file), line}, std::move(specialize));
           })
      .def(
          "__call__",
          [](Launcher& self, const nb::args& arguments, const nb::kwargs& keywords) {
            self.call(arguments, keywords, true);
          },
          "Runs where the arrays live. The keywords `target`, `stream` and `blocks` are the launch's.")
      .def(
          "compile",
          [](Launcher& self, const nb::args& arguments, const nb::kwargs& keywords) {
            return self.call(arguments, keywords, false);
          },
          "The kernel that the same call would run.");
}

}  // namespace smalt::python
