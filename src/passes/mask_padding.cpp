#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "passes/padding.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// As the beginning of a span that nothing has been added to.
constexpr int64_t kUnwritten = INT32_MAX;

/// The tiles whose padding something needs to know.
std::vector<bool> tiles_to_track(const Function& function, const std::unordered_set<ValueId>& accumulators) {
  std::vector<std::vector<ValueId>> sources(function.values.size());
  std::vector<ValueId> pending;
  walk(function.body, [&](const Operation& operation) {
    const Op op = operation.op;
    const std::vector<ValueId>& operands = operation.operands;
    if (op == Op::reduce || op == Op::scan || (op == Op::fill_padding && operands.size() == 2))
      pending.push_back(operands[0]);
    if (op == Op::write && !accumulators.contains(operands[0])) pending.push_back(operands[0]);
    if (is_element_access(op))
      pending.insert(pending.end(), operands.begin(),
                     op == Op::store_at ? operands.end() - 1 : operands.end());
    if (is_product(op))
      std::copy_if(operands.begin() + 1, operands.end(), std::back_inserter(pending),
                   [&](ValueId factor) { return function[factor].type.is_tile(); });
    const ValueId made = op == Op::write || is_product(op) ? operands[0] : operation.result;
    if (made != kNoValue && op != Op::fill_padding)
      sources[made].insert(sources[made].end(), operands.begin(), operands.end());
  });
  std::vector<bool> is_tracked(function.values.size());
  while (!pending.empty()) {
    const ValueId tile = pending.back();
    pending.pop_back();
    if (is_tracked[tile] || !function[tile].type.is_tile()) continue;
    is_tracked[tile] = true;
    pending.insert(pending.end(), sources[tile].begin(), sources[tile].end());
  }
  return is_tracked;
}

/// What a read of a cell must know of assignments that come later in its loop.
struct CellFacts {
  std::set<size_t> padded_axes;
  std::map<size_t, SourceLocation> mixed_axes;
  /// Along which its padding may hold something else than zeros. It depends on the others, and so comes last.
  std::set<size_t> nonzero_axes;
  std::set<size_t> moving_axes;  ///< Of an accumulator: along which its factors come from different places.
  /// Whether a loop updates the cell from its own contents. Padding then leaves it as it was, and afterwards
  /// a position is data if it ever was.
  bool accumulates = false;
  bool has_mask = false;

  size_t count() const {
    return padded_axes.size() + mixed_axes.size() + moving_axes.size() + (accumulates ? 1 : 0) +
           (has_mask ? 1 : 0);
  }
};

/// One walk through the kernel. It must be repeated if it learns new facts.
class Masking {
 public:
  Masking(Function& function, const Origins& origins, const std::vector<bool>& is_tracked,
          std::map<ValueId, CellFacts>& facts)
      : function_(function), origins_(origins), is_tracked_(is_tracked), facts_(facts) {}

  Region run(const Region& region) {
    Region masked;
    for (const Operation& given : region) {
      Builder builder(function_, masked, given.where, given.role);
      Operation operation{given.op, given.operands, given.result, given.attribute, given.role, given.where};
      if (is_loop(given.op)) enter(given);
      auto outer_updates = std::exchange(updates_, {});
      operation.body = run(given.body);
      updates_ = std::move(outer_updates);
      if (is_loop(given.op)) open_loops_.pop_back();
      visit(builder, operation);
      builder.append(std::move(operation));
    }
    return masked;
  }

  bool has_learnt() const { return has_learnt_; }
  bool has_lost_zeros() const { return has_lost_zeros_; }

 private:
  struct Cell {
    Padding initial;
    size_t loop_depth = 0;
    std::map<size_t, Span> spans;  ///< With cells for `begin` and `end`.
    ValueId mask = kNoValue;       ///< A cell, like the next.
    ValueId is_mask_unwritten = kNoValue;
    bool is_updated = false;  ///< Earlier in this turn.
  };
  struct Update {
    Padding skipped;
    ValueId unwritten = kNoValue;  ///< The cell's contents, until a `write` follows a `mark_update`.
  };
  /// How a tile comes from a cell. What only moves the elements moves their padding too, and is no update.
  enum class Descent : uint8_t { moved, in_place, met_padding };

