#include <algorithm>
#include <map>
#include <set>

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
  /// Whether a loop updates the cell from its own contents. Padding then leaves it as it was, and afterwards
  /// a position is data if it ever was.
  bool accumulates = false;
  bool has_mask = false;

  size_t count() const {
    return padded_axes.size() + mixed_axes.size() + (accumulates ? 1 : 0) + (has_mask ? 1 : 0);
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
      if (is_loop(given.op)) open_loops_.push_back(&given);
      operation.body = run(given.body);
      if (is_loop(given.op)) open_loops_.pop_back();
      visit(builder, operation);
      builder.append(std::move(operation));
    }
    return masked;
  }

  bool has_learnt() const { return has_learnt_; }

 private:
  struct Cell {
    Padding initial;
    size_t loop_depth = 0;
    std::map<size_t, Span> spans;  ///< With cells for `begin` and `end`.
    ValueId mask = kNoValue;       ///< A cell, like the next.
    ValueId is_mask_unwritten = kNoValue;
  };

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
      case Op::write: return is_tracked(operation.operands[0]) ? write(builder, operation) : void();
      default: break;
    }
    if (is_product(operation.op)) return multiply(builder, operation);
    if (is_element_access(operation.op)) return access(builder, operation);
    if (!is_tracked(result)) return;
    if (operation.op == Op::variable) return declare(builder, operation);
    if (operation.op == Op::read) read_cells_[result] = {operation.operands[0]};
    if (info(operation.op).kind == OpKind::elementwise || operation.op == Op::pin_layout) {
      std::vector<const Padding*> operands;
      for (ValueId operand : operation.operands) {
        operands.push_back(&paddings_[operand]);
        read_cells_[result].insert(read_cells_[operand].begin(), read_cells_[operand].end());
      }
      paddings_[result] = combine(builder, origins_, operation, operands);
    } else {
      paddings_[result] = rearranged(builder, operation);
    }
  }

  static void make_identity(Operation& operation, ValueId value) {
    operation.op = Op::reinterpret;
    operation.operands = {value};
  }

  /// The padding after an operation that moves elements: the same operation, on the operands' masks.
  ValueId move_masks(Builder& builder, const Operation& operation, bool with_spans) {
    std::vector<ValueId> masks = operation.operands;
    bool has_padding = false;
    for (ValueId& operand : masks) {
      const Shape shape = shape_of(operand);
      if (shape.empty()) continue;
      Padding moved = paddings_[operand];
      for (std::optional<Span>& span : moved.axes) {
        if (span && (!with_spans || span->mixed_at)) span.reset();
      }
      operand = data_mask(builder, moved, shape);
      has_padding |= !function_[operand].constant;
      if (function_[operand].constant) operand = builder.broadcast(operand, shape);
    }
    if (!has_padding) return kNoValue;
    if (operation.op != Op::repack)
      return builder.value(operation.op, {boolean, shape_of(operation.result)}, masks, operation.attribute);
    const Type before = function_[operation.operands[0]].type;
    const Type after = function_[operation.result].type;
    const DType bits = bit_size(before.dtype) == 4    ? i4
                       : bit_size(before.dtype) == 8  ? i8
                       : bit_size(before.dtype) == 16 ? i16
                       : bit_size(before.dtype) == 32 ? i32
                                                      : i64;
    const ValueId ones = builder.select(masks[0], builder.integer(-1, bits), builder.integer(0, bits));
    return builder.cast(builder.value(Op::repack, after, {ones}, operation.attribute), boolean);
  }

  /// Padding that was mixed may end up along any axis, and is an error only where it must be skipped.
  std::vector<std::optional<Span>> mixed_spans(Builder& builder, const Operation& operation) {
    std::optional<Span> mixed;
    for (ValueId operand : operation.operands) {
      for (const std::optional<Span>& span : paddings_[operand].axes) {
        if (span && span->mixed_at) mixed = span;
      }
    }
    std::vector<std::optional<Span>> spans;
    if (!mixed) return spans;
    for (int64_t extent : shape_of(operation.result))
      spans.emplace_back(Span{builder.integer(0), builder.integer(extent), kNoValue, false, mixed->mixed_at});
    return spans;
  }

  Padding rearranged(Builder& builder, const Operation& operation) {
    const Shape shape = shape_of(operation.result);
    switch (is_reversal(operation) ? Op::reshape : operation.op) {
      case Op::load: return padding_of(builder, origins_, origins_.view(operation.operands[0]));
      case Op::read: return read(builder, operation.operands[0], facts_[operation.operands[0]].accumulates);
      case Op::concatenate:
      case Op::repack:
      case Op::reshape: return {mixed_spans(builder, operation), move_masks(builder, operation, true)};
      case Op::broadcast: {
        Padding padding{.mask = move_masks(builder, operation, false)};
        for (int64_t source : operation.as<Shape>())
          padding.axes.push_back(source < 0 ? std::nullopt : paddings_[operation.operands[0]].along(source));
        return padding;
      }
      case Op::slice: {
        Padding padding{paddings_[operation.operands[0]].axes, move_masks(builder, operation, false)};
        const int64_t axis = operation.as<Shape>()[0];
        if (const std::optional<Span> whole = padding.along(axis))
          padding.axes[axis] =
              part_of(builder, *whole, operation.operands[1], operation.as<Shape>()[1], shape[axis]);
        return padding;
      }
      default: return {};
    }
  }

  /// `tile` with the neutral value of `combine` in its padding along `axis`.
  ValueId neutralized(Builder& builder, ValueId tile, size_t axis, Op combine) {
    const Type type = function_[tile].type;
    Padding along{std::vector<std::optional<Span>>(axis + 1), paddings_[tile].mask};
    if (const std::optional<Span> span = paddings_[tile].along(axis);
        span && !(span->is_zero && combine == Op::add))
      along.axes[axis] = span;
    const Expr is_data = data_mask(builder, along, type.shape);
    return function_[is_data].constant
               ? tile
               : builder.select(is_data, tile, neutral_value(builder, combine, type.dtype));
  }

  void fold(Builder& builder, Operation& operation) {
    const auto [combine, axis] = operation.as<Fold>();
    Padding padding = paddings_[operation.operands[0]];
    operation.operands[0] = neutralized(builder, operation.operands[0], axis, combine);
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
      if (!is_view) factor = neutralized(builder, factor, 1 - side, Op::add);
    }
    if (!is_tracked(cell)) return;
    learn(cell, sum, false);
    for (int side = 0; side < 2; ++side) {
      if (!sum.axes[side]) sum.axes[side] = {builder.integer(0), builder.integer(shape_of(cell)[side])};
    }
    record(builder, cell, sum, true);
  }

  // Cells.

  void learn(ValueId cell, const Padding& padding, bool accumulates) {
    CellFacts& facts = facts_[cell];
    const size_t before = facts.count();
    facts.accumulates |= accumulates;
    facts.has_mask |= padding.mask != kNoValue;
    for (size_t axis = 0; axis < shape_of(cell).size(); ++axis) {
      const std::optional<Span> span = padding.along(axis);
      if (span) facts.padded_axes.insert(axis);
      if (span && span->mixed_at) facts.mixed_axes.emplace(axis, *span->mixed_at);
    }
    has_learnt_ |= facts.count() != before;
  }

  void declare(Builder& builder, const Operation& variable) {
    const ValueId cell = variable.result;
    Cell& state = cells_[cell] = {paddings_[variable.operands[0]], open_loops_.size()};
    learn(cell, state.initial, false);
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

  /// Whether this is within a loop, newer than the cell, that changes it.
  bool is_changing(ValueId cell) {
    const size_t depth = cells_[cell].loop_depth;
    if (open_loops_.size() <= depth) return false;
    const auto [changed, is_new] = changed_cells_.try_emplace(open_loops_[depth]);
    if (is_new) {
      walk(open_loops_[depth]->body, [&cells = changed->second](const Operation& operation) {
        if (operation.op == Op::write || is_product(operation.op)) cells.insert(operation.operands[0]);
      });
    }
    return changed->second.contains(cell);
  }

  /// With `is_gathering`, within the loop that updates it, only what the cell started with counts.
  Padding read(Builder& builder, ValueId cell, bool is_gathering) {
    const Shape shape = shape_of(cell);
    const CellFacts& facts = facts_[cell];
    const bool is_in_flux = is_changing(cell);
    Padding padding{std::vector<std::optional<Span>>(shape.size())};
    for (const auto& [axis, held] : cells_[cell].spans) {
      std::optional<Span>& span = padding.axes[axis];
      if (is_in_flux && is_gathering) {
        span = cells_[cell].initial.along(axis);
        if (span) span = {span->begin, span->end};
        continue;
      }
      const Expr begin = builder.read(held.begin);
      const Expr is_unwritten = equal(begin, kUnwritten);
      span = {builder.select(is_unwritten, builder.integer(0), begin),
              builder.select(is_unwritten, builder.integer(shape[axis]), builder.read(held.end)),
              is_in_flux ? kNoValue : held.origin};
      if (const auto mixed = facts.mixed_axes.find(axis); mixed != facts.mixed_axes.end())
        span->mixed_at = mixed->second;
    }
    if (const Cell& state = cells_[cell]; state.mask != kNoValue) {
      padding.mask = is_in_flux && is_gathering
                         ? state.initial.mask
                         : builder.read(state.mask) | builder.read(state.is_mask_unwritten);
    }
    return padding;
  }

  void write(Builder& builder, Operation& assignment) {
    const ValueId cell = assignment.operands[0];
    ValueId& value = assignment.operands[1];
    Padding padding = paddings_[value];
    const bool is_update = read_cells_[value].contains(cell);
    if (is_update && accumulators_.contains(cell)) return;  // Its products say which positions are data.
    const bool accumulates = is_update && is_changing(cell);
    learn(cell, padding, accumulates);
    // Until the cell is known to accumulate, its own padding is mixed into this.
    if (accumulates && !has_learnt_) {
      take_in_other_places(builder, cell, value, padding);
      const Expr is_data = data_mask(builder, unmixed(padding), shape_of(cell));
      if (!function_[is_data].constant) value = builder.select(is_data, value, builder.read(cell));
    }
    record(builder, cell, padding, accumulates);
  }

  /// A sum or an extreme that started from one tile gets data from others where that one had none.
  void take_in_other_places(Builder& builder, ValueId cell, ValueId& value, Padding& padding) {
    const Operation& update = before_casts(value);
    if (update.op != Op::add && update.op != Op::minimum && update.op != Op::maximum) return;
    const bool is_own_first = read_cells_[update.operands[0]].contains(cell);
    const ValueId own = update.operands[is_own_first ? 0 : 1], other = update.operands[is_own_first ? 1 : 0];
    if (before_casts(own).op != Op::read || read_cells_[other].contains(cell)) return;
    Padding so_far = read(builder, cell, false);
    so_far.mask = kNoValue;
    bool has_other_place = false;
    for (size_t axis = 0; axis < so_far.axes.size(); ++axis) {
      const std::optional<Span> first = cells_[cell].initial.along(axis), next = paddings_[other].along(axis);
      if (first && next && first->origin != kNoValue && next->origin != kNoValue &&
          !origins_.are_equal(first->origin, next->origin)) {
        padding.axes[axis] = next;
        has_other_place = true;
      } else {
        so_far.axes[axis].reset();
      }
    }
    if (!has_other_place) return;
    const ValueId neutral = neutral_value(builder, update.op, function_[own].type.dtype);
    const Expr is_data = data_mask(builder, unmixed(so_far), shape_of(cell));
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
  std::unordered_map<ValueId, Padding> paddings_;
  std::unordered_map<ValueId, std::set<ValueId>>
      read_cells_;  // Those that each tile is an elementwise function of.
  std::unordered_map<ValueId, Cell> cells_;
  std::vector<const Operation*> open_loops_;
  std::unordered_map<const Operation*, std::set<ValueId>> changed_cells_;
};

}  // namespace

void mask_padding(Function& function) {
  const Origins origins(function);
  const std::vector<bool> is_tracked = tiles_to_track(function, accumulators_of(function));
  std::map<ValueId, CellFacts> facts;
  while (true) {
    Masking masking(function, origins, is_tracked, facts);
    Region masked = masking.run(function.body);
    if (masking.has_learnt()) continue;
    function.body = std::move(masked);
    return;
  }
}

}  // namespace smalt::passes
