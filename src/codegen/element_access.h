#pragma once

#include "codegen/emitter.h"

namespace smalt::codegen {

/// For each of a thread's elements of `shaped`, whether `mask` holds there and the element exists. With
/// `only_once`, that is true in one of the threads that hold a copy. A number stands for "always".
std::vector<Term> active_elements(Emitter& emitter, ir::ValueId shaped, ir::ValueId mask, bool only_once);

}  // namespace smalt::codegen
