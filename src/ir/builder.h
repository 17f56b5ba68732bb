#pragma once

#include <functional>
#include <utility>

#include "ir/ir.h"

namespace smalt::ir {

class Builder;

/// A value with operators, so that index arithmetic in a pass reads as arithmetic.
struct Expr {
  Builder* builder;
  ValueId id;

  operator ValueId() const { return id; }
};

/// Appends operations to a region, folding integer constants as it goes.
class Builder {
 public:
  Builder(Function& function, Region& region, SourceLocation where, Role role = Role::compute)
      : function_(function), region_(&region), where_(where), role_(role) {}

  Function& function() const { return function_; }
  SourceLocation where() const { return where_; }
  void set_role(Role role) { role_ = role; }

  Expr expr(ValueId id) { return {this, id}; }
  Expr integer(int64_t value, DType dtype = i32);
  ValueId floating(double value, DType dtype);

  void append(Operation operation) { region_->push_back(std::move(operation)); }
  ValueId value(Op op, Type type, std::vector<ValueId> operands = {}, Attribute attribute = {});
  void effect(Op op, std::vector<ValueId> operands = {}, Attribute attribute = {});

  /// The result's type follows from the operands. Use `cast` for casts.
  ValueId elementwise(Op op, std::vector<ValueId> operands);
  ValueId cast(ValueId operand, DType dtype, Rounding rounding = Rounding::nearest_even);

  /// An `i32` that an operation makes from nothing, such as `Op::warp_index`.
  Expr index(Op op, Attribute attribute = {}) { return expr(value(op, {}, {}, std::move(attribute))); }
  Expr parameter(const Parameter& parameter);
  Expr tile_count(const TiledAxis& axis);
  Expr select(ValueId condition, ValueId if_true, ValueId if_false);
  /// Gives the tile `value` a layout, and returns it.
  ValueId laid_out(ValueId value, Layout layout);
  /// A scalar repeated, or a tile whose axis `sources[i]` becomes axis i.
  ValueId broadcast(ValueId operand, const Shape& shape, Shape sources = {});

  ValueId variable(ValueId initial);
  Expr read(ValueId cell);
  void write(ValueId cell, ValueId value) { effect(Op::write, {cell, value}); }

  /// While `fill` runs, this builder appends to the new operation's body.
  void when(ValueId condition, const std::function<void()>& fill);
  void one_thread(bool in_each_warp, const std::function<void()>& fill);
  void control(Operation operation, const std::function<void()>& fill);
  void loop(ValueId index, ValueId begin, ValueId end, ValueId step, const std::function<void()>& fill);

 private:
  std::optional<ValueId> fold(Op op, const std::vector<ValueId>& operands, DType result);

  Function& function_;
  Region* region_;
  SourceLocation where_;
  Role role_;
};

/// Replaces each operation `op` in `region`, at any depth and inner ones first, with what `lower` builds.
void rewrite(Function& function, Region& region, Op op,
             const std::function<void(Builder&, Operation&)>& lower);

#define SMALT_EXPR_OPERATOR(symbol, op)                                                         \
  inline Expr operator symbol(Expr left, Expr right) {                                          \
    return left.builder->expr(left.builder->elementwise(Op::op, {left, right}));                \
  }                                                                                             \
  template <std::integral Integer>                                                              \
  Expr operator symbol(Expr left, Integer right) {                                              \
    return left symbol left.builder->integer(right, left.builder->function()[left].type.dtype); \
  }
SMALT_EXPR_OPERATOR(+, add)
SMALT_EXPR_OPERATOR(-, subtract)
SMALT_EXPR_OPERATOR(*, multiply)
SMALT_EXPR_OPERATOR(/, divide)
SMALT_EXPR_OPERATOR(%, remainder)
SMALT_EXPR_OPERATOR(&, bit_and)
SMALT_EXPR_OPERATOR(|, bit_or)
SMALT_EXPR_OPERATOR(^, bit_xor)
SMALT_EXPR_OPERATOR(>>, shift_right)
SMALT_EXPR_OPERATOR(<, less)
SMALT_EXPR_OPERATOR(<=, less_equal)
#undef SMALT_EXPR_OPERATOR

Expr equal(Expr left, int64_t right);
Expr minimum(Expr left, Expr right);
Expr maximum(Expr left, Expr right);
/// Whether 0 <= position < extent, for an extent that is not negative.
Expr is_within(Expr position, Expr extent);

/// The value that leaves others unchanged under `combine`.
ValueId neutral_value(Builder& builder, Op combine, DType dtype);

}  // namespace smalt::ir