  bool is_tracked(ValueId value) const {
    return value != kNoValue && value < std::ssize(is_tracked_) && is_tracked_[value];
  }
  Shape shape_of(ValueId value) const { return function_[value].type.shape; }

  void visit(Builder& builder, Operation& operation) {
    const ValueId result = operation.result;
    switch (operation.op) {
      case Op::reduce:
      case Op::scan: return fold(builder, operation);
      case Op::fill_padding: return fill(builder, operation);
      case Op::mark_padding:
        paddings_[result].mask = operation.operands[1];
        return make_identity(operation, operation.operands[0]);
      case Op::mark_update: return mark_update(builder, operation);
      case Op::write: return is_tracked(operation.operands[0]) ? write(builder, operation) : void();
      default: break;
    }
    if (is_product(operation.op)) return multiply(builder, operation);
    if (is_element_access(operation.op)) return access(builder, operation);
    if (!is_tracked(result)) return;
    if (operation.op == Op::variable) return declare(builder, operation);
    if (operation.op == Op::load) {
      paddings_[result] = padding_of(builder, origins_, origins_.view(operation.operands[0]));
    } else if (operation.op == Op::read) {
      const ValueId cell = operation.operands[0];
      read_cells_[result] = read_cells_[cell];
      read_cells_[result][cell] = Descent::in_place;
      paddings_[result] =
          is_gathering(cell) && !cells_[cell].is_updated ? at_start(cell) : so_far(builder, cell);
      if (is_gathering(cell)) states_[result] = updates_[cell].skipped;
    } else if (is_elementwise(operation) || is_rearrangement(operation.op)) {
      follow_cells(operation);
      paddings_[result] = derived(builder, operation);
    }
  }

  static bool is_elementwise(const Operation& operation) {
    return info(operation.op).kind == OpKind::elementwise || operation.op == Op::pin_layout;
  }

  static void make_identity(Operation& operation, ValueId value) {
    operation.op = Op::reinterpret;
    operation.operands = {value};
  }

  /// Of an operation that computes or moves elements.
  Padding derived(Builder& builder, const Operation& operation) {
    std::vector<const Padding*> operands;
    for (ValueId operand : operation.operands) operands.push_back(&paddings_[operand]);
    return is_elementwise(operation) ? combine(builder, origins_, operation, operands)
                                     : rearrange(builder, operation, operands);
  }

  void follow_cells(const Operation& operation) {
    std::map<ValueId, Descent>& cells = read_cells_[operation.result];
    for (ValueId operand : operation.operands) {
      for (auto [cell, descent] : read_cells_[operand]) {
        const auto brings_padding = [&](ValueId other) {
          return !read_cells_[other].contains(cell) && !paddings_[other].is_none();
        };
        if (is_elementwise(operation) && std::ranges::any_of(operation.operands, brings_padding))
          descent = Descent::met_padding;
        if (!is_elementwise(operation) && descent == Descent::in_place) descent = Descent::moved;
        cells[cell] = std::max(cells[cell], descent);
      }
    }
  }

  /// `tile` with the neutral value of `combine` in its padding along `axis`.
  ValueId neutralized(Builder& builder, ValueId tile, const Padding& padding, size_t axis, Op combine) {
    const Type type = function_[tile].type;
    Padding along{std::vector<std::optional<Span>>(axis + 1), padding.mask};
    if (const std::optional<Span> span = padding.along(axis); span && !(span->is_zero && combine == Op::add))
      along.axes[axis] = span;
    const Expr is_data = data_mask(builder, along, type.shape);
    return function_[is_data].constant
               ? tile
               : builder.select(is_data, tile, neutral_value(builder, combine, type.dtype));
  }

  void fold(Builder& builder, Operation& operation) {
    const auto [combine, axis] = operation.as<Fold>();
    Padding padding = paddings_[operation.operands[0]];
    operation.operands[0] = neutralized(builder, operation.operands[0], padding, axis, combine);
    for (std::optional<Span>& span : padding.axes) {
      if (span) span->is_zero = false;
    }
    if (operation.op == Op::reduce && padding.along(axis)) padding.axes[axis].reset();
    if (operation.op == Op::reduce && padding.mask != kNoValue)
      padding.mask = any_along(builder, padding.mask, axis);
    paddings_[operation.result] = std::move(padding);
  }

