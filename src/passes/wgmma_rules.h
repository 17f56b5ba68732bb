#pragma once

#include "passes/analysis.h"

namespace smalt::passes {

/// Why wgmma cannot read a shared view as an operand whose K is along `depth_axis`. Empty if it can.
std::string operand_obstacle(const ir::Function& function, const ir::View& view, int depth_axis);

/// Why these warps cannot do a product with wgmma, even with its left operand loaded into registers.
std::string product_obstacle(const ir::Function& function, const Origins& origins,
                             const ir::Operation& product, const ir::Warps& warps);

}  // namespace smalt::passes
