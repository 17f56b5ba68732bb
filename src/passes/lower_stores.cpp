#include <algorithm>
#include <bit>

#include "ir/builder.h"
#include "layout/fragments.h"
#include "passes/chunker.h"
#include "passes/passes.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"
#include "support/target_limits.h"
#include "support/tensor_map.h"

namespace smalt::passes {
namespace {

using namespace ir;
using layout::kRowsPerWarp;
using layout::SharedLayout;

constexpr int kChunkColumns = 64;
constexpr int kSlotBytes = kRowsPerWarp * kChunkColumns * 2;
/// Each warp fills one slot while TMA drains the other.
constexpr int kSlotsPerWarp = 2;

class StoreLowering {
 public:
  explicit StoreLowering(Function& function)
      : function_(function),
        definitions_(definitions_in(function.body)),
        repeats_(function.signature.size()) {}

  void run() {
    std::vector<ValueId> loop_indices;
    count_repeats(function_.body, loop_indices);
    rewrite(function_, function_.body, Op::store,
            [&](Builder& builder, Operation& store) { lower(builder, store); });
    if (staging_ < 0) return;
    Builder builder(function_, function_.body, function_.shared_buffers[staging_].where);
    wait_for_reads(builder, 0);  // The block's shared memory goes when it exits.
  }

 private:
  bool steps_with(const Operation& store, ValueId index) const {
    return std::any_of(store.operands.begin() + 1, store.operands.end(), [&](ValueId origin) {
      const auto made = definitions_.find(origin);
      return origin == index ||
             (made != definitions_.end() && made->second.op == Op::multiply &&
              made->second.operands[0] == index && function_[made->second.operands[1]].constant);
    });
  }

  /// Counts, for each tensor, how often one tile of the grid might store the same element; 2 stands for many.
  void count_repeats(const Region& region, std::vector<ValueId>& loop_indices) {
    for (const Operation& operation : region) {
      if (operation.op == Op::store) {
        const auto inner = loop_indices.begin() + (function_.launch.grid ? 1 : 0);
        const bool moves = std::all_of(inner, loop_indices.end(),
                                       [&](ValueId index) { return steps_with(operation, index); });
        repeats_[operation.number()] += moves ? 1 : 2;
      }
      const bool is_loop = operation.op == Op::loop || operation.op == Op::pipeline;
      if (is_loop) loop_indices.push_back(operation.result);
      count_repeats(operation.body, loop_indices);
      if (is_loop) loop_indices.pop_back();
    }
  }

  bool fits_tma(const Operation& store) const {
    const ArgumentType& tensor = function_.signature[store.number()];
    const ValueInfo& value = function_[store.operands[0]];
    // TMA clips a store only to 16 bytes, so a row must end on a multiple of that.
    return contains_mma_ && tensor.rank == 2 && tensor.row_alignment == kTmaAlignment &&
           byte_size(tensor.dtype) == 2 &&
           value.type.shape[0] % (function_.compute_warps * kRowsPerWarp) == 0 &&
           *value.layout == layout::accumulator_layout(value.type.shape, function_.compute_warps);
  }

  void lower(Builder& builder, Operation& store) {
    const TensorUse& use = function_.launch.uses[store.number()];
    if (use.pipelined_axis) {
      fail(ErrorCode::overlapping_tensors, store.where,
           fmt::format("{} is stored to while a pipeline loads it ahead of time",
                       function_.argument_names[store.number()]),
           "store to another tensor");
    }
    if (use.is_loaded || repeats_[store.number()] > 1) {
      // Another access to these elements may be in another layout, and so by other threads.
      builder.effect(Op::sync_compute);
      builder.append(std::move(store));
      builder.effect(Op::sync_compute);
    } else if (fits_tma(store)) {
      // Tiles start at multiples of their size, so one at a negative position, which TMA forbids, is all
      // outside.
      const Scalar lowest = minimum(builder.scalar(store.operands[1]), builder.scalar(store.operands[2]));
      builder.when(builder.integer(0) <= lowest, [&] { store_in_chunks(builder, store); });
    } else {
      builder.append(std::move(store));
    }
  }