  ValueId any_along(Builder& builder, ValueId mask, int axis) const {
    Shape shape = shape_of(mask);
    shape[axis] = 1;
    return builder.cast(
        builder.value(Op::reduce, {i32, shape}, {builder.cast(mask, i32)}, Fold{Op::maximum, axis}), boolean);
  }

  /// An index or a mask that is padding names no element, and an atomic skips padding as a reduction does.
  void access(Builder& builder, Operation& operation) {
    std::vector<ValueId>& operands = operation.operands;
    const Shape shape = shape_of(operands[0]);
    if (shape.empty()) return;
    Padding unnamed =
        combine(builder, origins_, operation, {&paddings_[operands[0]], &paddings_[operands[1]]});
    for (std::optional<Span>& span : unnamed.axes) {
      if (span) span = {span->begin, span->end, kNoValue, true};
    }
    Expr is_data = data_mask(builder, unnamed, shape);
    if (operation.op == Op::atomic_at) {
      for (ValueId value : std::span(operands).subspan(2))
        is_data = is_data & data_mask(builder, unmixed(paddings_[value]), shape);
    }
    operands[1] = builder.expr(operands[1]) & is_data;
    if (operation.result != kNoValue) paddings_[operation.result] = std::move(unnamed);
  }

  void fill(Builder& builder, Operation& operation) {
    const ValueId tile = operation.operands[0];
    const Padding padding = operation.operands.size() == 2 ? paddings_[tile] : Padding();
    const Shape shape = shape_of(tile);
    const auto filled = [&](ValueId contents) {
      const Expr is_data = data_mask(builder, padding, shape);
      return function_[is_data].constant ? contents
                                         : builder.select(is_data, contents, operation.operands[1]);
    };
    if (padding.mask != kNoValue || padding.axes.empty() || accumulators_.empty())
      return make_identity(operation, filled(tile));

    // Between products every instruction counts, and most tiles are whole.
    Expr is_partial = builder.integer(0, boolean);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const std::optional<Span> span = padding.along(axis))
        is_partial = is_partial | (builder.integer(0) < builder.expr(span->begin)) |
                     (builder.expr(span->end) < shape[axis]);
    }
    const ValueId cell = builder.variable(tile);
    builder.when(is_partial, [&] { builder.write(cell, filled(builder.read(cell))); });
    make_identity(operation, builder.read(cell));
  }

  /// Whether a row or column of the accumulator that is padding in this product may be data in another.
  bool is_moving(ValueId cell, size_t axis, const Padding& factor) {
    const std::optional<Span> span = factor.along(axis);
    if (!span || span->origin == kNoValue) return false;
    const ValueId first = first_origins_.try_emplace({cell, axis}, span->origin).first->second;
    if (!origins_.are_equal(first, span->origin) || origins_.may_change_after(span->origin, cell))
      has_learnt_ |= facts_[cell].moving_axes.insert(axis).second;
    return facts_[cell].moving_axes.contains(axis);
  }

  void multiply(Builder& builder, Operation& product) {
    const ValueId cell = product.operands[0];
    Padding sum{std::vector<std::optional<Span>>(2)};
    for (int side = 0; side < 2; ++side) {
      ValueId& factor = product.operands[side + 1];
      const bool is_view = function_[factor].view != nullptr;
      if (is_tracked(cell))
        sum.axes[side] =
            (is_view ? padding_of(builder, origins_, origins_.view(factor)) : paddings_[factor]).along(side);
      if (const ValueId mask = paddings_[factor].mask; is_tracked(cell) && mask != kNoValue) {
        Shape sources(2, -1);
        sources[side] = side;
        const Expr lines =
            builder.expr(builder.broadcast(any_along(builder, mask, 1 - side), shape_of(cell), sources));
        sum.mask = sum.mask == kNoValue ? lines : lines & builder.expr(sum.mask);
      }
      if (is_view) continue;
      const Padding padding = paddings_[factor];
      factor = neutralized(builder, factor, padding, 1 - side, Op::add);
      if (is_moving(cell, side, padding))
        factor = neutralized(builder, factor, {unmixed(padding).axes}, side, Op::add);
    }
    if (!is_tracked(cell)) return;
    learn(cell, sum, false);
    for (int side = 0; side < 2; ++side) {
      if (!sum.axes[side]) sum.axes[side] = {builder.integer(0), builder.integer(shape_of(cell)[side])};
    }
    record(builder, cell, sum, true);
  }

  // Cells.

  void learn(ValueId cell, const Padding& padding, bool accumulates, bool is_zero = false) {
    CellFacts& facts = facts_[cell];
    const size_t before = facts.count();
    facts.accumulates |= accumulates;
    facts.has_mask |= padding.mask != kNoValue;
    for (size_t axis = 0; axis < shape_of(cell).size(); ++axis) {
      const std::optional<Span> span = padding.along(axis);
      if (span) facts.padded_axes.insert(axis);
      if (span && span->mixed_at) facts.mixed_axes.emplace(axis, *span->mixed_at);
      const bool is_skipped = accumulates && span && !span->mixed_at;
      if (!is_skipped && !is_zero && !(span && span->is_zero))
        has_lost_zeros_ |= facts.nonzero_axes.insert(axis).second;
    }
    has_learnt_ |= facts.count() != before;
  }

  void declare(Builder& builder, const Operation& variable) {
    const ValueId cell = variable.result;
    Cell& state = cells_[cell] = {paddings_[variable.operands[0]], open_loops_.size()};
    read_cells_[cell] = read_cells_[variable.operands[0]];
    learn(cell, state.initial, false, origins_.is_zero(variable.operands[0]));
    for (size_t axis : facts_[cell].padded_axes) {
      const Span span =
          state.initial.along(axis).value_or(Span{builder.integer(kUnwritten), builder.integer(0)});
      state.spans[axis] = {builder.variable(span.begin), builder.variable(span.end), span.origin};
    }
    if (!facts_[cell].has_mask) return;
    const bool starts_masked = state.initial.mask != kNoValue;
    state.mask = builder.variable(starts_masked ? state.initial.mask : no_data(builder, cell));
    state.is_mask_unwritten = builder.variable(builder.integer(starts_masked ? 0 : 1, boolean));
  }

  void enter(const Operation& loop) {
    std::set<ValueId>& changed = open_loops_.emplace_back();
    walk(loop.body, [&](const Operation& operation) {
      if (operation.op == Op::write || is_product(operation.op)) changed.insert(operation.operands[0]);
    });
    for (ValueId cell : changed) cells_[cell].is_updated = false;
  }

  /// Whether this is within a loop, newer than the cell, that changes it.
  bool is_changing(ValueId cell) {
    const size_t depth = cells_[cell].loop_depth;
    return open_loops_.size() > depth && open_loops_[depth].contains(cell);
  }
  bool is_gathering(ValueId cell) { return facts_[cell].accumulates && is_changing(cell); }

  /// All that an update sees of a cell's padding: a position with no data yet may be about to get some.
  Padding at_start(ValueId cell) {
    Padding padding = cells_[cell].initial;
    for (std::optional<Span>& span : padding.axes) {
      if (span) span = {span->begin, span->end};
    }
    return padding;
  }

  Padding so_far(Builder& builder, ValueId cell) {
    const Shape shape = shape_of(cell);
    const CellFacts& facts = facts_[cell];
    const Cell& state = cells_[cell];
    Padding padding{std::vector<std::optional<Span>>(shape.size())};
    for (const auto& [axis, held] : state.spans) {
      const Expr begin = builder.read(held.begin);
      const Expr is_unwritten = equal(begin, kUnwritten);
      std::optional<Span>& span = padding.axes[axis];
      span = {builder.select(is_unwritten, builder.integer(0), begin),
              builder.select(is_unwritten, builder.integer(shape[axis]), builder.read(held.end)),
              is_changing(cell) ? kNoValue : held.origin,
              !facts.nonzero_axes.contains(axis) && !accumulators_.contains(cell)};
      if (const auto mixed = facts.mixed_axes.find(axis); mixed != facts.mixed_axes.end())
        span->mixed_at = mixed->second;
    }
    if (state.mask != kNoValue)
      padding.mask = builder.read(state.mask) | builder.read(state.is_mask_unwritten);
    return padding;
  }

  /// The padding of `value` if each cell that is gathering had only what it started with, or with `inherits`,
  /// what its last update skipped.
  Padding rederived(Builder& builder, ValueId value, bool inherits) {
    std::map<ValueId, Padding> saved;  // In the order of their definitions.
    for (std::vector<ValueId> pending{value}; !pending.empty();) {
      const ValueId tile = pending.back();
      pending.pop_back();
      if (read_cells_[tile].empty() || function_[tile].type.storage == Storage::cell) continue;
      const Operation& made = *origins_.of(tile);
      const bool is_state = states_.contains(tile);
      if ((is_state || made.op != Op::read) && saved.emplace(tile, paddings_[tile]).second && !is_state)
        pending.insert(pending.end(), made.operands.begin(), made.operands.end());
    }
    for (const auto& [tile, padding] : saved) {
      const Operation& made = *origins_.of(tile);
      paddings_[tile] = states_.contains(tile)       ? (inherits ? states_[tile] : at_start(made.operands[0]))
                        : made.op == Op::mark_update ? paddings_[made.operands[1]]
                                                     : derived(builder, made);
    }
    Padding result = paddings_[value];
    for (auto& [tile, padding] : saved) paddings_[tile] = std::move(padding);
    return result;
  }

  /// Where it meets no padding of its own, an update skips what those that it builds on did in this turn.
  Padding padding_of_update(Builder& builder, ValueId value) {
    Padding padding = rederived(builder, value, false);
    if (padding.mask != kNoValue) return padding;
    const Padding inherited = unmixed(rederived(builder, value, true));
    if (padding.is_none()) return inherited;
    padding.axes.resize(shape_of(value).size());
    for (size_t axis = 0; axis < padding.axes.size(); ++axis) {
      if (!padding.axes[axis]) padding.axes[axis] = inherited.along(axis);
    }
    return padding;
  }

  bool is_update(ValueId cell, ValueId value) {
    const auto found = read_cells_[value].find(cell);
    return found != read_cells_[value].end() && found->second != Descent::moved;
  }

  /// What the cell holds after a loop updates it with `value`.
  ValueId update(Builder& builder, ValueId cell, ValueId value) {
    const ValueId unwritten = updates_[cell].unwritten;
    if (unwritten == value) return value;
    Padding padding = padding_of_update(builder, value);
    learn(cell, padding, true);
    // Until the cell is known to accumulate, its own padding is mixed into this.
    if (!has_learnt_) {
      take_in_other_places(builder, cell, value, padding);
      const Expr is_data = data_mask(builder, unmixed(padding), shape_of(cell));
      if (!function_[is_data].constant)
        value = builder.select(is_data, value,
                               unwritten == kNoValue ? builder.read(cell) : builder.expr(unwritten));
    }
    record(builder, cell, padding, true);
    cells_[cell].is_updated = true;
    for (std::optional<Span>& span : padding.axes) {
      if (span) span->is_zero = false;
    }
    updates_[cell].skipped = std::move(padding);
    return value;
  }

  void write(Builder& builder, Operation& assignment) {
    const ValueId cell = assignment.operands[0];
    ValueId& value = assignment.operands[1];
    for (const auto& [source, descent] : read_cells_[value])
      read_cells_[cell][source] = std::max(read_cells_[cell][source], descent);
    // Its products say which positions are data.
    if (is_update(cell, value) && accumulators_.contains(cell)) return;
    if (is_update(cell, value) && is_changing(cell)) {
      value = update(builder, cell, value);
    } else {
      learn(cell, paddings_[value], false, origins_.is_zero(value));
      record(builder, cell, paddings_[value], false);
      updates_.erase(cell);
    }
    updates_[cell].unwritten = kNoValue;
  }

  void mark_update(Builder& builder, Operation& mark) {
    const ValueId cell = mark.operands[0];
    const ValueId value = mark.operands[1];
    read_cells_[mark.result] = read_cells_[value];
    paddings_[mark.result] = paddings_[value];
    if (!is_update(cell, value) || !is_changing(cell)) return make_identity(mark, value);
    make_identity(mark, update(builder, cell, value));
    paddings_[mark.result] = so_far(builder, cell);
    updates_[cell].unwritten = mark.result;
    states_[mark.result] = updates_[cell].skipped;
  }

  /// A sum or an extreme that started from one tile gets data from others where that one had none.
  void take_in_other_places(Builder& builder, ValueId cell, ValueId& value, Padding& padding) {
    const Operation& update = before_casts(value);
    if (update.op != Op::add && update.op != Op::minimum && update.op != Op::maximum) return;
    const bool is_own_first = read_cells_[update.operands[0]].contains(cell);
    const ValueId own = update.operands[is_own_first ? 0 : 1], other = update.operands[is_own_first ? 1 : 0];
    if (!states_.contains(before_casts(own).result) || read_cells_[other].contains(cell)) return;
    Padding held = so_far(builder, cell);
    held.mask = kNoValue;
    bool has_other_place = false;
    for (size_t axis = 0; axis < held.axes.size(); ++axis) {
      const std::optional<Span> first = cells_[cell].initial.along(axis), next = paddings_[other].along(axis);
      if (first && next && first->origin != kNoValue && next->origin != kNoValue &&
          !origins_.are_equal(first->origin, next->origin)) {
        padding.axes[axis] = next;
        has_other_place = true;
      } else {
        held.axes[axis].reset();
      }
    }
    if (!has_other_place) return;
    const ValueId neutral = neutral_value(builder, update.op, function_[own].type.dtype);
    const Expr is_data = data_mask(builder, unmixed(held), shape_of(cell));
    value = builder.cast(builder.elementwise(update.op, {builder.select(is_data, own, neutral), other}),
                         function_[cell].type.dtype);
  }

  const Operation& before_casts(ValueId tile) const {
    const Operation& made = *origins_.of(tile);
    return made.op == Op::cast ? before_casts(made.operands[0]) : made;
  }

  /// Along an axis with no padding, an update changes nothing, and an assignment starts afresh.
  void record(Builder& builder, ValueId cell, const Padding& padding, bool accumulates) {
    Cell& state = cells_[cell];
    for (auto& [axis, held] : state.spans) {
      const Span span = padding.along(axis).value_or(Span{builder.integer(kUnwritten), builder.integer(0)});
      if (accumulates && !padding.along(axis)) continue;
      builder.write(held.begin,
                    accumulates ? minimum(builder.read(held.begin), builder.expr(span.begin)) : span.begin);
      builder.write(held.end,
                    accumulates ? maximum(builder.read(held.end), builder.expr(span.end)) : span.end);
      held.origin = span.origin;
    }
    const bool has_mask = padding.mask != kNoValue;
    if (state.mask == kNoValue || (accumulates && !has_mask)) return;
    const Expr mask = builder.expr(has_mask ? padding.mask : no_data(builder, cell));
    builder.write(state.mask, accumulates ? builder.read(state.mask) | mask : mask);
    builder.write(state.is_mask_unwritten, builder.integer(has_mask ? 0 : 1, boolean));
  }

  ValueId no_data(Builder& builder, ValueId cell) const {
    return builder.broadcast(builder.integer(0, boolean), shape_of(cell));
  }

  Function& function_;
  const Origins& origins_;
  const std::vector<bool>& is_tracked_;
  std::map<ValueId, CellFacts>& facts_;
  std::unordered_set<ValueId> accumulators_ = accumulators_of(function_);
  bool has_learnt_ = false;
  bool has_lost_zeros_ = false;
  std::unordered_map<ValueId, Padding> paddings_;
  std::unordered_map<ValueId, std::map<ValueId, Descent>> read_cells_;
  /// The tiles that are the contents of a cell while it is gathering, and what its last update skipped.
  std::unordered_map<ValueId, Padding> states_;
  std::map<ValueId, Update> updates_;  // Each cell's last in this region.
  std::map<std::pair<ValueId, size_t>, ValueId> first_origins_;
  std::unordered_map<ValueId, Cell> cells_;
  std::vector<std::set<ValueId>> open_loops_;  // The cells that each changes.
};

}  // namespace

void mask_padding(Function& function) {
  const Origins origins(function);
  const std::vector<bool> is_tracked = tiles_to_track(function, accumulators_of(function));
  std::map<ValueId, CellFacts> facts;
  while (true) {
    Masking masking(function, origins, is_tracked, facts);
    Region masked = masking.run(function.body);
    if (masking.has_learnt()) {
      for (auto& [cell, known] : facts) known.nonzero_axes.clear();
    }
    if (masking.has_learnt() || masking.has_lost_zeros()) continue;
    function.body = std::move(masked);
    return;
  }
}

}  // namespace smalt::passes
