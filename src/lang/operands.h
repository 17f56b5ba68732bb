#pragma once

// The rules that every operation applies to its operands: promotion, broadcasting and tile shapes.

#include <initializer_list>

#include "lang/trace.h"

namespace smalt::lang {

/// The dtype of an operand on its own. A number is `boolean`, `i32`, `i64` or `f32`.
DType dtype_of(Trace& trace, const Operand& operand);

/// The dtype in which operands meet.
DType promote(Trace& trace, std::initializer_list<Operand> operands);

/// The dtype of the result of arithmetic on `dtype`, and the one in which that is computed.
DType arithmetic_dtype(DType dtype);
DType working_dtype(DType dtype);

/// The operand as an IR value of its own dtype.
ir::ValueId value_of(Trace& trace, const Operand& operand);
/// The operand as an IR value of `dtype`.
ir::ValueId convert(Trace& trace, const Operand& operand, DType dtype);

inline bool is_value(const Operand& operand) {
  return std::holds_alternative<const Value*>(operand.content());
}
inline bool is_wider_than_index(DType dtype) { return dtype == u32 || bit_size(dtype) == 64; }

/// The operand as an `i32` scalar. `what` names it in the error.
ir::ValueId index_of(Trace& trace, const Operand& operand, std::string_view what);
/// Integers as `i32`, where those that would wrap around stay far outside any tensor.
ir::ValueId saturated_index(Trace& trace, ir::ValueId value);

/// `value` repeated to `shape`. `what` names the shape's owner in the error.
ir::ValueId broadcast_to(Trace& trace, ir::ValueId value, const Shape& shape, std::string_view what);

/// Broadcasts the tiles among `values` to one shape, and returns it; scalars stay scalars.
Shape broadcast_together(Trace& trace, std::vector<ir::ValueId>& values);

/// Records an operation on operands that are already of one dtype.
ir::ValueId elementwise(Trace& trace, ir::Op op, std::vector<ir::ValueId> operands);

/// The tile of `size` at `index` along one axis of a view. With `may_pass_end`, it is masked even if wholly
/// outside.
Ref step_along(const Ref& matrix, int axis, const Value& index, int64_t size, bool may_pass_end);

void check_tile_shape(const Trace& trace, const Shape& shape);
ir::ValueId condition_of(Trace& trace, const Operand& condition);
/// Rejects `what` on a target without the feature.
void require_feature(const Trace& trace, bool (TargetLimits::*has_feature)() const, std::string_view what,
                     std::string fix);

// Each returns its argument in the form that the IR takes, or rejects it.
int64_t in_range(const Trace& trace, int64_t number, int64_t lowest, int64_t highest, std::string_view what);
int axis_of(const Trace& trace, int axis, size_t rank);
std::vector<int> permutation_of(const Trace& trace, std::vector<int> order, size_t rank);
Shape reshaped_shape(const Trace& trace, const Shape& before, Shape after);

}  // namespace smalt::lang
