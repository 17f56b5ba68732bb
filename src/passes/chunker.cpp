#include "passes/chunker.h"

#include "layout/algebra.h"
#include "support/diagnostics.h"

namespace smalt::passes {
namespace {

using namespace ir;

Layout cropped(const Layout& whole, const Shape& origin, const Shape& shape) {
  std::optional<Layout> part = layout::crop(whole, origin, shape);
  if (!part) internal_error("a chunk of a store is not whole registers");
  return std::move(*part);
}

}  // namespace

ValueId Chunker::chunk(ValueId value, const Shape& origin, const Shape& shape, int depth) {
  constexpr int kMaxDepth = 256;  // Keeps the host's stack small; what lies deeper is computed whole.
  Function& function = builder_.function();
  if (function[value].type.shape == shape || function[value].type.is_scalar()) return value;
  const auto key = std::tuple(value, origin, shape);
  if (const auto found = made_.find(key); found != made_.end()) return found->second;

  Operation piece = *origins_.of(value);
  if (depth < kMaxDepth && info(piece.op).kind == OpKind::elementwise) {
    for (ValueId& operand : piece.operands) operand = chunk(operand, origin, shape, depth + 1);
  } else if (piece.op == Op::broadcast) {
    piece.operands[0] = broadcast_source(piece, origin, shape, depth);
  } else if (current_reads_.contains(value)) {
    std::tie(piece.op, piece.attribute) = std::pair(Op::read_part, origin);
  } else if (piece.op == Op::load && should_load_in_chunks(piece)) {
    piece.operands[0] = origins_.view(piece.operands[0]).part(builder_, origin, shape).pack(builder_);
  } else {
    return made_[key] = slice(value, origin, shape);
  }
  const ValueId result = piece.result =
      builder_.laid_out(function.add_value({{function[value].type.dtype, shape}}),
                        cropped(*function[value].layout, origin, shape));
  builder_.append(std::move(piece));
  return made_[key] = result;
}

ValueId Chunker::slice(ValueId value, const Shape& origin, const Shape& shape) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Type type = builder_.function()[value].type;
    if (std::exchange(type.shape[axis], shape[axis]) == shape[axis]) continue;
    const Layout layout = cropped(*builder_.function()[value].layout, origin, type.shape);
    value = builder_.laid_out(
        builder_.value(Op::slice, type, {value, builder_.integer(origin[axis])}, Shape{axis, 1}), layout);
  }
  return value;
}

ValueId Chunker::broadcast_source(const Operation& broadcast, const Shape& origin, const Shape& shape,
                                  int depth) {
  const auto& sources = std::get<Shape>(broadcast.attribute);
  Shape source_shape = builder_.function()[broadcast.operands[0]].type.shape;
  Shape source_origin(source_shape.size());
  for (size_t axis = 0; axis < sources.size(); ++axis) {
    if (sources[axis] < 0) continue;
    source_shape[sources[axis]] = shape[axis];
    source_origin[sources[axis]] = origin[axis];
  }
  return chunk(broadcast.operands[0], source_origin, source_shape, depth + 1);
}

bool Chunker::should_load_in_chunks(const Operation& load) {
  const Function& function = builder_.function();
  const int argument = function[load.operands[0]].view->argument;
  if (argument == kShared || function.launch.uses[argument].is_stored)
    return false;  // It could move past a store.
  const ValueInfo& tile = function[load.result];
  const int registers = tile.layout->register_count() * byte_size(tile.type.dtype) / 4;
  const auto [choice, is_new] = is_loaded_in_chunks_.try_emplace(load.result, registers > spare_registers_);
  if (is_new && !choice->second) spare_registers_ -= registers;
  return choice->second;
}

}  // namespace smalt::passes
