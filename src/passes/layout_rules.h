#pragma once

// The layouts in which an operation's tiles fit each other, so that no element changes threads.

#include "ir/ir.h"

namespace smalt::passes {

/// Of the result, given that of the operands. Empty where none follows.
std::optional<Layout> result_layout(const ir::Function& function, const ir::Operation& operation,
                                    const Layout& operand);

/// Of operand `index`, given that of the result, or of a product's accumulator.
std::optional<Layout> operand_layout(const ir::Function& function, const ir::Operation& operation,
                                     size_t index, const Layout& result);

/// Whether a slice, concatenation or reshape only renames the registers of its operands, as they are laid
/// out.
bool is_renaming(const ir::Function& function, const ir::Operation& operation);

}  // namespace smalt::passes
