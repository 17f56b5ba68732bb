#include <algorithm>

#include "ir/builder.h"
#include "passes/passes.h"
#include "support/target_limits.h"
#include "support/tensor_map.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// The TMA copies that fill a tile.
struct Boxes {
  Shape shape;
  std::vector<Shape> origins;
};

/// One box for each panel, cut across when it is too long for TMA or there are too few for `blocks` to share.
Boxes boxes_of(const layout::SharedLayout& tile, int blocks) {
  const int along = tile.contiguous_axis;
  const int across = 1 - along;
  const int64_t lines = tile.shape[across];
  const bool should_share = tile.shape[along] / tile.panel_elements() < blocks && lines % (8 * blocks) == 0;
  int64_t box_lines = std::min<int64_t>(should_share ? lines / blocks : lines, kMaxBoxExtent);
  while (lines % box_lines != 0) box_lines -= 8;  // Eight lines are one period of the swizzle.

  Boxes boxes{Shape(2)};
  boxes.shape[along] = tile.panel_elements();
  boxes.shape[across] = box_lines;
  for (int64_t row = 0; row < tile.shape[0]; row += boxes.shape[0]) {
    for (int64_t column = 0; column < tile.shape[1]; column += boxes.shape[1])
      boxes.origins.push_back({row, column});
  }
  return boxes;
}

/// A stage goes round: the loader waits until it is empty and starts copies that complete "full"; the compute
/// warps wait for that, use it, and each arrives at "empty" in every block that copies into it.
class Ring {
 public:
  /// The stage and phase cells go into `entry`, so that they carry on from one run of the loop to the next.
  Ring(Builder& builder, Region& entry, Operation& pipeline)
      : builder_(builder),
        function_(builder.function()),
        pipeline_(pipeline),
        stages_(pipeline.number()),
        offsets_(stage_offsets(function_, pipeline)),
        blocks_(std::ranges::count(pipeline.body, Op::fetch_multicast, &Operation::op) > 0
                    ? function_.launch.cluster_blocks()
                    : 1),
        tiles_buffer_(function_.add_shared_buffer(
            {"the pipeline", pipeline.where, stages_ * offsets_.back(), kTileAlignment})),
        barriers_buffer_(function_.add_shared_buffer(
            {"its barriers", pipeline.where, 2 * stages_ * kBarrierBytes, kBarrierBytes})) {
    Builder cells(function_, entry, pipeline.where);
    stage_cell_ = cells.variable(cells.integer(0));
    phase_cell_ = cells.variable(cells.integer(0));
  }

  void lower() {
    initialize_barriers();
    const Operation& last = pipeline_.body.back();
    const bool overlaps = last.op == Op::wgmma_wait && last.number() > 0;
    const bool has_ordinary_reads = contains(pipeline_.body, Op::load_shared);

    const Scalar steps = builder_.scalar(pipeline_.operands[0]);
    const Scalar step = builder_.scalar(pipeline_.result);
    const Scalar zero = builder_.integer(0);
    const Scalar full = builder_.index(Op::shared_address, barriers_buffer_);
    const Scalar empty = full + stages_ * kBarrierBytes;
    // Lane r of each compute warp tells block r.
    const Scalar lane = builder_.index(Op::thread_index) & (kWarpSize - 1);
    const Scalar tells = lane < blocks_;
    const Scalar told =
        blocks_ == 1 ? empty
                     : builder_.scalar(builder_.value(Op::map_shared, {}, {empty, lane & (blocks_ - 1)}));
    const auto release = [&](Scalar stage, Scalar condition) {
      const Scalar barrier = told + stage * kBarrierBytes;
      builder_.when(condition, [&] {
        builder_.effect(blocks_ == 1 ? Op::barrier_arrive : Op::barrier_arrive_remote, {barrier});
      });
    };
    const ValueId previous_cell = builder_.variable(zero);

    builder_.loop(step, zero, steps, builder_.integer(1), [&] {
      const Scalar stage = builder_.read(stage_cell_);
      const Scalar phase = builder_.read(phase_cell_);
      run_step(stage, phase, full + stage * kBarrierBytes, empty + stage * kBarrierBytes);
      if (has_ordinary_reads) {
        builder_.effect(Op::fence_async_proxy);
        builder_.effect(Op::sync_warp);
      }
      release(overlaps ? builder_.read(previous_cell) : stage, overlaps ? tells & (zero < step) : tells);
      const Scalar wraps = equal(stage, stages_ - 1);
      builder_.write(previous_cell, stage);
      builder_.write(stage_cell_, builder_.select(wraps, zero, stage + 1));
      builder_.write(phase_cell_, phase ^ builder_.scalar(builder_.cast(wraps, i32)));
    });
    if (overlaps) {
      builder_.effect(Op::wgmma_wait, {}, 0);
      release(builder_.read(previous_cell), tells & (zero < steps));
    }
  }

