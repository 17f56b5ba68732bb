#include <algorithm>

#include "ir/tma.h"
#include "passes/passes.h"
#include "passes/stages.h"
#include "support/arithmetic.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// Copies a view with all the loader's threads, in a loop over parts that its few registers can hold. Returns
/// whether the copies are asynchronous.
bool copy_by_threads(Builder& builder, const View& source, const View& destination) {
  constexpr int kCopiesPerThread = 8;
  constexpr int kLoadsPerThread = 16;
  Function& function = builder.function();
  const int size = byte_size(source.dtype);
  const int bytes = copy_bytes(function, source, destination);
  const bool is_async = bytes >= 4 && !function.signature[source.form.argument].is_empty;
  const int along = destination.contiguous_axis(function);

  // Whole groups of 8 lines keep the swizzle out of the loop.
  const int across = destination.form.shared->line_axis() < 0 ? along : destination.form.shared->line_axis();
  const int64_t most = kWarpgroupSize * (is_async ? kCopiesPerThread * bytes / size : kLoadsPerThread);
  Shape part = source.shape;
  while (element_count(part) > most && part[across] % (across == along ? 32 : 16) == 0) part[across] /= 2;

  const int64_t spacing = part == source.shape ? 0 : part[across];
  const Expr start =
      builder.expr(function.add_value({.multiple_of = static_cast<int>(power_of_two_factor(spacing, 1024))}));
  builder.loop(
      start, builder.integer(0), builder.integer(source.shape[across]), builder.integer(part[across]), [&] {
        std::vector<ValueId> offsets(part.size(), builder.integer(0));
        offsets[across] = start;
        const ValueId from = source.part(builder, offsets, part).pack(builder);
        const ValueId to = destination.part(builder, offsets, part).pack(builder);
        if (is_async) return builder.effect(Op::cp_async, {to, from});
        const Layout words = Layout::blocked(part, along, std::max(4 / size, 1), kWarpsPerWarpgroup);
        builder.effect(Op::store,
                       {builder.laid_out(builder.value(Op::load, {source.dtype, part}, {from}), words), to});
      });
  return is_async;
}

/// A stage goes round: the loader waits until it is empty and starts copies that complete "full"; the compute
/// warps wait for that, use it, and each arrives at "empty" in every block that copies into it. An issuer
/// does the same beside them or in their place. In a collective pair, only the first block has an issuer, and
/// its "full" counts both blocks' copies.
class RingLowering {
 public:
  /// What lasts from one run of a loop to the next goes into `entry`.
  RingLowering(Function& function, const Origins& origins, Region& entry, const Ring& ring,
               const RingFacts& facts)
      : function_(function),
        origins_(origins),
        facts_(facts),
        stages_(ring.stages),
        blocks_(facts.has_multicast ? function.launch.cluster_blocks : 1) {
    if (facts.stage_bytes == 0) return;
    const int tiles =
        function.add_shared_buffer({"the pipeline", ring.where, stages_ * facts.stage_bytes, kTileAlignment});
    const int barriers =
        function.add_shared_buffer({"its barriers", ring.where, 2 * stages_ * kBarrierBytes, kBarrierBytes});
    Builder setup(function, function.setup, ring.where);
    const Expr first = setup.index(Op::shared_address, barriers);
    for (int64_t stage = 0; stage < stages_; ++stage) {
      setup.effect(Op::barrier_init, {first + stage * kBarrierBytes},
                   (facts.has_tma ? 1 : 0) + (facts.has_thread_copies ? kWarpgroupSize : 0));
      setup.effect(
          Op::barrier_init, {first + (stages_ + stage) * kBarrierBytes},
          ((is_for_compute() ? function.compute.count : 0) + (facts.has_issued_reads ? 1 : 0)) * blocks_);
    }

    Builder builder(function, entry, ring.where);
    stage_cell_ = builder.variable(builder.integer(0));
    phase_cell_ = builder.variable(builder.integer(0));
    tiles_ = builder.index(Op::shared_address, tiles);
    full_ = builder.index(Op::shared_address, barriers);
    // Lane r of each compute warp tells block r.
    const Expr lane = builder.index(Op::thread_index) & (kWarpSize - 1);
    const Expr empty = builder.expr(full_) + stages_ * kBarrierBytes;
    tells_ = lane < blocks_;
    told_ = blocks_ == 1 ? empty.id : builder.value(Op::map_shared, {}, {empty, lane & (blocks_ - 1)});
  }

