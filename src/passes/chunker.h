#pragma once

#include <map>
#include <tuple>

#include "passes/analysis.h"

namespace smalt::passes {

/// Computes a chunk of a tile by repeating the tile's elementwise operations on chunks of their operands. The
/// arithmetic for one chunk then overlaps the store of the last, and needs registers for one chunk only.
class Chunker {
 public:
  /// Loads stay whole, to hide their latency, while they fit in `spare_registers`.
  Chunker(ir::Builder& builder, const Origins& origins, int spare_registers)
      : builder_(builder), origins_(origins), spare_registers_(spare_registers) {}

  ir::ValueId chunk(ir::ValueId value, const Shape& origin, const Shape& shape, int depth = 0);

 private:
  ir::ValueId broadcast_source(const ir::Operation& broadcast, const Shape& origin, const Shape& shape,
                               int depth);
  ir::ValueId slice(ir::ValueId value, const Shape& origin, const Shape& shape);
  bool should_load_in_chunks(const ir::Operation& load);

  ir::Builder& builder_;
  const Origins& origins_;
  int spare_registers_;
  std::map<ir::ValueId, bool> is_loaded_in_chunks_;
  std::map<std::tuple<ir::ValueId, Shape, Shape>, ir::ValueId> made_;
};

}  // namespace smalt::passes
