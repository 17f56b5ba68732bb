#pragma once

#include "passes/analysis.h"

namespace smalt::passes {

/// Why these warps cannot do a product with wgmma, even with its left operand loaded into registers.
std::string product_obstacle(const ir::Function& function, const Origins& origins,
                             const ir::Operation& product, const ir::Warps& warps);

}  // namespace smalt::passes
