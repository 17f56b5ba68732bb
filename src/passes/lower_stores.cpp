#include <algorithm>
#include <bit>

#include "ir/tma.h"
#include "layout/algebra.h"
#include "layout/conversion.h"
#include "layout/fragments.h"
#include "passes/chunker.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;
using layout::kRowsPerWarp;

constexpr int kChunkColumns = 64;
constexpr int kSlotBytes = kRowsPerWarp * kChunkColumns * 2;
/// Each warp fills one slot while TMA drains the other.
constexpr int kSlotsPerWarp = 2;

/// Finds the tensors in which a store might meet another access by the same block. That may be in another
/// layout, and so by other threads.
class Hazards {
 public:
  Hazards(const Function& function, const Origins& origins)
      : function_(function), origins_(origins), stores_(function.signature.size()), atomics_(stores_.size()) {
    count(function.body);
  }

  bool has_any(int argument) const {
    const Atomics& atomics = atomics_[argument];
    return stores_[argument] + (atomics.commute ? std::min(atomics.count, 1) : atomics.count) +
               (function_.launch.uses[argument].is_loaded ? 1 : 0) >
           1;
  }

 private:
  struct Atomics {
    int count = 0;
    Atomic kind = Atomic::add;
    bool commute = true;  ///< Whether their order cannot show.
  };

  void count_atomic(const Operation& operation, Atomics& atomics) const {
    const Atomic kind = operation.as<Access>().atomic;
    atomics.commute &= operation.result == kNoValue && kind < Atomic::exchange &&
                       (atomics.count == 0 || kind == atomics.kind);
    atomics.kind = kind;
    atomics.count += loops_.empty() ? 1 : 2;
  }

  bool is_index_of(ValueId value, const Operation& loop) const {
    const Operation* made = origins_.of(value);
    return (made != nullptr && made->op == Op::bound_index ? made->operands[0] : value) == loop.result;
  }

  bool steps_with(const View& view, const Operation& loop) const {
    return loop.op == Op::loop &&
           std::ranges::any_of(view.form.axes, [&, axis = 0](const ViewAxis& moved) mutable {
             const Operation* made = origins_.of(view.origin[moved.base_axis]);
             const int64_t reach = view.shape[axis++] * moved.step;
             return made != nullptr && made->op == Op::multiply && is_index_of(made->operands[0], loop) &&
                    function_[made->operands[1]].constant >= reach;
           });
  }

  void count(const Region& region) {
    for (const Operation& operation : region) {
      if (const int argument = accessed_memory(function_, operation).value_or(kShared); argument != kShared) {
        const auto moves_on = [&](const Operation* loop) {
          return operation.op == Op::store && steps_with(origins_.view(operation.operands[1]), *loop);
        };
        if (operation.op == Op::store || operation.op == Op::store_at)
          stores_[argument] += std::ranges::all_of(loops_, moves_on) ? 1 : 2;
        if (operation.op == Op::atomic_at) count_atomic(operation, atomics_[argument]);
      }
      const bool repeats = operation.op == Op::loop || operation.op == Op::repeat;
      if (repeats) loops_.push_back(&operation);
      count(operation.body);
      if (repeats) loops_.pop_back();
    }
  }

  const Function& function_;
  const Origins& origins_;
  std::vector<int>
      stores_;  // How often one tile of the grid might store the same element; 2 stands for many.
  std::vector<Atomics> atomics_;
  std::vector<const Operation*> loops_;
};

class StoreLowering {
 public:
  StoreLowering(Function& function, const Origins& origins, const Hazards& hazards, const Warps& warps)
      : function_(function), origins_(origins), hazards_(hazards), warps_(warps) {}

  void run(Region& region) {
    lower(region);
    if (staging_ < 0) return;
    Builder builder(function_, region, function_.shared_buffers[staging_].where);
    wait_for_reads(builder, 0);  // The block's shared memory goes when it exits.
  }

