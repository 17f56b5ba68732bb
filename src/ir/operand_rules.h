#pragma once

// What wgmma and tcgen05 can read from shared memory.

#include "ir/view.h"

namespace smalt::ir {

/// Why a matrix descriptor cannot describe the view, for instructions that take `step_bytes` of K. Empty if
/// it can.
std::string operand_obstacle(const Function& function, const View& view, int depth_axis, int step_bytes = 32);

/// N is a multiple of this in a tcgen05 product with this right operand.
int tcgen05_column_step(const Function& function, const View& right, bool is_collective);

/// The columns of tensor memory that one sparse instruction's metadata takes.
inline int metadata_columns(DType operand) { return byte_size(operand) == 1 ? 2 : 1; }

}  // namespace smalt::ir
