#include "passes/chunker.h"

namespace smalt::passes {

using namespace ir;

ValueId Chunker::chunk(ValueId value, const Shape& origin, const Shape& shape, int depth) {
  constexpr int kMaxDepth = 256;  // Keeps the host's stack small; what lies deeper is computed whole.
  Function& function = builder_.function();
  if (function[value].type.shape == shape || function[value].type.is_scalar()) return value;
  const auto key = std::tuple(value, origin, shape);
  if (const auto found = made_.find(key); found != made_.end()) return found->second;

  Operation piece = definitions_.at(value);
  if (depth < kMaxDepth && info(piece.op).kind == OpKind::elementwise) {
    for (ValueId& operand : piece.operands) operand = chunk(operand, origin, shape, depth + 1);
  } else if (piece.op == Op::broadcast) {
    piece.operands[0] = broadcast_source(piece, origin, shape, depth);
  } else if (piece.op == Op::load && should_load_in_chunks(piece)) {
    for (size_t axis = 0; axis < origin.size(); ++axis) {
      piece.operands[axis] = builder_.scalar(piece.operands[axis]) + origin[axis];
    }
  } else {
    piece = {Op::slice, {value}, kNoValue, origin, Role::compute, builder_.where()};
  }
  const ValueId result = function.add_value(
      {.type = {function[value].type.dtype, shape},
       .layout = std::make_shared<layout::Layout>(function[value].layout->cropped(shape))});
  piece.result = result;
  builder_.append(std::move(piece));
  return made_[key] = result;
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
  if (function.launch.uses[load.number()].is_stored) return false;  // It could move past a store.
  const ValueInfo& tile = function[load.result];
  const int registers = tile.layout->register_count() * byte_size(tile.type.dtype) / 4;
  const auto [choice, is_new] = is_loaded_in_chunks_.try_emplace(load.result, registers > spare_registers_);
  if (is_new && !choice->second) spare_registers_ -= registers;
  return choice->second;
}

}  // namespace smalt::passes
