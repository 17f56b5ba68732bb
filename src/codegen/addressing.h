#pragma once

#include "codegen/tile_access.h"

namespace smalt::codegen {

/// Addresses a view for threads whose first positions in it are `first`, as `threads` makes them. The view's
/// own limits, and a tensor's extents, are added to `bounds` if that is given.
Addressing address_view(Emitter& emitter, const ir::View& view, const Digits& threads,
                        const std::vector<Term>& first, Bounds* bounds);

}  // namespace smalt::codegen