 private:
  void initialize_barriers() {
    Builder setup(function_, function_.setup, pipeline_.where);
    const Scalar first = setup.index(Op::shared_address, barriers_buffer_);
    for (int64_t stage = 0; stage < stages_; ++stage) {
      setup.effect(Op::barrier_init, {first + stage * kBarrierBytes}, 1);
      setup.effect(Op::barrier_init, {first + (stages_ + stage) * kBarrierBytes},
                   function_.compute_warps * blocks_);
    }
  }

  void run_step(Scalar stage, Scalar phase, Scalar full, Scalar empty) {
    int64_t bytes = 0;
    for (const Operation& operation : pipeline_.body) {
      if (is_fetch(operation.op)) bytes += function_[operation.result].shared->bytes();
    }
    builder_.set_role(Role::loader);
    // A new barrier counts its previous phase as complete, so the first time round nothing waits.
    builder_.effect(Op::barrier_wait, {empty, phase ^ 1});
    builder_.effect(Op::barrier_expect, {full}, bytes);
    builder_.set_role(Role::compute);
    builder_.effect(Op::barrier_wait, {full, phase});

    const Scalar stage_address = builder_.index(Op::shared_address, tiles_buffer_) + stage * offsets_.back();
    auto offset = offsets_.begin();
    for (Operation& operation : pipeline_.body) {
      if (is_fetch(operation.op)) {
        const Scalar address = stage_address + *offset++;
        start_copies(operation, address, full);
        operation = {Op::shared_tile, {address}, operation.result, {}, Role::compute, operation.where};
      }
      builder_.append(std::move(operation));
    }
  }

  /// The blocks that want a tile take its boxes in turn, and each box goes to all of them.
  void start_copies(const Operation& fetch, Scalar address, Scalar barrier) {
    const layout::SharedLayout tile = *function_[fetch.result].shared;
    const int sharers = fetch.op == Op::fetch_multicast ? blocks_ : 1;
    const Boxes boxes = boxes_of(tile, sharers);
    const Parameter map{.kind = Parameter::Kind::tensor_map,
                        .argument = static_cast<int>(fetch.number()),
                        .box = boxes.shape,
                        .swizzle_bytes = tile.swizzle_bytes};
    Builder setup(function_, function_.setup, fetch.where);
    setup.effect(Op::prefetch_tensor_map, {setup.parameter(map)});

    builder_.set_role(Role::loader);
    const Scalar rank = sharers == 1 ? builder_.integer(0) : builder_.index(Op::cluster_rank);
    const ValueId map_address = builder_.parameter(map);
    for (size_t box = 0; box < boxes.origins.size(); box += sharers) {
      const bool is_odd_one = box + sharers > boxes.origins.size();
      const Shape& first = boxes.origins[box];
      const Shape& second = boxes.origins[is_odd_one ? box : box + sharers - 1];
      const auto by_rank = [&](Scalar base, int64_t first_value, int64_t second_value) {
        return base + (rank * (second_value - first_value) + first_value);
      };
      const auto coordinate = [&](int axis) {
        return by_rank(builder_.scalar(fetch.operands[axis]), first[axis], second[axis]);
      };
      std::vector<ValueId> operands{map_address,
                                    by_rank(address, tile.offset_of(first), tile.offset_of(second)), barrier,
                                    coordinate(tile.contiguous_axis), coordinate(1 - tile.contiguous_axis)};
      builder_.when(is_odd_one ? equal(rank, 0) : builder_.integer(1, boolean),
                    [&] { builder_.effect(Op::tma_load, operands, sharers == 1 ? 0 : (1 << sharers) - 1); });
    }
    builder_.set_role(Role::compute);
  }

  Builder& builder_;
  Function& function_;
  Operation& pipeline_;
  int64_t stages_;
  std::vector<int64_t> offsets_;
  int blocks_;  // That copy into each stage: 1, or 2 with multicast.
  int tiles_buffer_;
  int barriers_buffer_;
  ValueId stage_cell_;
  ValueId phase_cell_;
};

}  // namespace

void lower_pipelines(Function& function) {
  Region entry;
  rewrite(function, function.body, Op::pipeline,
          [&](Builder& builder, Operation& pipeline) { Ring(builder, entry, pipeline).lower(); });
  function.body.insert(function.body.begin(), entry.begin(), entry.end());
}

}  // namespace smalt::passes
