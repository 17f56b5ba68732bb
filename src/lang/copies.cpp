#include <smalt/blackwell.h>

#include "ir/tma.h"
#include "lang/operands.h"
#include "support/diagnostics.h"
#include "support/tensor_map.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Reference;
using lang::Trace;

/// The two ends of a copy.
struct Ends {
  Ends(const Trace& trace, const Ref& tensor, const Ref& staged, std::string_view operation)
      : global(trace.use(tensor)), shared(trace.use(staged)) {
    plain_view(trace, global, operation, false);
    plain_view(trace, shared, operation, true);
    if (global.shape == shared.shape && global.dtype == shared.dtype) return;
    trace.fail(global.shape == shared.shape ? ErrorCode::dtype_mismatch : ErrorCode::shape_mismatch,
               fmt::format("{} copies between a tile of {} {} and a shared view of {} {}", operation,
                           shape_text(global.shape), global.dtype, shape_text(shared.shape), shared.dtype),
               fmt::format("make the shared view {} {}", shape_text(global.shape), global.dtype));
  }

  Reference global;
  Reference shared;
};

Trace& trace_for_tma(SourceLocation where) {
  Trace& trace = Trace::at(where);
  lang::require_feature(trace, &TargetLimits::has_tma, "TMA", "use pipeline() and store(), or cp_async()");
  if (!trace.is_inside(Op::one_thread)) {
    trace.fail(ErrorCode::misplaced_operation, "every thread would issue this TMA operation",
               "put it within one_thread()");
  }
  return trace;
}

ir::TmaCopy plan_copy(Trace& trace, const Reference& global, const ir::View& shared, bool is_store,
                      int sharers, bool has_own_map) {
  ir::TmaCopy copy(trace.function(), global, shared, is_store, sharers, has_own_map);
  if (!copy.obstacle().empty()) {
    trace.fail(
        ErrorCode::misaligned_tensor,
        fmt::format("TMA cannot copy this tile of {}: {}", global.describe(trace, true), copy.obstacle()),
        "use pipeline(), load() or store(), which take any view");
  }
  return copy;
}

ir::ValueId map_of(Trace& trace, const ir::TmaCopy& copy, const TmaOptions& options) {
  return options.tensor_map ? lang::convert(trace, *options.tensor_map, i64)
                            : trace.builder().parameter(copy.map()).id;
}

void wait(Op op, Trace& trace, int pending) {
  trace.builder().effect(op, {}, lang::in_range(trace, pending, 0, 63, "the count of pending groups"));
}

/// Four rows at a time: a gather if there is a barrier, and else a scatter.
void copy_rows(const Ref& columns, const Operands& rows, const Ref& staged, const Barrier* barrier,
               SourceLocation where) {
  constexpr int kRows = 4;
  const std::string_view name = barrier != nullptr ? "tma_gather" : "tma_scatter";
  lang::require_feature(Trace::at(where), &TargetLimits::has_tcgen05, name,
                        "use gather() and scatter(), which work on every target");
  Trace& trace = trace_for_tma(where);
  const Trace::PinnedLocation pinned(trace);
  const Reference matrix = trace.use(columns);
  const ir::View shared = plain_view(trace, trace.use(staged), name, true);
  if (matrix.shape.size() != 2 || !matrix.axes[0].is_whole || matrix.form.axes[0].base_axis != 0 ||
      matrix.origin.size() != 2 || shared.shape.size() != 2 || shared.shape[0] != std::ssize(rows) ||
      rows.size() % kRows != 0) {
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("{} takes some columns of a whole row-major matrix, and a shared matrix with a "
                           "row for each of a multiple of 4 "
                           "indices, not {}, {} and {} indices",
                           name, matrix.describe(trace), shape_text(shared.shape), rows.size()),
               "pass matrix.slice(1, start, width), and as many rows as indices");
  }
  // The map's box is one row of a panel.
  const Ends ends(trace, columns.slice(0, 0, 1), staged.slice(0, 0, 1), name);
  const ir::TmaCopy copy = plan_copy(trace, ends.global, ends.shared, barrier == nullptr, 1, false);
  const int64_t width = copy.map().box[1];
  if (shared.contiguous_axis(trace.function()) != 1 || width != shared.form.shared->panel_elements() ||
      kRows * width * byte_size(shared.dtype) % 128 != 0) {
    trace.fail(ErrorCode::invalid_layout,
               fmt::format("{} cannot use a buffer laid out as {}", name, to_string(*shared.form.shared)),
               "give it a multiple of 8 rows, each a multiple of 32 bytes");
  }
  barrier != nullptr ? trace.note_load(matrix) : trace.note_store(matrix);
  std::vector<ir::ValueId> indices;
  for (const Operand& row : rows) indices.push_back(lang::index_of(trace, row, "a row's index"));
  const ir::ValueId completes = barrier != nullptr ? trace.use(barrier->address()) : ir::kNoValue;
  ir::Builder builder = trace.builder();
  for (int64_t row = 0; row < shared.shape[0]; row += kRows) {
    for (int64_t column = 0; column < shared.shape[1]; column += width) {
      std::vector<ir::ValueId> operands{
          builder.parameter(copy.map()),
          builder.expr(shared.address) +
              byte_offset(builder, *shared.form.shared, shared.part(builder, Shape{row, column}, {}).origin)};
      if (barrier != nullptr) operands.push_back(completes);
      operands.push_back(builder.expr(matrix.origin[1]) + column);
      operands.insert(operands.end(), indices.begin() + row, indices.begin() + row + kRows);
      builder.effect(barrier != nullptr ? Op::tma_load : Op::tma_store, operands,
                     ir::Tma{.cache = matrix.form.cache, .has_four_rows = true});
    }
  }
}

}  // namespace

