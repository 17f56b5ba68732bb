#include <smalt/tile.h>

#include "lang/operands.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using lang::Reference;
using lang::Trace;

const ArgumentType& argument_type(const Ref& ref) {
  Trace& trace = Trace::current();
  return trace.function().signature[trace.use(ref).argument];
}

Reference use_tile(Trace& trace, const Ref& ref, std::string_view operation) {
  Reference reference = trace.use(ref);
  if (reference.shape.empty()) {
    trace.fail(ErrorCode::invalid_tile,
               fmt::format("{} takes a tile, but {} is a whole tensor", operation,
                           trace.function().argument_names[reference.argument]),
               "choose a tile with .tile(index, shape)");
  }
  return reference;
}

}  // namespace

Reference lang::use_tensor(Trace& trace, const Ref& ref, size_t rank) {
  Reference reference = trace.use(ref);
  if (!reference.shape.empty()) {
    trace.fail(ErrorCode::invalid_tile,
               fmt::format("this takes a whole tensor, not a tile of {}", shape_text(reference.shape)));
  }
  if (const int actual = ref.rank(); rank != actual) {
    trace.fail(ErrorCode::shape_mismatch, fmt::format("the tile has {} axes, but {} has {}", rank,
                                                      trace.describe(reference.argument), actual));
  }
  return reference;
}

DType Ref::dtype() const { return argument_type(*this).dtype; }
int Ref::rank() const { return argument_type(*this).rank; }

Value Ref::extent(int axis, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  const Reference reference = trace.use(*this);
  lang::check_axis(trace, axis, rank());
  if (!reference.shape.empty()) return trace.wrap(trace.builder().integer(reference.shape[axis]));
  return trace.wrap(trace.builder().parameter({ir::Parameter::Kind::extent, reference.argument, axis}));
}

Ref Ref::tile(std::initializer_list<Operand> index, const Shape& shape, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  lang::check_tile_shape(trace, shape);
  Reference tile = lang::use_tensor(trace, *this, shape.size());
  if (index.size() != shape.size()) {
    trace.fail(ErrorCode::shape_mismatch, fmt::format("the index has {} axes, but the tile of {} has {}",
                                                      index.size(), shape_text(shape), shape.size()));
  }
  tile.shape = shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const ir::ValueId position = lang::index_of(trace, index.begin()[axis], "a tile's index");
    trace.require_same_extent(position, {tile.argument, axis, shape[axis]});
    ir::Builder builder = trace.builder();
    tile.origin.push_back(builder.scalar(position) * shape[axis]);
  }
  return trace.wrap(std::move(tile));
}

TileSequence Ref::tile_row(Operand i, const Shape& shape) const {
  return {tile({i, 0}, shape, i.where()), 1};
}
TileSequence Ref::tile_column(Operand j, const Shape& shape) const {
  return {tile({0, j}, shape, j.where()), 0};
}

Value load(const Ref& tile, SourceLocation where) {
  Trace& trace = Trace::at(where);
  const Reference source = use_tile(trace, tile, "load");
  const ir::Type type{tile.dtype(), source.shape};
  if (source.in_shared != ir::kNoValue) {
    return trace.wrap(trace.builder().value(ir::Op::load_shared, type, {source.in_shared}));
  }
  ir::TensorUse& use = trace.function().launch.uses[source.argument];
  use.is_loaded = true;
  if (!use.is_stored) use.where = trace.where();
  return trace.wrap(trace.builder().value(ir::Op::load, type, source.origin, source.argument));
}

void store(const Ref& tile, Operand value) {
  Trace& trace = Trace::at(value.where());
  const Reference destination = use_tile(trace, tile, "store");
  if (destination.in_shared != ir::kNoValue) {
    trace.fail(ErrorCode::misplaced_operation, "a tile that a pipeline yields cannot be stored to",
               "store to a tile of an output tensor");
  }
  const DType dtype = tile.dtype();
  if (const DType given = lang::dtype_of(trace, value); is_float(given) && !is_float(dtype)) {
    trace.fail(ErrorCode::dtype_mismatch,
               fmt::format("storing {} into {} would drop the fractions", given,
                           trace.describe(destination.argument)),
               fmt::format("pass a float tensor, or store cast(value, {})", dtype));
  }
  std::vector<ir::ValueId> operands = destination.origin;
  operands.insert(operands.begin(), lang::broadcast_to(trace, lang::convert(trace, value, dtype),
                                                       destination.shape, "the tile"));
  trace.builder().effect(ir::Op::store, std::move(operands), destination.argument);
  ir::TensorUse& use = trace.function().launch.uses[destination.argument];
  use.is_stored = true;
  use.where = trace.where();
}

}  // namespace smalt
