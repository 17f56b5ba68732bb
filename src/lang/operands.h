#pragma once

// The rules that every operation applies to its operands: promotion, broadcasting and tile shapes.

#include <initializer_list>

#include "lang/trace.h"

namespace smalt::lang {

/// The dtype of an operand on its own. A number is `boolean`, `i32`, `i64` or `f32`.
DType dtype_of(Trace& trace, const Operand& operand);

/// The dtype in which operands meet.
DType promote(Trace& trace, std::initializer_list<Operand> operands);

/// The operand as an IR value of `dtype`.
ir::ValueId convert(Trace& trace, const Operand& operand, DType dtype);

/// The operand as an `i32` scalar. `what` names it in the error.
ir::ValueId index_of(Trace& trace, const Operand& operand, std::string_view what);

/// `value` repeated to `shape`. `what` names the shape's owner in the error.
ir::ValueId broadcast_to(Trace& trace, ir::ValueId value, const Shape& shape, std::string_view what);

/// Broadcasts the tiles among `values` to one shape; scalars stay scalars.
void broadcast_together(Trace& trace, std::vector<ir::ValueId>& values);

/// Records an operation on operands that are already of one dtype.
ir::ValueId elementwise(Trace& trace, ir::Op op, std::vector<ir::ValueId> operands);

/// Rejects a tile, and a tensor of another rank than `rank`.
Reference use_tensor(Trace& trace, const Ref& ref, size_t rank);

void check_tile_shape(const Trace& trace, const Shape& shape);
void check_axis(const Trace& trace, int axis, size_t rank);
/// Rejects the dtypes that kernels do not compute in.
void check_dtype(const Trace& trace, DType dtype);

}  // namespace smalt::lang
