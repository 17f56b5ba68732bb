#pragma once

#include <map>
#include <set>
#include <tuple>

#include "passes/analysis.h"

namespace smalt::passes {

/// Computes a chunk of a tile by repeating the tile's elementwise operations on chunks of their operands. The
/// arithmetic for one chunk then overlaps the store of the last, and needs registers for one chunk only.
class Chunker {
 public:
  /// Loads stay whole, to hide their latency, while they fit in `spare_registers`.
  /// `current_reads` are of accumulators in tensor memory that have not changed since, and are read again in
  /// parts.
  Chunker(ir::Builder& builder, const Origins& origins, int spare_registers,
          const std::set<ir::ValueId>& current_reads)
      : builder_(builder),
        origins_(origins),
        spare_registers_(spare_registers),
        current_reads_(current_reads) {}

  ir::ValueId chunk(ir::ValueId value, const Shape& origin, const Shape& shape, int depth = 0);

 private:
  ir::ValueId broadcast_source(const ir::Operation& broadcast, const Shape& origin, const Shape& shape,
                               int depth);
  ir::ValueId slice(ir::ValueId value, const Shape& origin, const Shape& shape);
  bool should_load_in_chunks(const ir::Operation& load);

  ir::Builder& builder_;
  const Origins& origins_;
  int spare_registers_;
  const std::set<ir::ValueId>& current_reads_;
  std::map<ir::ValueId, bool> is_loaded_in_chunks_;
  std::map<std::tuple<ir::ValueId, Shape, Shape>, ir::ValueId> made_;
};

}  // namespace smalt::passes
