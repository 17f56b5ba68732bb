#include "python/arrays.h"
#include "python/exposed.h"

namespace smalt::python {
namespace {

using ProfileCallback = nb::typed<nb::callable, nb::object(std::vector<LineProfile>)>;

Device make_emulator(std::string_view target, int sm_count, int threads, bool check,
                     const std::optional<ProfileCallback>& on_profile) {
  EmulatorOptions options{
      .sm_count = sm_count, .target = parse_target(target), .threads = threads, .check = check};
  if (on_profile) {
    // Launches copy the options without the GIL.
    const std::shared_ptr<nb::object> callback(new nb::object(*on_profile), [](nb::object* held) {
      const nb::gil_scoped_acquire gil;
      delete held;
    });
    options.on_profile = [callback](const std::vector<LineProfile>& lines) {
      const nb::gil_scoped_acquire gil;
      (*callback)(nb::cast(lines, nb::rv_policy::copy));
    };
  }
  return python_emulator(std::move(options));
}

void bind_devices(nb::module_& module) {
  nb::class_<LineProfile>(module, "LineProfile", "What the instructions of one source line did in a launch.")
      .def_ro("place", &LineProfile::place)
      .def_ro("instructions", &LineProfile::instructions)
      .def_ro("bank_conflicts", &LineProfile::bank_conflicts)
      .def_ro("global_bytes_used", &LineProfile::global_bytes_used)
      .def_ro("global_sectors_moved", &LineProfile::global_sectors_moved)
      .def_ro("tensor_core_operations", &LineProfile::tensor_core_operations);

  const EmulatorOptions defaults;
  nb::class_<Device>(module, "Device", "Where tensors live and kernels run.")
      .def_static(
          "best",
          [] {
            const Device best = Device::best();
            return best.is_emulator() ? host_device(nb::none()) : best;
          },
          "A GPU that Smalt compiles for, or else the emulator.")
      .def_static("cuda", &cuda_device, "ordinal"_a = 0, nb::rv_policy::copy, "A GPU.")
      .def_static("emulator", &make_emulator, "target"_a = name_of(defaults.target), nb::kw_only(),
                  "sm_count"_a = defaults.sm_count, "threads"_a = defaults.threads,
                  "check"_a = defaults.check, "on_profile"_a = nb::none(),
                  "An emulated card, to pass as a call's `target`.")
      .def_static(
          "dry", [](std::string_view target) { return Device::dry(parse_target(target)); },
          "target"_a = name_of(defaults.target), "Compiles and checks each call, and runs nothing.")
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("target",
                   [](const Device& device) {
                     return device.target() ? std::optional(name_of(*device.target())) : std::nullopt;
                   })
      .def_prop_ro("description", &Device::description)
      .def_prop_ro("is_emulator", &Device::is_emulator)
      .def_prop_ro("is_dry", &Device::is_dry)
      .def_prop_ro("sm_count", &Device::sm_count)
      .def("synchronize", &Device::synchronize, nb::call_guard<nb::gil_scoped_release>(),
           "Waits for all its work.")
      .def("__repr__", &Device::description);
}

}  // namespace

void bind_tensors(nb::module_& module) {
  bind_devices(module);
  nb::class_<PythonTensor>(module, "Tensor",
                           "A strided array of Smalt's own, which other libraries take through DLPack.")
      .def_static(
          "empty",
          [](const ShapeLike& shape, DType dtype, const Device& device) {
            return PythonTensor{Tensor::empty(shape_of(shape), dtype, device, {})};
          },
          "shape"_a, "dtype"_a, "device"_a, "Row-major, with unspecified contents.")
      .def_static(
          "from_list",
          [](const std::vector<float>& values, const ShapeLike& shape, DType dtype, const Device& device) {
            return PythonTensor{Tensor::from(values, shape_of(shape), dtype, device, {})};
          },
          "values"_a, "shape"_a, "dtype"_a, "device"_a, "Row-major, holding the values.")
      .def_static("_of_host",
                  [](uintptr_t address, const ShapeLike& shape, DType dtype, const ShapeLike& strides,
                     nb::object owner) {
                    return PythonTensor{
                        Tensor::view(reinterpret_cast<void*>(address), with_an_axis(shape_of(shape)), dtype,
                                     host_device(nb::none()), shape_of(strides), {}),
                        std::move(owner)};
                  })
      .def_static("_of_capsule", &from_capsule)
      .def_prop_ro("shape", [](const PythonTensor& self) { return tuple_of(self.tensor.shape()); })
      .def_prop_ro(
          "strides", [](const PythonTensor& self) { return tuple_of(self.tensor.strides()); }, "In elements.")
      .def_prop_ro("dtype", [](const PythonTensor& self) { return self.tensor.dtype(); })
      .def_prop_ro("device", [](const PythonTensor& self) { return self.tensor.device(); })
      .def_prop_ro(
          "T", [](const PythonTensor& self) { return PythonTensor{self.tensor.transposed({}), self.owner}; },
          "With the last two axes swapped.")
      .def(
          "slice",
          [](const PythonTensor& self, int axis, int64_t begin, int64_t end) {
            return PythonTensor{self.tensor.slice(axis, begin, end, {}), self.owner};
          },
          "axis"_a, "begin"_a, "end"_a, "A view of positions `begin` up to `end`.")
      .def(
          "as_",
          [](const PythonTensor& self, DType dtype) {
            return PythonTensor{self.tensor.as(dtype, {}), self.owner};
          },
          "dtype"_a, "The same bits as another dtype of that width.")
      .def(
          "read_only",
          [](const PythonTensor& self) { return PythonTensor{self.tensor.read_only(), self.owner}; },
          "A view that no kernel may store to.")
      .def(
          "to_list", [](const PythonTensor& self) { return self.tensor.to_vector(); },
          "The elements in row-major order, once the device has finished.")
      .def("__dlpack__",
           [](const PythonTensor& self, const nb::kwargs& options) {
             self.tensor.device().synchronize();  // Then any stream may use it.
             if (options.contains("stream")) nb::del(options["stream"]);
             return exporter_of(self).attr("__dlpack__")(**options);
           })
      .def("__dlpack_device__",
           [](const PythonTensor& self) { return exporter_of(self).attr("__dlpack_device__")(); })
      .def("__repr__", [](const PythonTensor& self) {
        return "Tensor(" + to_string(self.tensor) + " on " + self.tensor.device().name() + ")";
      });
}

}  // namespace smalt::python
