#include "python/exposed.h"

namespace smalt::python {
namespace {

bool is_left(PyObject* object) { return nb::isinstance<Ref>(object) || nb::isinstance<TensorMemory>(object); }

class LeftLike : public nb::object {
  NB_OBJECT(LeftLike, object, "smalt._native.Ref | smalt._native.TensorMemory", is_left)
};

void bind_tensor_memory(nb::module_& module) {
  nb::enum_<Contents>(module, "Contents", "What a buffer of tensor memory holds.")
      .value("matrix", Contents::matrix)
      .value("scales", Contents::scales)
      .value("split_scales", Contents::split_scales);
  nb::class_<TensorMemory>(module, "TensorMemory",
                           "A view of Blackwell's tensor memory. Indexing picks from its batch.")
      .def_prop_ro("shape", exposed(&TensorMemory::shape))
      .def_prop_ro("dtype", &TensorMemory::dtype)
      .def("__getitem__", exposed(&TensorMemory::operator[]))
      .def("columns", exposed(&TensorMemory::columns), "start"_a, "length"_a,
           "`start` may be a run-time value.")
      .def("collapse_batch", exposed(&TensorMemory::collapse_batch), "(b..., m, n) as (m, prod(b) n).")
      .def("expand_batch", exposed(&TensorMemory::expand_batch), "batch"_a,
           "(m, prod(b) n) as (b..., m, n).");

  const auto with_spec = [](auto define) {
    define("shape"_a, "dtype"_a, nb::kw_only(), "is_packed"_a = false, "is_collective"_a = false,
           "contents"_a = Contents::matrix);
  };
  nb::class_<TensorMemorySpec> spec(module, "TensorMemorySpec", "A buffer for `tensor_memory_union`.");
  with_spec([&](const auto&... parameters) {
    spec.def(
        "__init__",
        [](TensorMemorySpec* self, const ShapeLike& shape, DType dtype, bool is_packed, bool is_collective,
           Contents contents) {
          new (self) TensorMemorySpec{shape_of(shape), dtype, {is_packed, is_collective, contents}};
        },
        parameters...);
    module.def(
        "tensor_memory",
        [](const ShapeLike& shape, DType dtype, bool is_packed, bool is_collective, Contents contents) {
          return tensor_memory(shape_of(shape), dtype, {is_packed, is_collective, contents}, here());
        },
        parameters..., "A buffer that lasts for the whole kernel.");
  });
  module
      .def("tensor_memory_union", exposed(&tensor_memory_union), "groups"_a,
           "Groups of buffers that occupy the same columns.")
      .def(
          "load",
          [](const TensorMemory& memory, bool by_rows) {
            return PythonValue(load(memory, {by_rows}, here()));
          },
          "memory"_a, nb::kw_only(), "by_rows"_a = false,
          "As an accumulator's fragments, or with a row for each thread.")
      .def(
          "store", [](const TensorMemory& memory, OperandLike value) { store(memory, operand_of(value)); },
          "memory"_a, "value"_a, "To tensor memory.");
}

}  // namespace

void bind_blackwell(nb::module_& module) {
  using Memory = std::optional<TensorMemory>;
  bind_tensor_memory(module);
  module
      .def(
          "tcgen05_mma",
          [](const TensorMemory& accumulator, const LeftLike& a, const Ref& b, OperandLike accumulate,
             const Barrier* barrier, const TensorMemory* metadata, const TensorMemory* a_scales,
             const TensorMemory* b_scales) {
            const auto memory_in = [](const TensorMemory* given) {
              return given != nullptr ? Memory(*given) : std::nullopt;
            };
            using Left = std::variant<Ref, TensorMemory>;
            tcgen05_mma(accumulator,
                        nb::isinstance<Ref>(a) ? Left(nb::cast<const Ref&>(a))
                                               : Left(nb::cast<const TensorMemory&>(a)),
                        b,
                        {detail::value_of(operand_of(accumulate)),
                         barrier != nullptr ? std::optional(*barrier) : std::nullopt, memory_in(metadata),
                         memory_in(a_scales), memory_in(b_scales)},
                        here());
          },
          "accumulator"_a, "a"_a, "b"_a, nb::kw_only(), "accumulate"_a = true,
          "barrier"_a.none() = nb::none(), "metadata"_a.none() = nb::none(), "a_scales"_a.none() = nb::none(),
          "b_scales"_a.none() = nb::none(), "Starts accumulator += a b, from one thread.")
      .def("tcgen05_copy", exposed(&tcgen05_copy), "destination"_a, "source"_a,
           "Starts a copy from shared to tensor memory.")
      .def("tcgen05_commit", exposed(&tcgen05_commit), "barrier"_a,
           "Arrives once this thread's products and copies have finished.")
      .def("tma_gather", exposed(&tma_gather), "destination"_a, "columns"_a, "rows"_a, "barrier"_a,
           "`tma_load` of chosen rows.")
      .def("tma_scatter", exposed(&tma_scatter), "columns"_a, "rows"_a, "source"_a,
           "`tma_store` to chosen rows.")
      .def("try_steal", exposed(&try_steal), "answer"_a, "barrier"_a,
           "Asks to take over a cluster that has not started.")
      .def("stolen_block", exposed(&stolen_block), "answer"_a, "The stolen cluster's first block, or -1.");
  nb::class_<WorkStealing>(module, "_WorkStealing")
      .def(
          "__init__", [](WorkStealing* self, int warps) { new (self) WorkStealing(warps, here()); },
          "warps"_a)
      .def("_for_each", [](const WorkStealing& self, bool asks, nb::callable body) {
        self.for_each([&](const Value& block) { body(PythonValue(block)); }, asks, here());
      });
}

}  // namespace smalt::python
