#include "passes/padded_cells.h"

namespace smalt::passes {

using namespace ir;

namespace {

/// As the beginning of a span that nothing has been added to.
constexpr int64_t kUnwritten = INT32_MAX;

}  // namespace

Padding PaddedCells::derived(Builder& builder, const Operation& operation) {
  std::vector<const Padding*> operands;
  for (ValueId operand : operation.operands) operands.push_back(&paddings_[operand]);
  return is_elementwise(operation.op) ? combine(builder, origins_, operation, operands)
                                      : rearrange(builder, operation, operands);
}

void PaddedCells::derive(Builder& builder, const Operation& operation) {
  paddings_[operation.result] = derived(builder, operation);
  std::map<ValueId, Descent>& cells = read_cells_[operation.result];
  for (ValueId operand : operation.operands) {
    for (auto [cell, descent] : read_cells_[operand]) {
      const auto brings_padding = [&](ValueId other) {
        return !read_cells_[other].contains(cell) && !paddings_[other].is_none();
      };
      if (is_elementwise(operation.op) && std::ranges::any_of(operation.operands, brings_padding))
        descent = Descent::met_padding;
      if (!is_elementwise(operation.op) && descent == Descent::in_place) descent = Descent::moved;
      cells[cell] = std::max(cells[cell], descent);
    }
  }
}

bool PaddedCells::is_moving(ValueId cell, size_t axis, const Padding& factor) {
  const std::optional<Span> span = factor.along(axis);
  if (!span || span->origin == kNoValue) return false;
  const ValueId first = first_origins_.try_emplace({cell, axis}, span->origin).first->second;
  if (!origins_.are_equal(first, span->origin) || origins_.may_change_after(span->origin, cell))
    has_learnt_ |= facts_[cell].moving_axes.insert(axis).second;
  return facts_[cell].moving_axes.contains(axis);
}

void PaddedCells::learn(ValueId cell, const Padding& padding, bool accumulates, bool is_zero) {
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

void PaddedCells::declare(Builder& builder, const Operation& variable) {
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

void PaddedCells::within(const Operation& owner, const std::function<void()>& walk_body) {
  if (is_loop(owner.op)) {
    std::set<ValueId>& changed = open_loops_.emplace_back();
    walk(owner.body, [&](const Operation& operation) {
      if (operation.op == Op::write || is_product(operation.op)) changed.insert(operation.operands[0]);
    });
    for (ValueId cell : changed) cells_[cell].is_updated = false;
  }
  auto outer_updates = std::exchange(updates_, {});
  walk_body();
  updates_ = std::move(outer_updates);
  if (is_loop(owner.op)) open_loops_.pop_back();
}

bool PaddedCells::end() {
  if (has_learnt_) {
    for (auto& [cell, known] : facts_) known.nonzero_axes.clear();
  }
  return !has_learnt_ && !has_lost_zeros_;
}

void PaddedCells::read(Builder& builder, const Operation& reading) {
  const ValueId cell = reading.operands[0], result = reading.result;
  read_cells_[result] = read_cells_[cell];
  read_cells_[result][cell] = Descent::in_place;
  paddings_[result] = is_gathering(cell) && !cells_[cell].is_updated ? at_start(cell) : so_far(builder, cell);
  if (is_gathering(cell)) states_[result] = updates_[cell].skipped;
}

void PaddedCells::add_product(Builder& builder, ValueId cell, Padding sum) {
  learn(cell, sum, false);
  for (int side = 0; side < 2; ++side) {
    if (!sum.axes[side]) sum.axes[side] = {builder.integer(0), builder.integer(shape_of(cell)[side])};
  }
  record(builder, cell, sum, true);
}

bool PaddedCells::is_changing(ValueId cell) {
  const size_t depth = cells_[cell].loop_depth;
  return open_loops_.size() > depth && open_loops_[depth].contains(cell);
}
bool PaddedCells::is_gathering(ValueId cell) { return facts_[cell].accumulates && is_changing(cell); }

Padding PaddedCells::at_start(ValueId cell) {
  Padding padding = cells_[cell].initial;
  for (std::optional<Span>& span : padding.axes) {
    if (span) span = {span->begin, span->end};
  }
  return padding;
}

Padding PaddedCells::so_far(Builder& builder, ValueId cell) {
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
  if (state.mask != kNoValue) padding.mask = builder.read(state.mask) | builder.read(state.is_mask_unwritten);
  return padding;
}

Padding PaddedCells::rederived(Builder& builder, ValueId value, bool inherits) {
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

Padding PaddedCells::padding_of_update(Builder& builder, ValueId value) {
  Padding padding = rederived(builder, value, false);
  if (padding.mask != kNoValue) return padding;
  Padding inherited = unmixed(rederived(builder, value, true));
  if (padding.is_none()) return inherited;
  padding.axes.resize(shape_of(value).size());
  for (size_t axis = 0; axis < padding.axes.size(); ++axis) {
    if (!padding.axes[axis]) padding.axes[axis] = inherited.along(axis);
  }
  return padding;
}

bool PaddedCells::is_update(ValueId cell, ValueId value) {
  const auto found = read_cells_[value].find(cell);
  return found != read_cells_[value].end() && found->second != Descent::moved;
}

ValueId PaddedCells::update(Builder& builder, ValueId cell, ValueId value) {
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

void PaddedCells::write(Builder& builder, Operation& assignment) {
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
    cells_[cell].is_updated = true;
  }
  updates_[cell].unwritten = kNoValue;
}

ValueId PaddedCells::mark_update(Builder& builder, const Operation& mark) {
  const ValueId cell = mark.operands[0];
  const ValueId value = mark.operands[1];
  read_cells_[mark.result] = read_cells_[value];
  paddings_[mark.result] = paddings_[value];
  if (!is_update(cell, value) || !is_changing(cell)) return value;
  const ValueId contents = update(builder, cell, value);
  paddings_[mark.result] = so_far(builder, cell);
  updates_[cell].unwritten = mark.result;
  states_[mark.result] = updates_[cell].skipped;
  return contents;
}

void PaddedCells::take_in_other_places(Builder& builder, ValueId cell, ValueId& value, Padding& padding) {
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

const Operation& PaddedCells::before_casts(ValueId tile) const {
  const Operation& made = *origins_.of(tile);
  return made.op == Op::cast ? before_casts(made.operands[0]) : made;
}

void PaddedCells::record(Builder& builder, ValueId cell, const Padding& padding, bool accumulates) {
  Cell& state = cells_[cell];
  for (auto& [axis, held] : state.spans) {
    const Span span = padding.along(axis).value_or(Span{builder.integer(kUnwritten), builder.integer(0)});
    if (accumulates && !padding.along(axis)) continue;
    builder.write(held.begin,
                  accumulates ? minimum(builder.read(held.begin), builder.expr(span.begin)) : span.begin);
    builder.write(held.end, accumulates ? maximum(builder.read(held.end), builder.expr(span.end)) : span.end);
    held.origin = span.origin;
  }
  const bool has_mask = padding.mask != kNoValue;
  if (state.mask == kNoValue || (accumulates && !has_mask)) return;
  const Expr mask = builder.expr(has_mask ? padding.mask : no_data(builder, cell));
  builder.write(state.mask, accumulates ? builder.read(state.mask) | mask : mask);
  builder.write(state.is_mask_unwritten, builder.integer(has_mask ? 0 : 1, boolean));
}

ValueId PaddedCells::no_data(Builder& builder, ValueId cell) const {
  return builder.broadcast(builder.integer(0, boolean), shape_of(cell));
}

}  // namespace smalt::passes
