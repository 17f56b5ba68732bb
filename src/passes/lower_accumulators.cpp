// An accumulator in tensor memory passes back and forth between two roles that walk the same code. The
// compute warps arrive at its "ready" barrier; the issuer waits there, starts a run of products, and commits
// to "done", where the compute warps wait before they next touch it.

#include <algorithm>
#include <list>
#include <map>
#include <set>

#include "passes/analysis.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

bool touches(const Operation& operation, ValueId cell) {
  return any_within(operation,
                    [&](const Operation& use) { return !use.operands.empty() && use.operands[0] == cell; });
}

/// The buffers of accumulators that are never in use together.
struct Pool {
  Type type;
  /// Whether each starts with products that overwrite it and need nothing of the compute warps. The issuer
  /// can then go on to the next while they still read the last.
  bool runs_ahead = false;
  bool is_repeated = false;
  bool is_in_use = false;
  int64_t operand_columns = 0;
  int buffers = 1;
  // Once allocated.
  int64_t first_column = 0;
  int barriers = 0;
  ValueId next_cell = kNoValue;
  ValueId phases_cell = kNoValue;  ///< A bit for each buffer.
};

struct Sum {
  Pool* pool = nullptr;
  const Operation* overwriter = nullptr;  ///< The statement whose first product makes zeroing needless.
  const Operation* last_use = nullptr;
  ValueId buffer = kNoValue;
  bool has_run = false;
};

class Lowering {
 public:
  explicit Lowering(Function& function)
      : function_(function), origins_(function), cells_(accumulators_of(function)) {}

  void run() {
    plan(function_.body, false);
    Region lowered;
    Builder entry(function_, lowered, function_.where);
    allocate(entry);
    lower(function_.body, lowered);
    function_.body = std::move(lowered);
  }

 private:
  layout::TensorLayout memory_of(const Type& type) const {
    return {*function_.accumulator_lanes, 32 / bit_size(type.dtype), type.shape[1]};
  }
  int64_t columns_of(const Type& type) const { return memory_of(type).columns(type.shape[0]); }

  /// Whether the issuer can do all that the statement does with the cell.
  bool is_issuers(const Operation& statement, ValueId cell) const {
    return !any_within(statement, [&](const Operation& use) {
      return !use.operands.empty() && use.operands[0] == cell &&
             !(use.op == Op::mma && function_[use.operands[1]].view);
    });
  }

  // Planning.

  Sum plan_sum(const Region& region, size_t declared, bool is_repeated) {
    const ValueId cell = region[declared].result;
    const auto uses = [&](const Operation& statement) { return touches(statement, cell); };
    const auto first = std::find_if(region.begin() + declared, region.end(), uses);
    const auto end = std::find_if(region.rbegin(), region.rend(), uses).base();
    const bool is_plain_loop = first->op == Op::loop && is_issuers(*first, cell) &&
                               std::ranges::find_if(first->body, uses)->op == Op::mma;
    const bool overwrites =
        origins_.is_zero(region[declared].operands[0]) && (first->op == Op::mma || is_plain_loop);
    const bool may_leave =
        std::ranges::count(region.begin() + declared, end, Op::break_unless, &Operation::op) > 0;
    const Pool wanted{function_[cell].type, overwrites && is_issuers(*first, cell) && !may_leave};

    const auto free = std::ranges::find_if(pools_, [&](const Pool& pool) {
      return pool.runs_ahead && wanted.runs_ahead && !pool.is_in_use && pool.type == wanted.type;
    });
    Pool& pool = free != pools_.end() ? *free : pools_.emplace_back(wanted);
    pool.is_repeated |= is_repeated || free != pools_.end();
    pool.is_in_use = true;
    return {&pool, overwrites ? &*first : nullptr, &*(end - 1)};
  }

  void plan(const Region& region, bool is_repeated) {
    for (size_t index = 0; index < region.size(); ++index) {
      const Operation& operation = region[index];
      if (cells_.contains(operation.result)) sums_[operation.result] = plan_sum(region, index, is_repeated);
      if (operation.op == Op::mma && !function_[operation.operands[1]].view) {
        int64_t& columns = sums_[operation.operands[0]].pool->operand_columns;
        columns = std::max(columns, columns_of(function_[operation.operands[1]].type));
      }
      plan(operation.body, is_repeated || is_loop(operation.op));
      for (auto& [cell, sum] : sums_) sum.pool->is_in_use &= sum.last_use != &operation;
    }
  }

