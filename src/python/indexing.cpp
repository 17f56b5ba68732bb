#include "python/indexing.h"

#include <algorithm>

namespace smalt::python {
namespace {

bool is_traced(nb::handle object) { return nb::isinstance<PythonValue>(object); }

/// A slice with plain bounds, against an extent that is known.
struct Span {
  Span(nb::handle slice, int64_t extent) {
    Py_ssize_t stop = 0;
    if (PySlice_Unpack(slice.ptr(), &start, &stop, &step) != 0) nb::raise_python_error();
    length = PySlice_AdjustIndices(extent, &start, &stop, step);
  }

  Py_ssize_t start = 0;
  Py_ssize_t step = 1;
  Py_ssize_t length = 0;
};

/// A negative number counts from the end.
Value position_in(const Ref& ref, int axis, nb::handle index) {
  if (is_traced(index) || integer_of(index) >= 0) return detail::value_of(operand_of(index));
  return ref.extent(axis, here()) + operand_of(index);
}

Ref at(const Ref& ref, int axis, nb::handle index) {
  return is_traced(index) ? ref.at(axis, operand_of(index))
                          : ref.at(axis, {position_in(ref, axis, index), here()});
}

Ref sliced(const Ref& ref, int axis, nb::handle slice) {
  const SourceLocation where = here();
  const nb::object start = slice.attr("start"), stop = slice.attr("stop"), given_step = slice.attr("step");
  if (const int64_t extent = ref.shape()[axis]; extent >= 0 && !is_traced(start) && !is_traced(stop)) {
    const Span span(slice, extent);
    return ref.slice(axis, {span.start, where}, span.length, span.step);
  }
  const int64_t step = given_step.is_none() ? 1 : integer_of(given_step);
  const Value first = start.is_none() ? Value(0, where) : position_in(ref, axis, start);
  const Value last = stop.is_none() ? ref.extent(axis, where) : position_in(ref, axis, stop);
  const auto is_from_end = [](nb::handle bound) { return !is_traced(bound) && integer_of(bound) < 0; };
  if (step > 0 && !start.is_none() && is_from_end(start) && (stop.is_none() || is_from_end(stop))) {
    const int64_t span = (stop.is_none() ? 0 : integer_of(stop)) - integer_of(start);
    if (span > 0) return ref.slice(axis, {first, where}, (span - 1) / step + 1, step);
  }
  const auto at_line = [&](const Value& value) { return Operand(value, where); };
  const Value length = at_line(at_line(at_line(last) - first) + (step - 1)) / std::max<int64_t>(step, 1);
  return ref.slice(axis, at_line(first), length, step);
}

Ref with_new_axis(const Ref& ref, int axis) {
  Shape shape = ref.shape();
  shape.insert(shape.begin() + axis, 1);
  return ref.reshaped(shape, here());
}

Value at(const Value& tile, int axis, nb::handle index) {
  Shape shape = tile.shape();
  const bool is_from_end = !is_traced(index) && integer_of(index) < 0;
  const Operand position = is_from_end ? Operand(integer_of(index) + shape[axis]) : operand_of(index);
  shape.erase(shape.begin() + axis);
  return reshape({slice({tile, here()}, axis, position, 1), here()}, shape);
}

Value sliced(const Value& tile, int axis, nb::handle bounds) {
  const Span span(bounds, tile.shape()[axis]);
  return slice({tile, here()}, axis, span.start, span.length, span.step);
}

Value with_new_axis(const Value& tile, int axis) { return expand_dims({tile, here()}, axis); }

template <typename Indexed>
Indexed index_from(const Indexed& indexed, int axis, std::span<const nb::handle> items) {
  if (items.empty()) return indexed;
  const nb::handle item = items.front();
  const std::span<const nb::handle> rest = items.subspan(1);
  const auto rank = static_cast<int>(indexed.shape().size());
  const auto needed =
      std::ranges::count_if(items, [](nb::handle each) { return !each.is_none() && !each.is(Py_Ellipsis); });
  if (axis + needed > rank) {
    refuse(ErrorCode::shape_mismatch,
           std::to_string(needed) + " indices were given for " + std::to_string(rank) + " axes",
           "give at most one for each");
  }
  if (item.is(Py_Ellipsis)) return index_from(indexed, rank - static_cast<int>(needed), rest);
  if (item.is_none()) return index_from(with_new_axis(indexed, axis), axis + 1, rest);
  if (!PySlice_Check(item.ptr())) return index_from(at(indexed, axis, item), axis, rest);
  const bool is_whole =
      item.attr("start").is_none() && item.attr("stop").is_none() && item.attr("step").is_none();
  return index_from(is_whole ? indexed : sliced(indexed, axis, item), axis + 1, rest);
}

std::vector<nb::handle> items_of(nb::handle key) {
  if (!PyTuple_Check(key.ptr())) return {key};
  std::vector<nb::handle> items;
  for (nb::handle item : nb::borrow<nb::tuple>(key)) items.push_back(item);
  return items;
}

}  // namespace

Ref subscript(const Ref& ref, nb::handle key) { return index_from(ref, 0, items_of(key)); }
Value subscript(const Value& tile, nb::handle key) { return index_from(tile, 0, items_of(key)); }

}  // namespace smalt::python