 private:
  void lower(Region& region) {
    Region lowered;
    for (Operation& operation : region) {
      Builder builder(function_, lowered, operation.where, operation.role);
      const bool is_in_tensor_memory =
          !operation.operands.empty() && accumulators_.contains(operation.operands[0]);
      if (is_in_tensor_memory && operation.op == Op::read) current_reads_.insert(operation.result);
      const bool is_written = is_in_tensor_memory && operation.op == Op::write;
      if (is_written) write_in_chunks(builder, operation);
      forget_reads_changed_by(operation);
      if (is_written) continue;
      if (operation.op != Op::one_thread) lower(operation.body);
      const int argument = info(operation.op).kind == OpKind::effect
                               ? accessed_memory(function_, operation).value_or(kShared)
                               : kShared;
      const bool is_observed = argument != kShared && hazards_.has_any(argument);
      const bool needs_order = is_observed && !is_authors_;
      if (needs_order) builder.effect(Op::sync_role);
      if (operation.op == Op::store && argument != kShared && !is_observed && fits_tma(builder, operation)) {
        store_in_chunks(builder, operation);
      } else {
        if (operation.op == Op::store && argument != kShared) fill_sectors(builder, operation);
        builder.append(std::move(operation));
      }
      if (needs_order) builder.effect(Op::sync_role);
    }
    region = std::move(lowered);
  }

  /// A row of a product's 16-bit result gives a warp half a sector at a time. Shuffles make that a whole one.
  void fill_sectors(Builder& builder, Operation& store) const {
    constexpr int kHalfSector = 16;
    const View view = origins_.view(store.operands[1]);
    const int axis = view.contiguous_axis(function_);
    ValueId& tile = store.operands[0];
    if (!has_products_ || !function_.allows_conversions || axis < 0 || !function_[tile].layout ||
        vector_bytes(function_, view) < 4)
      return;
    const Layout held = *function_[tile].layout;
    if (layout::run_length(held, axis) * byte_size(view.dtype) != kHalfSector) return;
    const std::optional<Layout> wider = layout::with_longer_runs(held, axis);
    if (!wider || !layout::plan_exchange(held, *wider)) return;
    const Type type = function_[tile].type;
    tile = builder.laid_out(builder.value(Op::convert_layout, type, {tile}), *wider);
  }

  void forget_reads_changed_by(const Operation& operation) {
    std::erase_if(current_reads_, [&](ValueId read) {
      return any_within(operation, [&](const Operation& change) {
        return (change.op == Op::write || change.op == Op::mma) &&
               change.operands[0] == origins_.of(read)->operands[0];
      });
    });
  }

  /// An accumulator in tensor memory is rescaled a few registers at a time.
  void write_in_chunks(Builder& builder, const Operation& write) {
    const Shape shape = function_[write.operands[1]].type.shape;
    Chunker chunker(builder, origins_, 0, current_reads_);
    for (int64_t column = 0, columns = 0; column < shape[1]; column += columns) {
      columns = std::bit_floor(std::min<uint64_t>(shape[1] - column, kChunkColumns));
      builder.effect(Op::write_part,
                     {write.operands[0], chunker.chunk(write.operands[1], {0, column}, {shape[0], columns})},
                     Shape{0, column});
    }
  }

  /// Each warp has 16 rows of a band.
  Layout band_layout(const Shape& shape) const {
    return function_.accumulator_lanes
               ? *layout::tensor_tile(shape, {*function_.accumulator_lanes}, warps_.count, false)
               : Layout::accumulator(shape, warps_.count);
  }

  /// Which 16 those are.
  Expr place_in_band(Builder& builder) const {
    const Expr warp = builder.index(Op::warp_index);
    if (function_.accumulator_lanes != layout::Lanes::all) return warp;
    const Expr quarter = (warp & 3) * 2;
    return quarter + (warp >> 2);
  }

  /// Whether a tile at `origin` is wholly outside if it starts outside, since TMA takes no negative position.
  bool starts_on_tile(ValueId origin, int64_t extent) const {
    const Operation* made = origins_.of(origin);
    return extent == 1 || origins_.is_nonnegative(origin) ||
           (made != nullptr && made->op == Op::multiply && function_[made->operands[1]].constant >= extent);
  }

  bool fits_tma(Builder& builder, const Operation& store) const {
    const View view = origins_.view(store.operands[1]);
    if (!has_wgmma_ || is_authors_ || view.shape.size() != 2 || byte_size(view.dtype) != 2 ||
        view.shape[0] % (warps_.count * kRowsPerWarp) != 0 || view.shape[1] % 8 != 0 ||
        function_.signature[view.form.argument].is_empty ||
        *function_[store.operands[0]].layout != band_layout(view.shape) ||
        view.contiguous_axis(function_) < 0) {
      return false;
    }
    for (size_t axis = 0; axis < 2; ++axis) {
      if (!starts_on_tile(view.origin[view.form.axes[axis].base_axis], view.shape[axis])) return false;
    }
    return copy_of(builder, view.part(builder, Shape{0, 0}, {kRowsPerWarp, 8}), builder.integer(0))
        .obstacle()
        .empty();
  }

