#include <nanobind/stl/tuple.h>

#include "python/exposed.h"

namespace smalt::python {
namespace {

using DigitTuples = std::vector<std::tuple<int, std::optional<int>, int>>;

Digits digits_of(const DigitTuples& tuples) {
  Digits digits;
  for (const auto& [extent, axis, stride] : tuples)
    digits.push_back({extent, axis.value_or(Digit::kReplicated), stride});
  return digits;
}

DigitTuples tuples_of(const Digits& digits) {
  DigitTuples tuples;
  for (const auto& [extent, axis, stride] : digits)
    tuples.emplace_back(extent, axis == Digit::kReplicated ? std::nullopt : std::optional(axis), stride);
  return tuples;
}

/// A notebook shows the text of what cannot be drawn.
template <typename AnyLayout>
std::optional<std::string> picture_of(const AnyLayout& layout) {
  try {
    return to_svg(draw(layout));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void bind_layouts(nb::module_& module) {
  nb::class_<Layout>(module, "Layout", "Which thread holds which element of a tile, and in which register.")
      .def(
          "__init__",
          [](Layout* self, const ShapeLike& shape, const DigitTuples& registers, const DigitTuples& threads) {
            new (self) Layout(shape_of(shape), digits_of(registers), digits_of(threads));
          },
          "shape"_a, "registers"_a, "threads"_a,
          "Digits are (extent, axis, stride), least significant first. An axis of None replicates.")
      .def_static("blocked", exposed(&Layout::blocked), "shape"_a, "contiguous_axis"_a, "vector"_a, "warps"_a,
                  "For coalesced access.")
      .def_static("accumulator", exposed(&Layout::accumulator), "shape"_a, "warps_down"_a,
                  "warps_across"_a = 1, "Of wgmma and mma_sync.")
      .def_static("mma_left", exposed(&Layout::mma_left), "shape"_a, "bits"_a, "warps_down"_a,
                  "warps_across"_a = 1, "Of a product's left operand.")
      .def_static("mma_right", exposed(&Layout::mma_right), "shape"_a, "bits"_a, "warps_down"_a,
                  "warps_across"_a = 1, "Of a product's right operand.")
      .def_prop_ro("shape", exposed(&Layout::shape))
      .def_prop_ro("registers", [](const Layout& layout) { return tuples_of(layout.registers()); })
      .def_prop_ro("threads", [](const Layout& layout) { return tuples_of(layout.threads()); })
      .def_prop_ro("register_count", &Layout::register_count)
      .def_prop_ro("thread_count", &Layout::thread_count)
      .def("register_position", exposed(&Layout::register_position), "index"_a,
           "An element lies at the sum of its register's position and its thread's.")
      .def("thread_position", exposed(&Layout::thread_position), "thread"_a, "See `register_position`.")
      .def(
          "__eq__", [](const Layout& left, const Layout& right) { return left == right; }, nb::is_operator())
      .def("__hash__", [](const Layout& layout) { return std::hash<std::string>()(to_string(layout)) >> 1; })
      .def("__repr__", [](const Layout& layout) { return to_string(layout); })
      .def("_repr_svg_", &picture_of<Layout>);

  nb::class_<SharedLayout>(module, "SharedLayout", "Where the elements of a buffer lie in shared memory.")
      .def_static("swizzled", exposed(&SharedLayout::swizzled), "shape"_a, "contiguous_axis"_a,
                  "element_bytes"_a, "max_panel_bytes"_a = 128, "With the widest panel that divides a line.")
      .def_static("row_major", exposed(&SharedLayout::row_major), "shape"_a, "element_bytes"_a,
                  "With no padding.")
      .def("__repr__", [](const SharedLayout& layout) { return to_string(layout); })
      .def("_repr_svg_", &picture_of<SharedLayout>);

  nb::class_<Drawing>(module, "Drawing", "A picture that prints as text, and shows as SVG in a notebook.")
      .def("__repr__", [](const Drawing& drawing) { return to_text(drawing); })
      .def("to_svg", &to_svg, "The text of an SVG file.")
      .def("_repr_svg_", &to_svg);
  module.def("draw", nb::overload_cast<const Layout&>(&draw), "layout"_a, "Which thread holds each element.")
      .def("draw", nb::overload_cast<const SharedLayout&>(&draw), "layout"_a, "The bank of each element.")
      .def("draw", nb::overload_cast<const Layout&, const SharedLayout&>(&draw), "layout"_a, "memory"_a,
           "Threads and banks, with the loads that conflict.")
      .def("bank_conflict_degree", &bank_conflict_degree, "layout"_a, "memory"_a,
           "The passes that the slowest load takes: 1 without conflicts.");

  module
      .def("tile_shape", exposed(&tile_shape), "shape"_a, "tiling"_a,
           "(..., m, n) by (p, q) gives (..., m / p, n / q, p, q).")
      .def("tile_strides", exposed(&tile_strides), "strides"_a, "tiling"_a,
           "The strides that go with `tile_shape` once the buffer is stored tile by tile.")
      .def("collapse_batch_dims", exposed(&collapse_batch_dims), "shape"_a, "(b..., m, n) as (m, prod(b) n).")
      .def("expand_batch_dims", exposed(&expand_batch_dims), "shape"_a, "batch_shape"_a,
           "(m, prod(b) n) as (b..., m, n).");
}

}  // namespace smalt::python
