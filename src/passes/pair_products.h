#pragma once

#include "passes/stages.h"

namespace smalt::passes {

/// Makes every product one of both blocks, each of which fetches half of the right operand, if those operands
/// are marked for multicast and serve nothing else. The blocks must reach the same products.
void pair_products(ir::Function& function);

}  // namespace smalt::passes