  /// Returns the stage, and the address of each tile in it.
  std::pair<ValueId, std::vector<ValueId>> acquire(Builder& builder, const Operation& acquire) {
    const Expr stage = builder.read(stage_cell_);
    const Expr phase = builder.read(phase_cell_);
    const Expr full = builder.expr(full_) + stage * kBarrierBytes;
    const Expr start = builder.expr(tiles_) + stage * facts_.stage_bytes;
    std::vector<ValueId> addresses;
    for (int64_t offset : stage_offsets(function_, origins_, acquire)) addresses.push_back(start + offset);

    builder.set_role(Role::loader);
    // A new barrier counts its previous phase as complete, so the first time round nothing waits.
    wait_until_empty(builder, full + stages_ * kBarrierBytes, phase);
    if (facts_.has_tma) in_one_thread(builder, [&] { fetch_by_tma(builder, acquire, addresses, full); });
    if (facts_.has_thread_copies) fetch_by_threads(builder, acquire, addresses, full);

    for (const Role role : {Role::issuer, Role::compute}) {
      builder.set_role(role);
      if (role == Role::issuer ? !facts_.has_issued_reads : !is_for_compute()) continue;
      builder.effect(Op::barrier_wait, {full, phase}, function_.is_collective ? 1 : 0);
      if (facts_.has_thread_copies && function_.limits().has_tma()) builder.effect(Op::fence_async_proxy);
      if (role == Role::issuer) builder.effect(Op::tcgen05_fence_after);
    }
    advance(builder, stage, phase);
    return {stage, addresses};
  }

  /// The block must outlast the arrivals that its issuer's commits have yet to make.
  void drain(Builder& builder) const {
    if (!facts_.has_issued_reads) return;
    builder.set_role(Role::loader);
    builder.loop(function_.add_value({}), builder.integer(0), builder.integer(stages_), builder.integer(1),
                 [&] {
                   const Expr stage = builder.read(stage_cell_);
                   const Expr phase = builder.read(phase_cell_);
                   wait_until_empty(builder, builder.expr(full_) + (stage + stages_) * kBarrierBytes, phase);
                   advance(builder, stage, phase);
                 });
  }

  void release(Builder& builder, const Operation& release) const {
    if (facts_.has_issued_reads) {
      builder.set_role(Role::issuer);
      builder.effect(Op::tcgen05_commit,
                     {builder.expr(full_) + (builder.expr(release.operands[0]) + stages_) * kBarrierBytes},
                     blocks_ > 1 || function_.is_collective ? 1 : 0);
      builder.set_role(Role::compute);
    }
    if (!is_for_compute()) return;
    if (facts_.has_ordinary_reads && facts_.has_tma) builder.effect(Op::fence_async_proxy);
    if (facts_.has_ordinary_reads) builder.effect(Op::sync_warp);
    const Expr barrier = builder.expr(told_) + builder.expr(release.operands[0]) * kBarrierBytes;
    builder.when(builder.expr(tells_) & builder.expr(release.operands[1]), [&] {
      builder.effect(blocks_ == 1 ? Op::barrier_arrive : Op::barrier_arrive_remote, {barrier});
    });
  }

 private:
  bool is_for_compute() const { return facts_.has_ordinary_reads || !facts_.has_issued_reads; }

  void in_one_thread(Builder& builder, const std::function<void()>& fill) const {
    function_.loader == Loader::one_thread ? fill() : builder.one_thread(false, fill);
  }

  /// Only by threads that fill the stage. Nothing would keep another from falling a whole phase behind.
  void wait_until_empty(Builder& builder, ValueId empty, Expr phase) const {
    const auto wait = [&] { builder.effect(Op::barrier_wait, {empty, phase ^ 1}); };
    facts_.has_thread_copies ? wait() : in_one_thread(builder, wait);
  }

  void advance(Builder& builder, Expr stage, Expr phase) const {
    const Expr wraps = equal(stage, stages_ - 1);
    builder.write(stage_cell_, builder.select(wraps, builder.integer(0), stage + 1));
    builder.write(phase_cell_, phase ^ builder.expr(builder.cast(wraps, i32)));
  }

