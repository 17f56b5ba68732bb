#pragma once

#include <cstdint>
#include <string_view>

// Every operation of the IR: X(name, operand count or -1, kind). The comments give
// result = (operands) {attribute}. A tile is spread over the threads of its role by its layout.
// clang-format off
#define SMALT_OPCODES(X) \
  /* Element by element, on scalars or tiles of one shape; an operand of a tile operation may be a scalar. */ \
  /* Types narrower than 32 bits are only moved, selected and cast. Integer division truncates. */ \
  X(add, 2, elementwise) \
  X(subtract, 2, elementwise) \
  X(multiply, 2, elementwise) \
  X(divide, 2, elementwise) \
  X(remainder, 2, elementwise) \
  X(minimum, 2, elementwise) \
  X(maximum, 2, elementwise) \
  X(fma, 3, elementwise) \
  X(negate, 1, elementwise) \
  X(abs, 1, elementwise) \
  X(copysign, 2, elementwise)      /* (sign, magnitude) */ \
  X(round, 1, elementwise) \
  X(floor, 1, elementwise) \
  X(ceil, 1, elementwise) \
  X(exp2, 1, elementwise) \
  X(log2, 1, elementwise) \
  X(sin, 1, elementwise)           /* of an angle from -pi to pi */ \
  X(cos, 1, elementwise) \
  X(sqrt, 1, elementwise) \
  X(rsqrt, 1, elementwise) \
  X(reciprocal, 1, elementwise) \
  X(bit_and, 2, elementwise) \
  X(bit_or, 2, elementwise) \
  X(bit_xor, 2, elementwise) \
  X(shift_left, 2, elementwise) \
  X(shift_right, 2, elementwise) \
  X(leading_zeros, 1, elementwise) /* of 32 bits */ \
  X(count_ones, 1, elementwise) \
  X(bound_index, 2, elementwise)   /* (index, most): the smaller, taken as unsigned */ \
  X(equal, 2, elementwise) \
  X(not_equal, 2, elementwise) \
  X(less, 2, elementwise) \
  X(less_equal, 2, elementwise) \
  X(select, 3, elementwise)        /* (condition, if true, if false) */ \
  X(cast, 1, elementwise)          /* {Rounding} */ \
  X(reinterpret, 1, elementwise)   /* the same bits as another dtype */ \
  /* Shapes. After layout inference, each of the first five only renames registers. */ \
  X(broadcast, 1, pure)            /* {for each axis of the result, the operand's axis or -1} */ \
  X(slice, 2, pure)                /* (tile, start) {axis, step} */ \
  X(concatenate, -1, pure)         /* {axis} */ \
  X(reshape, 1, pure) \
  X(repack, 1, pure)               /* {axis}: the same bits as elements of another width */ \
  X(iota, 0, pure)                 /* {axis}: each element's position along the axis */ \
  X(reduce, 1, pure)               /* {Fold}: keeps the axis; once lowered, one element for each warp */ \
  X(scan, 1, pure)                 /* {Fold} */ \
  X(pin_layout, 1, pure)           /* {Pin} */ \
  X(convert_layout, -1, pure)      /* (tile) or, through shared memory, (tile, address) */ \
  /* Padding: the positions of a tile that were loaded from outside a tensor. */ \
  X(mark_padding, 2, pure)         /* (tile, true where it is not padding) */ \
  X(fill_padding, -1, pure)        /* (tile, scalar), or (tile) to forget which positions are padding */ \
  X(mark_update, 2, pure)          /* (cell, tile): what it holds after an assignment that has no `write` */ \
  /* State and control. */ \
  X(parameter, 0, pure)            /* {Parameter} */ \
  X(variable, -1, pure)            /* cell = (initial value), or () to leave it unset */ \
  X(read, 1, pure)                 /* (cell) */ \
  X(write, 2, assignment)          /* (cell, value) */ \
  X(read_part, 1, pure)            /* (accumulator in tensor memory) {origin} */ \
  X(write_part, 2, effect)         /* (accumulator in tensor memory, value) {origin} */ \
  X(loop, 3, control)              /* index = (begin, end, positive step) */ \
  X(repeat, 0, control)            /* until a break_unless in its body */ \
  X(break_unless, 1, assignment)   /* (scalar condition) */ \
  X(when, 1, control)              /* (scalar condition) */ \
  X(one_thread, 0, control)        /* {1 for one in each warp, 0 for one in the role}: always the same */ \
  X(role, 0, control)              /* {Warps}: these threads run the body and then end */ \
  X(print, -1, effect)             /* (mask, values...) {printf format} */ \
  X(inline_ptx, -1, elementwise)   /* {text} */ \
  X(volatile_ptx, -1, effect)      /* (scalars...) {text} */ \
  /* Memory. Positions outside a view's bounds load as zero and are not stored. */ \
  X(shared_address, 0, pure)       /* {buffer} */ \
  X(view, -1, pure)                /* see ir/view.h */ \
  X(load, 1, pure)                 /* (view) */ \
  X(store, 2, effect)              /* (value, view) */ \
  X(load_at, 2, pure)              /* (addresses, mask) {Access} */ \
  X(store_at, 3, effect)           /* (addresses, mask, value) {Access} */ \
  X(atomic_at, -1, effect)         /* old value = (addresses, mask, values...) {Access} */ \
  /* Tile level: the passes lower these to the rest. */ \
  X(tiles, 0, control)             /* the body runs for each tile of LaunchPlan::grid */ \
  X(tile_index, 0, pure)           /* {axis} */ \
  X(acquire, -1, pure)             /* stage = (views...) {Fetch}: waits until the loader has brought them */ \
  X(stage_address, 1, pure)        /* (stage) {which of its views} */ \
  X(release, 2, effect)            /* (stage, whether to) {ring} */ \
  X(mma, 3, effect)                /* (accumulator cell, tile or shared view, the same) */ \
  X(take_turn, 0, effect)          /* waits until the other warpgroup has passed its turn */ \
  X(pass_turn, 0, effect) \
  /* Hardware level. Barriers are the shared addresses of mbarriers. */ \
  X(thread_index, 0, pure)         /* within the role */ \
  X(warp_index, 0, pure)           /* within the role */ \
  X(block_index, 0, pure) \
  X(block_count, 0, pure) \
  X(cluster_rank, 0, pure) \
  X(map_shared, 2, pure)           /* (address, cluster rank): the same place in another block */ \
  X(sync_warp, 0, effect) \
  X(sync_role, 0, effect)          /* {1 if the author wrote it} */ \
  X(sync_block, 0, effect) \
  X(sync_cluster, 0, effect)       /* {1 if it orders memory, 0 if only barrier initialisation} */ \
  X(sync_named, 1, effect)         /* (barrier number) {threads} */ \
  X(arrive_named, 1, effect)       /* (barrier number) {threads} */ \
  X(fence_async_proxy, 0, effect) \
  X(fence_barrier_init, 0, effect) \
  X(barrier_init, 1, effect)       /* (barrier) {arrivals} */ \
  X(barrier_wait, 2, effect)       /* (barrier, parity) {1 to acquire from the whole cluster, or kRelaxedInCluster} */ \
  X(barrier_test, 2, pure)         /* (barrier, parity) */ \
  X(barrier_arrive, 1, effect) \
  X(barrier_arrive_remote, 1, effect) /* (barrier) {1 to release to the whole cluster, or kRelaxedInCluster} */ \
  X(barrier_expect, 1, effect)     /* (barrier) {bytes}: arrives too */ \
  X(store_async, 3, effect)        /* (value, view in another block, barrier there) */ \
  X(cp_async, 2, effect)           /* (shared view, view of a tensor) */ \
  X(cp_async_arrive, 1, effect)    /* (barrier) {1 to delay the phase but not count}: when the copies have landed */ \
  X(cp_async_commit, 0, effect) \
  X(cp_async_wait, 0, effect)      /* {groups that may stay pending} */ \
  X(prefetch_tensor_map, 1, effect) \
  X(edit_tensor_map, -1, effect)   /* (staging, destination, address, extents...) {Parameter} */ \
  X(acquire_tensor_map, 1, effect) \
  X(tma_load, -1, effect)          /* (map, address, barrier, coordinates...) {Tma}, innermost first */ \
  X(tma_store, -1, effect)         /* (map, address, coordinates...) {Tma} */ \
  X(tma_prefetch, -1, effect)      /* (map, coordinates...) {Tma} */ \
  X(tma_commit, 0, effect) \
  X(tma_wait_read, 0, effect)      /* {groups that may stay pending} */ \
  X(tma_wait, 0, effect)           /* {groups that may stay pending} */ \
  X(mma_sync, 3, effect)           /* the same as mma; once lowered, tiles of one instruction's depth */ \
  X(mma_async, 3, effect)          /* (accumulator cell, tile or shared view, shared view) {1 to overwrite} */ \
  X(descriptor, 1, pure)           /* (low word) {high word}: a matrix descriptor */ \
  X(wgmma_fence, 0, effect) \
  X(wgmma, 3, effect)              /* (accumulator cell, tile or descriptor, descriptor) {WgmmaForm} */ \
  X(wgmma_commit, 0, effect) \
  X(wgmma_wait, 0, effect)         /* {groups that may stay pending} */ \
  /* Tensor memory, by 32-bit addresses. */ \
  X(tensor_allocate, 1, effect)    /* (shared address for its start) {columns} */ \
  X(tensor_locate, 1, effect)      /* (that shared address): gives tensor_base its value */ \
  X(tensor_base, 0, pure) \
  X(tensor_free, 0, effect)        /* {columns} */ \
  X(tensor_load, 1, pure)          /* (address) {TensorAccess}: waits for the registers */ \
  X(tensor_store, 2, effect)       /* (tile, address) {TensorAccess} */ \
  X(tensor_wait_stores, 0, effect) \
  X(tensor_copy, 2, effect)        /* (address, shared view of one instruction's shape) */ \
  X(tensor_product, -1, effect)    /* (address, shared view or address, shared view, whether to accumulate, */ \
                                   /*  [metadata], [scales, scales]) {Tcgen05Form} */ \
  X(tcgen05_copy, 2, effect)       /* (address, descriptor) {shape} */ \
  X(tcgen05_mma, -1, effect)       /* the instruction's own operands {Tcgen05Kind} */ \
  X(tcgen05_commit, 1, effect)     /* (barrier) {1 to arrive in both blocks of the pair} */ \
  X(tcgen05_fence_before, 0, effect) \
  X(tcgen05_fence_after, 0, effect) \
  X(try_steal, 2, effect)          /* (shared address of the answer, barrier) */ \
  X(stolen_block, 1, pure)         /* (shared address of the answer) */ \
  X(wait_for_prior_kernel, 0, effect) \
  X(launch_next_kernel, 0, effect)
// clang-format on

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
  assignment,   ///< A use of its cell, or the loop that it ends.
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

constexpr bool is_comparison(Op op) { return op >= Op::equal && op <= Op::less_equal; }
constexpr bool is_loop(Op op) { return op == Op::loop || op == Op::repeat || op == Op::tiles; }
/// Whether the first operand is an accumulator that the operation adds to.
constexpr bool is_product(Op op) {
  return op == Op::mma || op == Op::mma_sync || op == Op::mma_async || op == Op::wgmma;
}
constexpr bool is_element_access(Op op) { return op >= Op::load_at && op <= Op::atomic_at; }
/// Whether each thread works on the same positions of all the operation's tiles.
constexpr bool is_pointwise(Op op) {
  return info(op).kind == OpKind::elementwise || is_element_access(op) || op == Op::print;
}

}  // namespace smalt::ir
