#pragma once

#include <cstdint>
#include <string_view>

// Every operation of the IR: X(name, operand count or -1, kind). The comments give
// result = (operands) {attribute}. A tile is spread over the block's compute threads by its layout.
#define SMALT_OPCODES(X)                                                                              \
  /* Element by element, on scalars or tiles of one shape. An operand of a tile operation may be a */ \
  /* scalar. 16-bit floats are only moved, selected and cast. Integer division truncates. */          \
  X(add, 2, elementwise)                                                                              \
  X(subtract, 2, elementwise)                                                                         \
  X(multiply, 2, elementwise)                                                                         \
  X(divide, 2, elementwise)                                                                           \
  X(remainder, 2, elementwise)                                                                        \
  X(minimum, 2, elementwise)                                                                          \
  X(maximum, 2, elementwise)                                                                          \
  X(fma, 3, elementwise)                                                                              \
  X(negate, 1, elementwise)                                                                           \
  X(abs, 1, elementwise)                                                                              \
  X(exp2, 1, elementwise)                                                                             \
  X(log2, 1, elementwise)                                                                             \
  X(sqrt, 1, elementwise)                                                                             \
  X(reciprocal, 1, elementwise)                                                                       \
  X(bit_and, 2, elementwise)                                                                          \
  X(bit_or, 2, elementwise)                                                                           \
  X(bit_xor, 2, elementwise)                                                                          \
  X(shift_left, 2, elementwise)                                                                       \
  X(shift_right, 2, elementwise)                                                                      \
  X(equal, 2, elementwise)                                                                            \
  X(not_equal, 2, elementwise)                                                                        \
  X(less, 2, elementwise)                                                                             \
  X(less_equal, 2, elementwise)                                                                       \
  X(select, 3, elementwise) /* (condition, if true, if false) */                                      \
  X(cast, 1, elementwise)                                                                             \
  /* Shapes. */                                                                                       \
  X(iota, 0, pure)           /* {axis}: each element's position along the axis */                     \
  X(broadcast, 1, pure)      /* {for each axis of the result, the operand's axis or -1} */            \
  X(slice, 1, pure)          /* {origin} */                                                           \
  X(convert_layout, 1, pure) /* the same elements in the result's layout */                           \
  /* State and control. A body runs in the scope of its operation. */                                 \
  X(parameter, 0, pure)   /* {Parameter} */                                                           \
  X(variable, 1, pure)    /* cell = (initial value) */                                                \
  X(read, 1, pure)        /* (cell) */                                                                \
  X(write, 2, assignment) /* (cell, value) */                                                         \
  X(loop, 3, control)     /* index = (begin, end, positive step) */                                   \
  X(when, 1, control)     /* (scalar condition) */                                                    \
  X(exit, 0, effect)      /* ends the thread */                                                       \
  /* Memory. Positions outside a tensor load as zero and are not stored. */                           \
  X(load, -1, pure)          /* (origin...) {tensor} */                                               \
  X(store, -1, effect)       /* (value, origin...) {tensor} */                                        \
  X(shared_address, 0, pure) /* {buffer} */                                                           \
  X(shared_tile, 1, pure)    /* (address): a tile in shared memory */                                 \
  X(load_shared, 1, pure)    /* (shared tile) */                                                      \
  X(store_shared, 2, effect) /* (value, shared tile) */                                               \
  /* Tile level: the passes lower these to the rest. */                                               \
  X(tiles, 0, control)        /* the body runs for each tile of Function::grid */                     \
  X(tile_index, 0, pure)      /* {axis} */                                                            \
  X(pipeline, 1, control)     /* step = (step count) {stages, or 0 for all that fit} */               \
  X(fetch, 2, pure)           /* shared tile = (origin...) {tensor}, loaded ahead by its pipeline */  \
  X(fetch_multicast, 2, pure) /* likewise, when all blocks of the cluster want the same tile */       \
  X(mma, 3, effect)           /* (accumulator cell, shared tile, shared tile) */                      \
  /* Hardware level. Barriers are the shared addresses of mbarriers. */                               \
  X(thread_index, 0, pure)                                                                            \
  X(warp_index, 0, pure)                                                                              \
  X(block_index, 0, pure)                                                                             \
  X(block_count, 0, pure)                                                                             \
  X(cluster_rank, 0, pure)                                                                            \
  X(elect, 0, pure)            /* true in one lane of the warp, always the same one */                \
  X(map_shared, 2, pure)       /* (address, cluster rank): the same place in another block */         \
  X(take_registers, 0, effect) /* {count that each thread then has} */                                \
  X(give_registers, 0, effect) /* {likewise} */                                                       \
  X(sync_warp, 0, effect)                                                                             \
  X(sync_compute, 0, effect) /* all compute threads */                                                \
  X(sync_block, 0, effect)                                                                            \
  X(sync_cluster, 0, effect) /* {1 if it orders memory, 0 if only barrier initialisation} */          \
  X(fence_async_proxy, 0, effect)                                                                     \
  X(fence_barrier_init, 0, effect)                                                                    \
  X(barrier_init, 1, effect) /* (barrier) {arrivals} */                                               \
  X(barrier_wait, 2, effect) /* (barrier, parity) */                                                  \
  X(barrier_arrive, 1, effect)                                                                        \
  X(barrier_arrive_remote, 1, effect)                                                                 \
  X(barrier_expect, 1, effect) /* (barrier) {bytes}: arrives too */                                   \
  X(prefetch_tensor_map, 1, effect)                                                                   \
  X(tma_load, -1, effect)  /* (map, address, barrier, coordinates...) {multicast mask or 0} */        \
  X(tma_store, -1, effect) /* (map, address, coordinates...), innermost first */                      \
  X(tma_commit, 0, effect)                                                                            \
  X(tma_wait_read, 0, effect) /* {groups that may stay pending} */                                    \
  X(descriptor, 1, pure)      /* (low word) {high word}: a matrix descriptor */                       \
  X(wgmma_fence, 0, effect)                                                                           \
  X(wgmma, 3, effect) /* (accumulator cell, descriptor, descriptor) {WgmmaForm} */                    \
  X(wgmma_commit, 0, effect)                                                                          \
  X(wgmma_wait, 0, effect) /* {groups that may stay pending} */

namespace smalt::ir {

enum class Op : uint8_t {
#define SMALT_ENUMERATOR(name, operands, kind) name,
  SMALT_OPCODES(SMALT_ENUMERATOR)
#undef SMALT_ENUMERATOR
};

/// What keeps an operation alive.
enum class OpKind : uint8_t {
  elementwise,  ///< A use of its result.
  pure,         ///< Likewise, though it may read memory or a cell, so it cannot move freely.
  assignment,   ///< A use of its cell.
  control,      ///< Anything alive in its body.
  effect,       ///< Always alive.
};

struct OpInfo {
  std::string_view name;
  int operand_count;
  OpKind kind;
};

inline constexpr OpInfo kOpInfo[] = {
#define SMALT_ROW(name, operands, kind) {#name, operands, OpKind::kind},
    SMALT_OPCODES(SMALT_ROW)
#undef SMALT_ROW
};

constexpr const OpInfo& info(Op op) { return kOpInfo[static_cast<int>(op)]; }

constexpr bool is_fetch(Op op) { return op == Op::fetch || op == Op::fetch_multicast; }
constexpr bool is_comparison(Op op) { return op >= Op::equal && op <= Op::less_equal; }

}  // namespace smalt::ir
