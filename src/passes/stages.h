#pragma once

// What the passes know of rings and their stages.

#include "passes/analysis.h"

namespace smalt::passes {

/// Whether the loader fetches a view of a tensor with TMA, and not with copies by all its threads.
bool is_fetched_by_tma(const ir::Function& function, const ir::View& view);

/// Where each tile that `acquire` fetches lies within its stage, in order, followed by the stage's size.
std::vector<int64_t> stage_offsets(const ir::Function& function, const Origins& origins,
                                   const ir::Operation& acquire);

/// For each stage's number, and each address or view within a stage, that stage.
std::unordered_map<ir::ValueId, ir::ValueId> stages_of_values(const ir::Function& function);

struct RingFacts {
  int64_t stage_bytes = 0;  ///< 0 for a ring that fetches nothing.
  bool has_tma = false;
  bool has_thread_copies = false;
  bool has_ordinary_reads = false;
  bool has_issued_reads = false;  ///< By tcgen05.
  bool has_multicast = false;
};

std::vector<RingFacts> ring_facts(const ir::Function& function, const Origins& origins);

}  // namespace smalt::passes