  View staged(Builder& builder, const View& source, ValueId address) const {
    return View::of_shared(builder, address, source.dtype, stage_layout(function_, source));
  }

  void fetch_by_tma(Builder& builder, const Operation& acquire, const std::vector<ValueId>& addresses,
                    ValueId full) {
    std::vector<TmaCopy> copies;
    int64_t bytes = 0;
    for (size_t index = 0; index < acquire.operands.size(); ++index) {
      const View source = origins_.view(acquire.operands[index]);
      if (!is_fetched_by_tma(function_, source)) continue;
      const bool is_shared = (acquire.as<Fetch>().multicast_views >> index & 1) != 0;
      copies.emplace_back(function_, source, staged(builder, source, addresses[index]), false,
                          is_shared ? blocks_ : 1);
      bytes += element_count(source.shape) * byte_size(source.dtype);
    }
    const bool is_paired = function_.is_collective;
    builder.when(is_paired ? equal(builder.index(Op::cluster_rank), 0) : builder.integer(1, boolean),
                 [&] { builder.effect(Op::barrier_expect, {full}, is_paired ? 2 * bytes : bytes); });
    for (const TmaCopy& copy : copies) {
      if (std::ranges::count(prefetched_, copy.map()) == 0) {
        Builder setup(function_, function_.setup, acquire.where);
        setup.effect(Op::prefetch_tensor_map, {setup.parameter(prefetched_.emplace_back(copy.map()))});
      }
      copy.load(builder, builder.parameter(copy.map()), full, is_paired);
    }
  }

  void fetch_by_threads(Builder& builder, const Operation& acquire, const std::vector<ValueId>& addresses,
                        ValueId full) const {
    bool is_async = false;
    for (size_t index = 0; index < acquire.operands.size(); ++index) {
      const View source = origins_.view(acquire.operands[index]);
      if (!is_fetched_by_tma(function_, source))
        is_async |= copy_by_threads(builder, source, staged(builder, source, addresses[index]));
    }
    if (is_async) builder.effect(Op::cp_async_arrive, {full}, 1);
    builder.effect(Op::barrier_arrive, {full});
  }

  Function& function_;
  const Origins& origins_;
  RingFacts facts_;
  int64_t stages_;
  int blocks_;  // That copy into each stage: 1, or 2 with multicast.
  std::vector<Parameter> prefetched_;
  ValueId stage_cell_ = kNoValue;
  ValueId phase_cell_ = kNoValue;
  ValueId tiles_ = kNoValue;
  ValueId full_ = kNoValue;
  ValueId tells_ = kNoValue;
  ValueId told_ = kNoValue;
};

}  // namespace

void lower_rings(Function& function) {
  if (!contains(function.body, Op::acquire)) return;
  const Origins origins(function);
  const std::vector<RingFacts> facts = ring_facts(function, origins);
  function.loader =
      std::ranges::any_of(facts, &RingFacts::has_thread_copies) ? Loader::warpgroup : Loader::one_thread;
  Region entry;
  std::vector<RingLowering> rings;
  rings.reserve(facts.size());
  for (size_t index = 0; index < facts.size(); ++index)
    rings.emplace_back(function, origins, entry, function.rings[index], facts[index]);

  std::unordered_map<ValueId, ValueId> replacements;
  std::unordered_map<ValueId, std::vector<ValueId>> addresses;
  rewrite(function, function.body, Op::release, [&](Builder& builder, const Operation& release) {
    rings[release.number()].release(builder, release);
  });
  rewrite(function, function.body, Op::acquire, [&](Builder& builder, const Operation& acquire) {
    std::tie(replacements[acquire.result], addresses[acquire.result]) =
        rings[acquire.as<Fetch>().ring].acquire(builder, acquire);
  });
  rewrite(function, function.body, Op::stage_address, [&](Builder& /*builder*/, const Operation& address) {
    replacements[address.result] = addresses[address.operands[0]][address.number()];
  });
  replace_uses(function.body, replacements);
  function.body.insert(function.body.begin(), entry.begin(), entry.end());
  for (size_t index = 0; index < rings.size(); ++index) {
    Builder end(function, function.body, function.rings[index].where);
    rings[index].drain(end);
  }
}

}  // namespace smalt::passes
