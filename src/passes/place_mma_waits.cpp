#include <algorithm>
#include <deque>
#include <map>

#include "passes/passes.h"
#include "passes/stages.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// Places the waits of one region. Each product is a group of its own, and groups finish in order.
class Placement {
 public:
  Placement(Function& function, const Origins& origins, const std::unordered_map<ValueId, ValueId>& stages)
      : function_(function), origins_(origins), stages_(stages) {}

  /// `loop` is the region's own, if it is one, and `outer` builds around it.
  Region run(Region region, Operation* loop, Builder* outer) {
    for (Operation& operation : region) {
      Builder builder(function_, placed_, operation.where);
      wait_for(builder, groups_needed_by(operation));
      if (operation.op == Op::mma) {
        start(builder, std::move(operation));
      } else if (operation.op == Op::release && !groups_.empty() &&
                 is_read_by(groups_.back(), operation.operands[0], true)) {
        defer(std::move(operation));
      } else if (contains(operation.body, Op::mma)) {
        Placement inner(function_, origins_, stages_);
        operation.body =
            inner.run(std::move(operation.body), is_loop(operation.op) ? &operation : nullptr, &builder);
        builder.append(std::move(operation));
        for (Operation& after : inner.after_loop_) builder.append(std::move(after));
      } else {
        builder.append(std::move(operation));
      }
    }
    if (groups_.empty()) return std::move(placed_);
    Builder builder(function_, placed_, groups_.back().product.where);
    if (loop != nullptr && loop->op == Op::loop && can_overlap()) {
      overlap(builder, *outer);
    } else {
      wait_for(builder, groups_.size());
    }
    return std::move(placed_);
  }

 private:
  struct Group {
    Operation product;
    std::vector<Operation> releases;  ///< That wait for it.
  };

  bool is_read_by(const Group& newest, ValueId stage, bool or_older) const {
    const auto reads = [&](const Group& group) {
      return std::ranges::any_of(group.product.operands, [&](ValueId operand) {
        return stages_.contains(operand) && stages_.at(operand) == stage;
      });
    };
    return or_older ? std::ranges::any_of(groups_, reads) : reads(newest);
  }

  void defer(Operation release) {
    const auto reader = std::find_if(groups_.rbegin(), groups_.rend(), [&](const Group& group) {
      return is_read_by(group, release.operands[0], false);
    });
    reader->releases.push_back(std::move(release));
  }

  /// Whether an operand is in a buffer that the author's own barriers guard.
  bool reads_authors_buffer(const Group& group) const {
    return std::ranges::any_of(group.product.operands, [&](ValueId operand) {
      return function_[operand].view && !stages_.contains(operand);
    });
  }

  bool must_precede(const Group& group, const Operation& next, bool is_nested) const {
    if (next.op == Op::mma) return is_nested;
    if (next.op == Op::break_unless || next.op == Op::mma_async || next.op == Op::wgmma_commit ||
        next.op == Op::wgmma_wait)
      return true;
    if (next.op == Op::acquire)
      return std::ranges::count(group.releases, next.as<Fetch>().ring, &Operation::number) > 0;
    if (!next.operands.empty() && next.operands[0] == group.product.operands[0]) return true;
    return info(next.op).kind == OpKind::effect && next.op != Op::pass_turn && reads_authors_buffer(group);
  }

  /// How many of the oldest groups must have finished.
  size_t groups_needed_by(const Operation& next) const {
    size_t count = groups_.size();
    while (count > 0 && !any_within(next, [&](const Operation& part) {
             return must_precede(groups_[count - 1], part, &part != &next);
           }))
      --count;
    return count;
  }

  /// Whether something slow has been done since the last product was started.
  bool has_overlapped_work() const {
    for (auto earlier = placed_.rbegin(); earlier != placed_.rend() && earlier->op != Op::wgmma_commit &&
                                          !contains(earlier->body, Op::wgmma_wait);
         ++earlier) {
      if (earlier->op == Op::reduce || earlier->op == Op::exp2 || earlier->op == Op::load) return true;
    }
    return false;
  }