  static void wait_for_reads(Builder& builder, int pending) {
    builder.when(builder.value(Op::elect, {boolean}),
                 [&] { builder.effect(Op::tma_wait_read, {}, pending); });
  }

  void store_in_chunks(Builder& builder, const Operation& store) {
    constexpr int kEpilogueRegisters = 40;
    if (staging_ < 0) {
      staging_ = function_.add_shared_buffer(
          {"the store", store.where, function_.compute_warps * kSlotsPerWarp * kSlotBytes, kTileAlignment});
    }
    const ValueId value = store.operands[0];
    const Shape whole = function_[value].type.shape;
    Chunker chunker(
        builder, definitions_,
        function_.compute_registers - function_[value].layout->register_count() - kEpilogueRegisters);
    const int64_t rows = function_.compute_warps * kRowsPerWarp;
    int count = 0;
    for (int64_t row = 0; row < whole[0]; row += rows) {
      for (int64_t column = 0, columns = 0; column < whole[1]; column += columns, ++count) {
        columns = std::bit_floor(std::min<uint64_t>(whole[1] - column, kChunkColumns));
        const ValueId chunk = chunker.chunk(value, {row, column}, {rows, columns});
        // The first chunk cannot tell which slot the previous store ended on.
        if (count == 0 || count >= kSlotsPerWarp) {
          wait_for_reads(builder, count == 0 ? 0 : kSlotsPerWarp - 1);
          builder.effect(Op::sync_warp);
        }
        store_chunk(builder, store, chunk, {row, column}, count % kSlotsPerWarp);
      }
    }
  }

  /// Each warp stages and stores its own 16 rows, so no warp waits for another.
  void store_chunk(Builder& builder, const Operation& store, ValueId chunk, const Shape& origin, int slot) {
    const auto argument = static_cast<int>(store.number());
    const ArgumentType tensor = function_.signature[argument];
    const Shape shape = function_[chunk].type.shape;
    const Shape box{kRowsPerWarp, shape[1]};
    const int inner = tensor.contiguous_axis;
    const auto layout = SharedLayout::swizzled(shape, inner, 2, static_cast<int>(box[inner] * 2));

    const Scalar warp = builder.index(Op::warp_index);
    const Scalar address =
        builder.index(Op::shared_address, staging_) + warp * (kSlotsPerWarp * kSlotBytes) + slot * kSlotBytes;
    // Each warp sees the chunk at the address that puts its own rows in its own slot.
    const Scalar chunk_address = address - warp * layout.offset_of({kRowsPerWarp, 0});
    builder.effect(Op::store_shared, {chunk, builder.shared_tile(chunk_address, tensor.dtype, layout)});
    builder.effect(Op::fence_async_proxy);
    builder.effect(Op::sync_warp);

    const ValueId map = builder.parameter({.kind = Parameter::Kind::tensor_map,
                                           .argument = argument,
                                           .box = box,
                                           .swizzle_bytes = layout.swizzle_bytes});
    const std::array<ValueId, 2> position{builder.scalar(store.operands[1]) + warp * kRowsPerWarp + origin[0],
                                          builder.scalar(store.operands[2]) + origin[1]};
    builder.when(builder.value(Op::elect, {boolean}), [&] {
      builder.effect(Op::tma_store, {map, address, position[inner], position[1 - inner]});
      builder.effect(Op::tma_commit);
    });
  }

  Function& function_;
  Definitions definitions_;
  std::vector<int> repeats_;
  bool contains_mma_ = contains(function_.body, Op::mma);
  int staging_ = -1;
};

}  // namespace

void lower_stores(Function& function) { StoreLowering(function).run(); }

}  // namespace smalt::passes