  /// For `lines` rows of a warp's part, in panels that each hold all its columns or one warp's rows.
  SharedLayout slot_layout(const View& part, int64_t rows) const {
    const int inner = part.contiguous_axis(function_);
    return SharedLayout::swizzled({rows, part.shape[1]}, inner, 2, static_cast<int>(part.shape[inner] * 2));
  }

  TmaCopy copy_of(Builder& builder, const View& part, ValueId address) const {
    return {function_, part, View::of_shared(builder, address, part.dtype, slot_layout(part, kRowsPerWarp)),
            true};
  }

  static void wait_for_reads(Builder& builder, int pending) {
    builder.one_thread(true, [&] { builder.effect(Op::tma_wait_read, {}, pending); });
  }

  void store_in_chunks(Builder& builder, const Operation& store) {
    constexpr int kEpilogueRegisters = 48;
    if (staging_ < 0)
      staging_ = function_.add_shared_buffer(
          {"the store", store.where, warps_.count * kSlotsPerWarp * kSlotBytes, kTileAlignment});
    const ValueId value = store.operands[0];
    const View view = origins_.view(store.operands[1]);
    Expr is_inside = builder.integer(1, boolean);
    for (ValueId origin : view.origin) {
      if (!origins_.is_nonnegative(origin))
        is_inside = is_inside & (builder.integer(0) <= builder.expr(origin));
    }
    builder.when(is_inside, [&] {
      Chunker chunker(builder, origins_,
                      warps_.registers - function_[value].layout->register_count() - kEpilogueRegisters,
                      current_reads_);
      const int64_t rows = warps_.count * kRowsPerWarp;
      int count = 0;
      for (int64_t row = 0; row < view.shape[0]; row += rows) {
        for (int64_t column = 0, columns = 0; column < view.shape[1]; column += columns, ++count) {
          columns = std::bit_floor(std::min<uint64_t>(view.shape[1] - column, kChunkColumns));
          const ValueId chunk = chunker.chunk(value, {row, column}, {rows, columns});
          // The first chunk cannot tell which slot the previous store ended on.
          if (count == 0 || count >= kSlotsPerWarp) {
            wait_for_reads(builder, count == 0 ? 0 : kSlotsPerWarp - 1);
            builder.effect(Op::sync_warp);
          }
          store_chunk(builder, view.part(builder, Shape{row, column}, {rows, columns}), chunk,
                      count % kSlotsPerWarp);
        }
      }
    });
  }

  /// Each warp stages and stores its own 16 rows, so no warp waits for another.
  void store_chunk(Builder& builder, const View& destination, ValueId chunk, int slot) {
    const Expr warp = place_in_band(builder);
    const View own = destination.part(builder, std::vector<ValueId>{warp * kRowsPerWarp, builder.integer(0)},
                                      {kRowsPerWarp, destination.shape[1]});
    const Expr address =
        builder.index(Op::shared_address, staging_) + warp * (kSlotsPerWarp * kSlotBytes) + slot * kSlotBytes;
    // Each warp sees the chunk at the address that puts its own rows in its own slot.
    const SharedLayout layout = slot_layout(own, destination.shape[0]);
    const Expr chunk_address = address - warp * layout.offset_of({kRowsPerWarp, 0});
    builder.effect(Op::store,
                   {chunk, View::of_shared(builder, chunk_address, destination.dtype, layout).pack(builder)});
    builder.effect(Op::fence_async_proxy);
    builder.effect(Op::sync_warp);
    const TmaCopy copy = copy_of(builder, own, address);
    builder.one_thread(true, [&] {
      copy.store(builder, builder.parameter(copy.map()));
      builder.effect(Op::tma_commit);
    });
  }

  Function& function_;
  const Origins& origins_;
  const Hazards& hazards_;
  Warps warps_;
  bool has_wgmma_ = contains(function_.body, Op::mma) && !contains(function_.body, Op::tma_commit);
  bool has_products_ = any_within(function_.body, [](const Operation& each) { return is_product(each.op); });
  bool is_authors_ = is_synchronized_by_author(function_);
  std::unordered_set<ValueId> accumulators_ =
      function_.accumulator_lanes ? accumulators_of(function_) : std::unordered_set<ValueId>();
  std::set<ValueId> current_reads_;
  int staging_ = -1;
};

}  // namespace

void lower_stores(Function& function) {
  const Origins origins(function);
  const Hazards hazards(function, origins);
  for_each_role(function, [&](Region& region, const Warps& warps) {
    StoreLowering(function, origins, hazards, warps).run(region);
  });
}

}  // namespace smalt::passes
