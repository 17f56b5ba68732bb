#pragma once

#include "ir/ir.h"

namespace smalt::passes {

/// Turns a traced function into hardware-level IR, verifying it after each pass. passes.cpp has the order.
void lower(ir::Function& function);

/// Replaces reads of a cell that is never assigned with its first value.
void forward_cells(ir::Function& function);

void remove_dead_code(ir::Function& function);

/// Chooses how many warps compute, and their registers, from the accumulators or else the largest tile.
void plan_warps(ir::Function& function);

/// Gives each tile a layout, spreading from accumulators and memory accesses, and converts where two meet.
void infer_layouts(ir::Function& function);

/// Pairs blocks along the axis that lets them share most of what they fetch, and marks those fetches.
void plan_cluster(ir::Function& function);

/// Makes `tiles` a loop of persistent blocks.
void lower_tiles(ir::Function& function);

/// Sends accumulator-shaped stores through stmatrix and TMA, and orders stores that others could observe.
void lower_stores(ir::Function& function);

/// Converts layouts through shared memory.
void lower_conversions(ir::Function& function);

/// Gives each pipeline the stages that it asked for, or a share of the shared memory that is left.
void plan_stages(ir::Function& function);

/// Surrounds each `mma` with its fence, commit and wait, leaving a group in flight where a pipeline allows.
void place_mma_waits(ir::Function& function);

/// Makes each pipeline a ring of buffers and mbarriers, which the loader fills with TMA.
void lower_pipelines(ir::Function& function);

/// Makes each `mma` wgmma instructions and their descriptors.
void lower_mma(ir::Function& function);

/// Gives the loader a copy of the kernel with only its own effects, and starts and ends the block or cluster.
void split_roles(ir::Function& function);

void allocate_shared(ir::Function& function);

/// "98304 for the pipeline at file:line, ...", for messages about shared memory.
std::string shared_memory_users(const ir::Function& function);

/// Where each tile that `pipeline` fetches lies within one stage, in order, followed by the stage's size.
std::vector<int64_t> stage_offsets(const ir::Function& function, const ir::Operation& pipeline);

inline constexpr int kBarrierBytes = 8;
/// Every swizzle pattern repeats after this many bytes.
inline constexpr int kTileAlignment = 1024;

}  // namespace smalt::passes
