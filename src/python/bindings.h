#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <smalt/smalt.h>

namespace smalt::python {

namespace nb = nanobind;
using namespace nb::literals;

/// The innermost Python line outside the package itself.
SourceLocation here();
/// The same file name for as long as the process lives.
const char* lasting_name(nb::handle file);

[[noreturn]] void refuse(ErrorCode code, std::string message, std::string fix = {});

// Each adds its part of `smalt._native`.
void bind_basics(nb::module_& module);
void bind_layouts(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_values(nb::module_& module);
void bind_refs(nb::module_& module);
void bind_control(nb::module_& module);
void bind_hardware(nb::module_& module);
void bind_blackwell(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_tuning(nb::module_& module);
void bind_xla(nb::module_& module);

}  // namespace smalt::python
