// Products, rings, and what the package's own Python builds loops and branches from.

#include "python/exposed.h"

namespace smalt::python {
namespace {

/// A number takes the variable's shape and dtype, unless that would drop its fraction.
void assign(PythonValue& variable, OperandLike given) {
  const Value& held = *variable.contents;
  const Operand operand = operand_of(given);
  if (nb::isinstance<PythonValue>(given) ||
      (std::holds_alternative<double>(operand.content()) && !is_float(held.dtype()))) {
    *variable.contents = detail::value_of(operand);
  } else {
    *variable.contents =
        held.shape().empty() ? cast(operand, held.dtype()) : full(held.shape(), operand, held.dtype());
  }
}

void bind_scopes(nb::module_& module) {
  module.def("_alias", [](const PythonValue& variable) { return variable; })
      .def("_detach", [](PythonValue& alias) { alias = PythonValue(*alias.contents); })
      .def("_assign", &assign)
      .def("_is_made_from", exposed(&detail::is_made_from))
      .def("_mark_update",
           [](const PythonValue& variable, PythonValue& tile) {
             *tile.contents = detail::mark_update(*variable.contents, *tile.contents);
           })
      .def("_current_scope", &detail::current_scope)
      .def("_close_scope", &detail::close_scope)
      .def("_open_range",
           [](OperandLike begin, OperandLike end, OperandLike step) {
             detail::open_range(operand_of(begin), operand_of(end), operand_of(step));
             return PythonValue(detail::loop_index());
           })
      .def("_open_tiles",
           [](const Ref& tensor, const ShapeLike& given, int cluster_blocks) {
             const Shape shape = shape_of(given);
             detail::open_tiles(tensor, shape, {cluster_blocks}, here());
             std::vector<PythonValue> index;
             for (int axis = 0; axis < std::ssize(shape); ++axis)
               index.emplace_back(detail::tile_index(axis));
             return index;
           })
      .def("_open_pipeline", [](const std::vector<TileSequence>& sequences,
                                int stages) { return detail::open_pipeline(sequences, {stages}, here()); })
      .def(
          "_when",
          [](OperandLike condition, Body then, const std::optional<Body>& otherwise) {
            when(
                operand_of(condition), [&] { then(); },
                otherwise ? [&] { (*otherwise)(); } : std::function<void()>());
          },
          "condition"_a, "then"_a, "otherwise"_a = nb::none())
      .def("_while_loop",
           [](Body condition, Body body) {
             while_loop([&] { return detail::value_of(operand_of(condition())); }, [&] { body(); }, here());
           })
      .def("_one_thread", exposed(&one_thread))
      .def("_one_lane_per_warp", exposed(&one_lane_per_warp));
}

}  // namespace

void bind_control(nb::module_& module) {
  bind_scopes(module);
  nb::class_<Accumulator>(module, "Accumulator", "A sum of matrix products that stays with the tensor cores.")
      .def(
          "__init__",
          [](Accumulator* self, const ShapeLike& shape, DType dtype) {
            new (self) Accumulator(shape_of(shape), dtype, here());
          },
          "shape"_a, "dtype"_a = f32, "Starts at zero.")
      .def("value", exposed(&Accumulator::value), "The sum so far.")
      .def(
          "set", [](Accumulator& self, OperandLike value) { self.set(operand_of(value)); }, "value"_a,
          "Replaces the sum, as when rescaling it.");
  nb::class_<Ring>(module, "Ring",
                   "Stages of shared memory that a loader fills ahead of the code that uses them.")
      .def(
          "__init__", [](Ring* self, int stages) { new (self) Ring({stages}, here()); }, "stages"_a = 0,
          "With 0 stages, as many as fit.")
      .def(
          "fetch", [](const Ring& ring, const Ref& tile) { return ring.fetch(tile, here()); }, "tile"_a,
          "The tile in the next stage, which is refilled after its last use.")
      .def(
          "fetch", [](const Ring& ring, const std::vector<Ref>& tiles) { return ring.fetch(tiles, here()); },
          "tiles"_a, "Several tiles in one stage.");
  module
      .def("mma", exposed(&mma), "accumulator"_a, "a"_a, "b"_a,
           "accumulator += a b, by the best instruction that the target has.")
      .def("take_turns", exposed(&take_turns), "products"_a,
           "Makes the two compute warpgroups call `products` in turn. It also works as a decorator.")
      .def(
          "current_target", [] { return name_of(current_target()); },
          "What the kernel is being compiled for.");
}

}  // namespace smalt::python