void tma_gather(const Ref& destination, const Ref& columns, const Operands& rows, const Barrier& barrier,
                SourceLocation where) {
  copy_rows(columns, rows, destination, &barrier, where);
}

void tma_scatter(const Ref& columns, const Operands& rows, const Ref& source, SourceLocation where) {
  copy_rows(columns, rows, source, nullptr, where);
}

bool can_tma_load(const Ref& destination, const Ref& source, SourceLocation where) {
  const Trace& trace = Trace::at(where);
  const Ends ends(trace, source, destination, "tma_load");
  return !trace.function().signature[ends.global.form.argument].is_empty &&
         ir::TmaCopy(trace.function(), ends.global, ends.shared, false).obstacle().empty();
}

void tma_load(const Ref& destination, const Ref& source, const Barrier& barrier, const TmaOptions& options,
              SourceLocation where) {
  Trace& trace = trace_for_tma(where);
  const Ends ends(trace, source, destination, "tma_load");
  if (options.multicast)
    lang::require_feature(trace, &TargetLimits::has_multicast, "multicast",
                          "let each block load its own copy");
  if (options.is_leader_tracked) {
    lang::require_feature(trace, &TargetLimits::has_tcgen05, "a leader-tracked copy",
                          "use pipeline(), or let each block wait for its own");
    if (const int blocks = trace.function().launch.cluster_blocks; blocks % 2 != 0) {
      trace.fail(ErrorCode::invalid_argument,
                 fmt::format("a leader-tracked copy needs pairs of blocks, but a cluster has {}", blocks),
                 "give the kernel the option cluster_blocks = 2");
    }
  }
  const ir::TmaCopy copy = plan_copy(trace, ends.global, ends.shared, false,
                                     options.multicast ? trace.function().launch.cluster_blocks : 1,
                                     options.tensor_map.has_value());
  trace.note_load(ends.global);
  const ir::ValueId map = map_of(trace, copy, options);
  const ir::ValueId completes = trace.use(barrier.address());
  ir::Builder builder = trace.builder();
  copy.load(builder, map, completes, options.is_leader_tracked);
}

void tma_store(const Ref& destination, const Ref& source, const TmaOptions& options, SourceLocation where) {
  Trace& trace = trace_for_tma(where);
  const Ends ends(trace, destination, source, "tma_store");
  if (options.reduction) {
    // PTX manual, cp.reduce.async.bulk.tensor.
    const DType dtype = trace.function().signature[ends.global.form.argument].dtype;
    const bool is_integer = !is_float(dtype) && bit_size(dtype) >= 32;
    const bool is_half = dtype == f16 || dtype == bf16;
    const bool exists =
        *options.reduction == Atomic::add       ? (is_integer && dtype != i64) || is_half || dtype == f32
        : *options.reduction <= Atomic::maximum ? is_integer || is_half
                                                : is_integer && *options.reduction <= Atomic::bit_xor;
    if (!exists)
      trace.fail(ErrorCode::dtype_mismatch, fmt::format("TMA has no such reduction for {}", dtype),
                 "use atomic()");
  }
  const ir::TmaCopy copy =
      plan_copy(trace, ends.global, ends.shared, true, 1, options.tensor_map.has_value());
  trace.note_store(ends.global, options.reduction.has_value());
  const ir::ValueId map = map_of(trace, copy, options);
  ir::Builder builder = trace.builder();
  copy.store(builder, map, options.reduction);
}

void tma_prefetch(const Ref& source, SourceLocation where) {
  Trace& trace = trace_for_tma(where);
  const Reference global = trace.use(source);
  ir::Builder builder = trace.builder();
  const SharedLayout layout =
      stage_layout(trace.function(), plain_view(trace, global, "tma_prefetch", false));
  const ir::TmaCopy copy = plan_copy(
      trace, global, ir::View::of_shared(builder, builder.integer(0), global.dtype, layout), false, 1, false);
  copy.prefetch(builder, builder.parameter(copy.map()));
}

void tma_commit(SourceLocation where) { trace_for_tma(where).builder().effect(Op::tma_commit); }
void tma_wait_read(int pending, SourceLocation where) {
  wait(Op::tma_wait_read, trace_for_tma(where), pending);
}
void tma_wait(int pending, SourceLocation where) { wait(Op::tma_wait, trace_for_tma(where), pending); }