  void wait_for(Builder& builder, size_t count) {
    if (count == 0) return;
    const auto wait = [&] {
      builder.effect(Op::wgmma_wait, {}, std::ssize(groups_) - static_cast<int64_t>(count));
    };
    if (has_overlapped_work()) {
      // ptxas moves a wait to the top of its basic block, and the work would overlap nothing. A loop that it
      // cannot tell runs once is a block of its own.
      builder.control({Op::repeat, {}, kNoValue, {}, Role::compute, builder.where()}, [&] {
        wait();
        builder.effect(Op::break_unless, {builder.index(Op::warp_index) < 0});
      });
    } else {
      wait();
    }
    for (; count > 0; --count, groups_.pop_front()) {
      for (Operation& release : groups_.front().releases) builder.append(std::move(release));
    }
  }

  /// A product that is the first use of a zeroed accumulator overwrites it instead.
  bool drop_zeroing(ValueId cell) {
    for (auto earlier = placed_.rbegin(); earlier != placed_.rend(); ++earlier) {
      if (any_within(*earlier,
                     [&](const Operation& use) { return !use.operands.empty() && use.operands[0] == cell; }))
        return false;
      if (earlier->result != cell) continue;
      if (!origins_.is_zero(earlier->operands[0])) return false;
      earlier->operands.clear();
      return true;
    }
    return false;
  }

  void start(Builder& builder, Operation product) {
    product.op = Op::mma_async;
    product.attribute = drop_zeroing(product.operands[0]) ? 1 : 0;
    if (function_[product.operands[1]].view) builder.effect(Op::wgmma_fence);  // Otherwise lower_wgmma does.
    groups_.push_back({product});
    builder.append(std::move(product));
    builder.effect(Op::wgmma_commit);
  }

  /// Whether this iteration's products may still be running during the next: they read only stages, there are
  /// stages to move on to, and nothing else in the loop waits or touches their accumulators.
  bool can_overlap() const {
    std::map<int64_t, int64_t> held;
    for (const Group& group : groups_) {
      const ValueId cell = group.product.operands[0];
      const bool is_touched = any_within(placed_, [&](const Operation& use) {
        return use.result == cell ||
               (use.op != Op::mma_async && !use.operands.empty() && use.operands[0] == cell);
      });
      if (is_touched || reads_authors_buffer(group) || !function_[group.product.operands[1]].view)
        return false;
      for (const Operation& release : group.releases) held[release.number()] = 0;
    }
    for (const Operation& operation : placed_) {
      if (contains(operation.body, Op::acquire) ||
          any_within(operation, [](const Operation& wait) { return wait.op == Op::wgmma_wait; }))
        return false;
      if (operation.op == Op::acquire && held.contains(operation.as<Fetch>().ring))
        held[operation.as<Fetch>().ring] += 2;
    }
    return std::ranges::all_of(
        held, [&](const auto& ring) { return ring.second <= function_.rings[ring.first].stages; });
  }

  /// Waits for the previous iteration's groups, and releases its stages. The last iteration's follow the
  /// loop.
  void overlap(Builder& builder, Builder& before_loop) {
    Builder after(function_, after_loop_, builder.where());
    builder.effect(Op::wgmma_wait, {}, std::ssize(groups_));
    after.effect(Op::wgmma_wait, {}, 0);
    for (const Group& group : groups_) {
      for (const Operation& release : group.releases) {
        const ValueId previous = before_loop.variable(before_loop.integer(-1));
        for (Builder* place : {&builder, &after}) {
          const Expr stage = place->read(previous);
          place->effect(Op::release, {stage, place->integer(0) <= stage}, release.number());
        }
        builder.write(previous, release.operands[0]);
      }
    }
  }

  Function& function_;
  const Origins& origins_;
  const std::unordered_map<ValueId, ValueId>& stages_;
  std::deque<Group> groups_;
  Region placed_;
  Region after_loop_;
};

}  // namespace

void place_mma_waits(Function& function) {
  if (!contains(function.body, Op::mma)) return;
  const Origins origins(function);
  const std::unordered_map<ValueId, ValueId> stages = stages_of_values(function);
  function.body = Placement(function, origins, stages).run(std::move(function.body), nullptr, nullptr);
}

}  // namespace smalt::passes
