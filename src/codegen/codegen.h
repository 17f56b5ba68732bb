#pragma once

#include <string>

#include "ir/ir.h"

namespace smalt::codegen {

/// The PTX of a lowered function. Fills in `function.launch.parameters`.
std::string emit_ptx(ir::Function& function);

}  // namespace smalt::codegen
