#pragma once

#include "ir/ir.h"

namespace smalt::passes {

/// Turns a traced function into hardware-level IR, verifying it after each pass. passes.cpp has the order.
void lower(ir::Function& function);

/// Replaces reads of a cell that is never assigned with its first value.
void forward_cells(ir::Function& function);

/// Replaces a count that the author keeps of a loop's turns with its index, so that tiles picked by either
/// are seen to be in one place. Drops the bound on an index that the host counted, or that counts up from a
/// constant.
void simplify_indices(ir::Function& function);

/// Makes reductions, products, loops and indexed accesses skip the positions that were loaded from outside a
/// tensor.
void mask_padding(ir::Function& function);

void remove_dead_code(ir::Function& function);

// These two make the code the same in whatever order the author's language evaluates and assigns.

/// Between one loop or branch and the next, reads each cell at most once, first, and assigns it once, last.
void sink_assignments(ir::Function& function);
/// Puts the operations of each expression in an order that depends only on its structure.
void order_expressions(ir::Function& function);

/// Rejects what the loader could not do ahead of the compute warps.
void check_fetches(ir::Function& function);

/// Puts the accumulators in tensor memory, if tcgen05 can do every `mma`.
void select_tcgen05(ir::Function& function);

/// Chooses how many warps compute, and their registers, from the accumulators or else the largest tile.
void plan_warps(ir::Function& function);

/// Leaves `mma` where wgmma can do it, and makes it `mma_sync` elsewhere.
void select_mma(ir::Function& function);

/// Gives each tile a layout, spreading from accumulators, pins and memory, and converts where two meet.
void infer_layouts(ir::Function& function);

/// Pairs blocks along the axis that lets them share most of what they fetch, and marks those fetches.
void plan_cluster(ir::Function& function);

/// Sends accumulator-shaped stores through stmatrix and TMA, and orders stores that others could observe.
void lower_stores(ir::Function& function);

/// Makes `tiles` a loop of persistent blocks.
void lower_tiles(ir::Function& function);

/// Leaves only reductions and scans that stay within a warp.
void lower_reductions(ir::Function& function);

/// Gives shared memory to the conversions, slices and reshapes that move elements between warps.
void lower_exchanges(ir::Function& function);

/// Cuts each `mma_sync` along K, and loads the fragments of its operands.
void lower_mma_sync(ir::Function& function);

/// Gives those accumulators columns and barriers, and their products to an issuer thread.
void lower_accumulators(ir::Function& function);

/// Hands each stage back after its last use.
void place_releases(ir::Function& function);

/// Gives each ring the stages that it asked for, or a share of the shared memory that is left.
void plan_stages(ir::Function& function);

/// Surrounds each `mma` with its fence and commit, and waits as late as its accumulator and stages allow.
void place_mma_waits(ir::Function& function);

/// Makes each ring buffers and mbarriers, with the loader's copies.
void lower_rings(ir::Function& function);

/// Makes each `mma_async` wgmma instructions and their descriptors.
void lower_wgmma(ir::Function& function);

/// Makes products and copies in tensor memory tcgen05 instructions and their descriptors.
void lower_tcgen05(ir::Function& function);

/// Makes turns a pair of named barriers.
void lower_turns(ir::Function& function);

/// Gives the loader and the issuer copies of the kernel with only their own effects, and starts and ends the
/// block or cluster.
void split_roles(ir::Function& function);

void allocate_shared(ir::Function& function);

/// "98304 for the pipeline at file:line, ...", for messages about shared memory.
std::string shared_memory_users(const ir::Function& function);

/// Of one tile. More could only spill, and would make compiles slow.
inline constexpr int kMaxTileRegisters = 512;
inline constexpr int kIssuerRegisters = 40;
/// Every swizzle pattern repeats after this many bytes.
inline constexpr int kTileAlignment = 1024;

}  // namespace smalt::passes