  void allocate(Builder& entry) {
    int64_t spare = layout::kTensorColumns;
    for (const Pool& pool : pools_) spare -= columns_of(pool.type) + pool.operand_columns;
    Builder setup(function_, function_.setup, function_.where);
    for (Pool& pool : pools_) {
      if (pool.runs_ahead && pool.is_repeated && columns_of(pool.type) <= spare) {
        pool.buffers = 2;
        spare -= columns_of(pool.type);
      }
      pool.first_column = function_.tensor_columns();
      function_.tensor_buffers.push_back(
          {function_.where, pool.buffers * columns_of(pool.type) + pool.operand_columns});
      pool.barriers = function_.add_shared_buffer(
          {"the accumulator's barriers", function_.where, 2 * pool.buffers * kBarrierBytes, kBarrierBytes});
      for (int buffer = 0; buffer < pool.buffers; ++buffer) {
        const Sum sum{.pool = &pool, .buffer = setup.integer(buffer)};
        setup.effect(Op::barrier_init, {ready(setup, sum)},
                     function_.compute.count * (function_.is_collective ? 2 : 1));
        setup.effect(Op::barrier_init, {done(setup, sum)}, 1);
      }
      pool.next_cell = entry.variable(entry.integer(0));
      pool.phases_cell = entry.variable(entry.integer(0));
    }
  }

  // One accumulator's places and phases.

  static Expr ready(Builder& builder, const Sum& sum) {
    const Expr first = builder.index(Op::shared_address, sum.pool->barriers);
    return first + builder.expr(sum.buffer) * (2 * kBarrierBytes);
  }
  static Expr done(Builder& builder, const Sum& sum) { return ready(builder, sum) + kBarrierBytes; }
  /// That of its next run.
  static Expr parity(Builder& builder, const Sum& sum) {
    return builder.read(sum.pool->phases_cell) >> builder.expr(sum.buffer) & 1;
  }

  Expr address(Builder& builder, const Sum& sum, const Shape& origin = {0, 0}) const {
    const Expr first = builder.index(Op::tensor_base) +
                       (sum.pool->first_column + memory_of(sum.pool->type).address_of(origin));
    return first + builder.expr(sum.buffer) * columns_of(sum.pool->type);
  }
  Expr operand_address(Builder& builder, const Sum& sum) const {
    return builder.index(Op::tensor_base) +
           (sum.pool->first_column + sum.pool->buffers * columns_of(sum.pool->type));
  }

  static void wait(Builder& builder, ValueId barrier, ValueId parity) {
    builder.effect(Op::barrier_wait, {barrier, parity}, kRelaxedInCluster);
    builder.effect(Op::tcgen05_fence_after);
  }

  /// Waits for its last run. That may be repeated, and passes at once if there has been none.
  void settle(Builder& builder, ValueId cell) {
    const Sum& sum = sums_[cell];
    if (!settled_.insert(cell).second) return;
    const Expr barrier = done(builder, sum);
    wait(builder, barrier, parity(builder, sum) ^ 1);
  }

  void hand_over(Builder& builder, ValueId cell) {
    settle(builder, cell);
    builder.effect(Op::tcgen05_fence_before);
    builder.effect(Op::sync_warp);
    const Expr barrier = ready(builder, sums_[cell]);
    builder.when(equal(builder.index(Op::thread_index) & (kWarpSize - 1), 0), [&] {
      if (!function_.is_collective) return builder.effect(Op::barrier_arrive, {barrier});
      builder.effect(Op::barrier_arrive_remote,
                     {builder.value(Op::map_shared, {}, {barrier, builder.integer(0)})}, kRelaxedInCluster);
    });
  }

  void open_run(Builder& builder, ValueId cell) {
    Sum& sum = sums_[cell];
    // The arrival for the first run of one that runs ahead was the last owner's, and there is one fewer.
    if (std::exchange(sum.has_run, true) || !sum.pool->runs_ahead) hand_over(builder, cell);
    builder.set_role(Role::issuer);
    const Expr barrier = ready(builder, sum);
    wait(builder, barrier, parity(builder, sum) ^ (sum.pool->runs_ahead ? 1 : 0));
    builder.set_role(Role::compute);
    running_.insert(cell);
  }

  void close_run(Builder& builder, ValueId cell) {
    const Sum& sum = sums_[cell];
    builder.set_role(Role::issuer);
    builder.effect(Op::tcgen05_commit, {done(builder, sum)}, function_.is_collective ? 1 : 0);
    builder.set_role(Role::compute);
    const Expr phases = builder.read(sum.pool->phases_cell);
    builder.write(sum.pool->phases_cell, phases ^ (builder.expr(sum.buffer) + 1));
    running_.erase(cell);
    settled_.erase(cell);
  }

  void store(Builder& builder, ValueId cell, ValueId tile, const Shape& origin) {
    const Sum& sum = sums_[cell];
    builder.effect(Op::tensor_store, {tile, address(builder, sum, origin)},
                   TensorAccess{memory_of(sum.pool->type)});
    builder.effect(Op::tensor_wait_stores);
  }

  void store_zeros(Builder& builder, ValueId cell) {
    const Type type = function_[cell].type;
    const ValueId zero = is_float(type.dtype) ? builder.floating(0, type.dtype) : builder.integer(0).id;
    store(builder, cell, builder.laid_out(builder.broadcast(zero, type.shape), *function_[cell].layout),
          {0, 0});
  }

  // Statements.

