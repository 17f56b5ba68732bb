#include <algorithm>
#include <span>

#include "passes/padded_cells.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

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

/// One walk through the kernel. It must be repeated if it learns new facts.
class Masking {
 public:
  Masking(Function& function, const Origins& origins, const std::vector<bool>& is_tracked,
          std::map<ValueId, CellFacts>& facts)
      : function_(function),
        origins_(origins),
        is_tracked_(is_tracked),
        cells_(function, origins, accumulators_, paddings_, facts) {}

  Region run(const Region& region) {
    Region masked;
    for (const Operation& given : region) {
      Builder builder(function_, masked, given.where, given.role);
      Operation operation{given.op, given.operands, given.result, given.attribute, given.role, given.where};
      if (!given.body.empty()) cells_.within(given, [&] { operation.body = run(given.body); });
      visit(builder, operation);
      builder.append(std::move(operation));
    }
    return masked;
  }

  bool end() { return cells_.end(); }

 private:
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
      case Op::mark_update: return make_identity(operation, cells_.mark_update(builder, operation));
      case Op::write: return is_tracked(operation.operands[0]) ? cells_.write(builder, operation) : void();
      default: break;
    }
    if (is_product(operation.op)) return multiply(builder, operation);
    if (is_element_access(operation.op)) return access(builder, operation);
    if (!is_tracked(result)) return;
    if (operation.op == Op::variable) return cells_.declare(builder, operation);
    if (operation.op == Op::load) {
      paddings_[result] = padding_of(builder, origins_, origins_.view(operation.operands[0]));
    } else if (operation.op == Op::read) {
      cells_.read(builder, operation);
    } else if (is_elementwise(operation.op) || is_rearrangement(operation.op)) {
      cells_.derive(builder, operation);
    }
  }

  static void make_identity(Operation& operation, ValueId value) {
    operation.op = Op::reinterpret;
    operation.operands = {value};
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
      if (cells_.is_moving(cell, side, padding))
        factor = neutralized(builder, factor, {unmixed(padding).axes}, side, Op::add);
    }
    if (is_tracked(cell)) cells_.add_product(builder, cell, std::move(sum));
  }

  Function& function_;
  const Origins& origins_;
  const std::vector<bool>& is_tracked_;
  std::unordered_set<ValueId> accumulators_ = accumulators_of(function_);
  std::unordered_map<ValueId, Padding> paddings_;
  PaddedCells cells_;
};

}  // namespace

void mask_padding(Function& function) {
  const Origins origins(function);
  const std::vector<bool> is_tracked = tiles_to_track(function, accumulators_of(function));
  std::map<ValueId, CellFacts> facts;
  while (true) {
    Masking masking(function, origins, is_tracked, facts);
    Region masked = masking.run(function.body);
    if (!masking.end()) continue;
    function.body = std::move(masked);
    return;
  }
}

}  // namespace smalt::passes
