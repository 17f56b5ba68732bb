#include "python/indexing.h"

namespace smalt::python {
namespace {

Value atomic_update(Atomic operation, const Ref& ref, Operand value, const Operands& indices,
                    const std::optional<OperandLike>& mask, const std::optional<OperandLike>& expected,
                    Ordering ordering) {
  AtomicOptions options{.ordering = ordering};
  for (const Operand& index : indices) options.indices.push_back(detail::value_of(index));
  if (mask) options.mask = detail::value_of(operand_of(*mask));
  if (expected) options.expected = cast(operand_of(*expected), ref.dtype());
  return atomic(operation, ref, value, options);
}

}  // namespace

void bind_refs(nb::module_& module) {
  const nb::class_<TileSequence> sequence(module, "TileSequence", "Tiles for `pipeline` to walk.");
  nb::class_<Ref>(module, "Ref",
                  "A view of a tensor or of shared memory. Indexing gives views, and assignment stores.")
      .def_prop_ro("dtype", &Ref::dtype)
      .def_prop_ro("rank", &Ref::rank)
      .def_prop_ro(
          "shape",
          [](const Ref& ref) {
            nb::list extents;
            for (int64_t extent : ref.shape()) {
              const auto axis = static_cast<int>(extents.size());
              extents.append(extent < 0 ? nb::cast(PythonValue(ref.extent(axis, here()))) : nb::cast(extent));
            }
            return nb::borrow<nb::typed<nb::tuple, nb::any, nb::ellipsis>>(nb::tuple(extents));
          },
          "With a Value for each extent that is not known at compile time.")
      .def_prop_ro(
          "T", [](const Ref& ref) { return ref.transposed({}, here()); }, "With the last two axes swapped.")
      .def("extent", exposed(&Ref::extent), "axis"_a, "As a run-time i32.")
      .def("fixed_extent", exposed(&Ref::fixed_extent), "axis"_a,
           "As a Python number. The kernel is compiled anew for each value that it has.")
      .def("tile", exposed(&Ref::tile), "index"_a, "shape"_a,
           "The tile at `index`, which counts tiles. It may reach past the end.")
      .def("tile_row", exposed(&Ref::tile_row), "i"_a, "shape"_a, "A matrix's tiles in tile row i.")
      .def("tile_column", exposed(&Ref::tile_column), "j"_a, "shape"_a, "A matrix's tiles in tile column j.")
      .def("tiled", exposed(&Ref::tiled), "tiling"_a,
           "(..., m, n) by (p, q) becomes (..., m / p, n / q, p, q).")
      .def("at", exposed(&Ref::at), "axis"_a, "index"_a,
           "One position along an axis, which the result lacks.")
      .def("slice", exposed(&Ref::slice), "axis"_a, "start"_a, "length"_a, "step"_a = 1,
           "`start` and `length` may be run-time values.")
      .def("partition", exposed(&Ref::partition), "axis"_a, "count"_a, "index"_a,
           "Part `index` of `count` equal parts.")
      .def("transposed", exposed(&Ref::transposed), "order"_a = nb::tuple(),
           "By default swaps the last two axes.")
      .def("reshaped", exposed(&Ref::reshaped), "shape"_a, "In row-major order. One extent may be -1.")
      .def("collapse_batch", exposed(&Ref::collapse_batch), "(b..., m, n) as (m, prod(b) n).")
      .def("expand_batch", exposed(&Ref::expand_batch), "batch"_a, "(m, prod(b) n) as (b..., m, n).")
      .def("as_", exposed(&Ref::as), "dtype"_a, "The same bits as another dtype of that width.")
      .def("with_cache", exposed(&Ref::with_cache), "cache"_a, "Accesses through the result carry this hint.")
      .def("swizzled", exposed(&Ref::swizzled), "bytes"_a, "A whole shared buffer under another swizzle.")
      .def("in_block", exposed(&Ref::in_block), "cluster_rank"_a, "The same shared memory in another block.")
      .def(
          "__getitem__", [](const Ref& ref, nb::handle key) { return subscript(ref, key); }, "key"_a.none())
      .def(
          "__setitem__",
          [](const Ref& ref, nb::handle key, OperandLike value) {
            store(subscript(ref, key), operand_of(value));
          },
          "key"_a.none(), "value"_a)
      .def("__iter__", [](const Ref& /*ref*/) {
        refuse(ErrorCode::host_control_flow, "a Ref is not a Python sequence",
               "loop with smalt.tiles or smalt.range");
      });

  module
      .def(
          "load",
          [](const Ref& ref, const std::optional<OperandLike>& mask, OperandLike other) {
            return PythonValue(mask ? load(ref, operand_of(*mask), operand_of(other)) : load(ref, here()));
          },
          "ref"_a, "mask"_a = nb::none(), "other"_a = 0,
          "What lies outside is padding. With a mask, that and what is masked give `other`.")
      .def(
          "store",
          [](const Ref& ref, OperandLike value, const std::optional<OperandLike>& mask) {
            mask ? store(ref, operand_of(value), operand_of(*mask)) : store(ref, operand_of(value));
          },
          "ref"_a, "value"_a, "mask"_a = nb::none(),
          "Broadcasts and rounds the value. Positions outside are skipped.")
      .def("gather", exposed(&gather), "ref"_a, "indices"_a, "mask"_a = true,
           "The elements at `indices`, a tile for each axis. Positions outside give zero.")
      .def("scatter", exposed(&scatter), "ref"_a, "indices"_a, "value"_a, "mask"_a = true,
           "The reverse of `gather`.")
      .def("atomic", exposed(&atomic_update), "operation"_a, "ref"_a, "value"_a, nb::kw_only(),
           "indices"_a = nb::tuple(), "mask"_a = nb::none(), "expected"_a = nb::none(),
           "ordering"_a = Ordering::relaxed, "Updates elements atomically, and returns what they held.");
}

}  // namespace smalt::python