  void declare(Builder& builder, const Operation& variable) {
    Sum& sum = sums_[variable.result];
    sum.buffer = sum.pool->buffers == 1 ? builder.integer(0) : builder.read(sum.pool->next_cell);
    if (sum.pool->buffers == 2) builder.write(sum.pool->next_cell, builder.expr(sum.buffer) ^ 1);
    if (sum.overwriter != nullptr) return;
    settle(builder, variable.result);
    store(builder, variable.result, variable.operands[0], {0, 0});
  }

  void multiply(Builder& builder, const Operation& product) {
    const ValueId cell = product.operands[0];
    const Sum& sum = sums_[cell];
    const Type left = function_[product.operands[1]].type;
    const bool has_left_tile = left.is_tile();
    if (has_left_tile) {
      settle(builder, cell);
      builder.effect(Op::tensor_store, {product.operands[1], operand_address(builder, sum)},
                     TensorAccess{memory_of(left)});
      builder.effect(Op::tensor_wait_stores);
      open_run(builder, cell);
    }
    Expr accumulates = builder.integer(sum.overwriter == &product ? 0 : 1, boolean);
    if (const Operation* loop = sum.overwriter;
        loop != nullptr && loop->op == Op::loop && !has_overwritten_.contains(cell))
      accumulates = builder.expr(loop->operands[0]) < builder.expr(loop->result);
    has_overwritten_.insert(cell);

    const Type type = sum.pool->type;
    builder.set_role(Role::issuer);
    builder.effect(
        Op::tensor_product,
        {address(builder, sum), has_left_tile ? operand_address(builder, sum).id : product.operands[1],
         product.operands[2], accumulates},
        Tcgen05Form{left.dtype, function_[product.operands[2]].type.dtype, type.dtype, memory_of(type),
                    type.shape[0]});
    builder.set_role(Role::compute);
    if (has_left_tile) close_run(builder, cell);
  }

  void access(Builder& builder, const Operation& operation) {
    const ValueId cell = operation.operands[0];
    const Shape origin = operation.attribute.index() == 0 ? Shape{0, 0} : operation.as<Shape>();
    settle(builder, cell);
    if (operation.op == Op::write || operation.op == Op::write_part) {
      return store(builder, cell, operation.operands[1], origin);
    }
    const Sum& sum = sums_[cell];
    builder.append({Op::tensor_load,
                    {address(builder, sum, origin)},
                    operation.result,
                    TensorAccess{memory_of(sum.pool->type)},
                    Role::compute,
                    operation.where});
  }

  void lower_statement(Builder& builder, const Operation& operation) {
    if (cells_.contains(operation.result)) return declare(builder, operation);
    if (operation.op == Op::mma) return multiply(builder, operation);
    if (!operation.operands.empty() && cells_.contains(operation.operands[0]))
      return access(builder, operation);

    Operation copy{operation.op,        operation.operands, operation.result,
                   operation.attribute, operation.role,     operation.where};
    // The body may run again or not at all, so it neither relies on a wait for what it multiplies, nor spares
    // one.
    std::erase_if(settled_, [&](ValueId cell) {
      return any_within(operation.body,
                        [&](const Operation& use) { return use.op == Op::mma && use.operands[0] == cell; });
    });
    const std::set<ValueId> settled = settled_;
    lower(operation.body, copy.body);
    settled_ = settled;
    builder.append(std::move(copy));
  }

  void lower(const Region& region, Region& lowered) {
    const std::set<ValueId> outer_runs = running_;
    for (auto next = region.begin(); next != region.end(); ++next) {
      Builder builder(function_, lowered, next->where);
      std::vector<ValueId> runs;
      for (const auto& [cell, sum] : sums_) {
        if (outer_runs.contains(cell) || !touches(*next, cell) || !is_issuers(*next, cell)) continue;
        runs.push_back(cell);
        if (!running_.contains(cell)) open_run(builder, cell);
      }
      lower_statement(builder, *next);

      for (ValueId cell : runs) {
        const auto later = std::find_if(next + 1, region.end(), [&](const Operation& each) {
          return each.op == Op::break_unless || touches(each, cell);
        });
        const bool may_be_empty = sums_[cell].overwriter == &*next && next->op == Op::loop;
        if (may_be_empty || later == region.end() || later->op == Op::break_unless ||
            !is_issuers(*later, cell))
          close_run(builder, cell);
        if (!may_be_empty) continue;
        settle(builder, cell);
        builder.when(builder.expr(next->operands[1]) <= builder.expr(next->operands[0]),
                     [&] { store_zeros(builder, cell); });
      }
      for (const auto& [cell, sum] : sums_) {
        if (sum.last_use == &*next) sum.pool->runs_ahead ? hand_over(builder, cell) : settle(builder, cell);
      }
    }
  }

  Function& function_;
  Origins origins_;
  std::unordered_set<ValueId> cells_;
  std::list<Pool> pools_;
  std::map<ValueId, Sum> sums_;
  std::set<ValueId> running_;
  std::set<ValueId> settled_;
  std::set<ValueId> has_overwritten_;
};

}  // namespace

void lower_accumulators(Function& function) {
  if (function.accumulator_lanes) Lowering(function).run();
}

}  // namespace smalt::passes