Value make_tensor_map(const Ref& tile, const Ref& staged, const Ref& workspace, SourceLocation where) {
  Trace& trace = Trace::at(where);
  lang::require_feature(trace, &TargetLimits::has_tma, "a tensor map",
                        "use pipeline() and store(), which take run-time slices");
  trace.check_all_threads("make_tensor_map()");
  ir::Function& function = trace.function();
  const Ends ends(trace, tile, staged, "make_tensor_map");
  const ir::TmaCopy copy = plan_copy(trace, ends.global, ends.shared, false, 1, true);
  const Reference slot = trace.use(workspace);
  if (plain_view(trace, slot, "make_tensor_map", false).contiguous_axis(function) != 0 ||
      slot.shape.size() != 1 || slot.shape[0] * byte_size(slot.dtype) != sizeof(TensorMap)) {
    trace.fail(ErrorCode::invalid_view,
               fmt::format("the workspace is {} {}, but must be 128 contiguous bytes", shape_text(slot.shape),
                           slot.dtype),
               fmt::format("pass a tile of {} elements", sizeof(TensorMap) / byte_size(slot.dtype)));
  }
  trace.note_store(slot);

  ir::Builder builder = trace.builder();
  const int argument = ends.global.form.argument;
  const ArgumentType type = function.signature[argument];
  Reference corner = Reference::of_tensor(trace, argument);
  std::vector<ir::ValueId> start(type.rank, builder.integer(0));
  std::vector<ir::ValueId> extents;
  for (int axis : ir::tensor_map_axes(type.rank, type.contiguous_axis)) {
    ir::Expr extent = corner.extent(builder, axis);
    if (const std::optional<ir::View::Limit>& limit = ends.global.limits[axis]) {
      start[axis] = limit->lower;
      extent = minimum(extent, builder.expr(limit->upper)) - builder.expr(limit->lower);
    }
    extents.push_back(extent);
  }
  const ir::ValueId destination = locate(builder, slot, {builder.integer(0)}).first;
  const int buffer =
      function.add_shared_buffer({"the tensor map", trace.where(), sizeof(TensorMap), sizeof(TensorMap)});
  extents.insert(extents.begin(), {builder.index(Op::shared_address, buffer), destination,
                                   locate(builder, corner, start).first});

  builder.effect(Op::sync_role);
  builder.when(equal(builder.index(Op::warp_index), 0),
               [&] { builder.effect(Op::edit_tensor_map, extents, copy.map()); });
  builder.effect(Op::sync_role);
  builder.effect(Op::acquire_tensor_map, {destination});
  return trace.wrap(destination);
}

void cp_async(const Ref& destination, const Ref& source, SourceLocation where) {
  Trace& trace = Trace::at(where);
  trace.check_all_threads("cp_async()");
  const Ends ends(trace, source, destination, "cp_async");
  if (copy_bytes(trace.function(), ends.global, ends.shared) < 4) {
    trace.fail(ErrorCode::misaligned_tensor,
               fmt::format("cp_async cannot copy this tile of {}: both views must run along memory on one "
                           "axis, in runs aligned to 4 bytes",
                           ends.global.describe(trace, true)),
               "use pipeline(), or store(destination, load(source))");
  }
  trace.note_load(ends.global);
  trace.note_store(ends.shared);
  ir::Builder builder = trace.builder();
  builder.effect(Op::cp_async, {ends.shared.pack(builder), ends.global.pack(builder)});
}

void cp_async_commit(SourceLocation where) { Trace::at(where).builder().effect(Op::cp_async_commit); }
void cp_async_wait(int pending, SourceLocation where) { wait(Op::cp_async_wait, Trace::at(where), pending); }

void store_async(const Ref& destination, Operand value, Operand cluster_rank, const Barrier& barrier) {
  const Ref remote = destination.in_block(cluster_rank);
  Trace& trace = Trace::at(value.where());
  plain_view(trace, trace.use(destination), "store_async", true);
  if (trace.function().launch.cluster_blocks == 1) {
    trace.fail(ErrorCode::invalid_argument, "store_async needs a cluster of more than one block",
               "give the kernel the option cluster_blocks, or use store() and a barrier's arrive()");
  }
  const Reference view = trace.use(remote);
  if (bit_size(view.dtype) < 32) {
    trace.fail(ErrorCode::dtype_mismatch,
               fmt::format("store_async takes elements of 32 or 64 bits, not {}", view.dtype),
               "bitcast() them to i32");
  }
  const ir::ValueId stored =
      lang::broadcast_to(trace, lang::convert(trace, value, view.dtype), view.shape, "the destination");
  std::vector<ir::ValueId> place{trace.use(barrier.address()),
                                 lang::index_of(trace, cluster_rank, "a cluster rank")};
  ir::Builder builder = trace.builder();
  builder.effect(Op::store_async,
                 {stored, view.pack(builder), builder.value(Op::map_shared, {}, std::move(place))});
}

}  // namespace smalt
