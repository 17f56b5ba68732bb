#pragma once

#include <functional>
#include <utility>

#include "ir/ir.h"

namespace smalt::ir {

class Builder;

/// A scalar with operators, so that index arithmetic in a pass reads as arithmetic.
struct Scalar {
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

  Scalar scalar(ValueId id) { return {this, id}; }
  Scalar integer(int64_t value, DType dtype = i32);
  ValueId floating(double value, DType dtype);

  void append(Operation operation) { region_->push_back(std::move(operation)); }
  ValueId value(Op op, Type type, std::vector<ValueId> operands = {}, Attribute attribute = {});
  void effect(Op op, std::vector<ValueId> operands = {}, Attribute attribute = {});

  /// The result's type follows from the operands. Use `cast` for casts.
  ValueId elementwise(Op op, std::vector<ValueId> operands);
  ValueId cast(ValueId operand, DType dtype);

  /// An `i32` that an operation makes from nothing, such as `Op::warp_index`.
  Scalar index(Op op, Attribute attribute = {}) { return scalar(value(op, {}, {}, std::move(attribute))); }
  Scalar parameter(const Parameter& parameter);
  Scalar tile_count(const TiledAxis& axis);
  Scalar select(ValueId condition, ValueId if_true, ValueId if_false);
  ValueId shared_tile(ValueId address, DType dtype, layout::SharedLayout layout);

  ValueId variable(ValueId initial);
  Scalar read(ValueId cell);
  void write(ValueId cell, ValueId value) { effect(Op::write, {cell, value}); }

  /// While `fill` runs, this builder appends to the new operation's body.
  void when(ValueId condition, const std::function<void()>& fill);
  void loop(ValueId index, ValueId begin, ValueId end, ValueId step, const std::function<void()>& fill);

 private:
  void control(Operation operation, const std::function<void()>& fill);
  std::optional<ValueId> fold(Op op, const std::vector<ValueId>& operands, DType result);

  Function& function_;
  Region* region_;
  SourceLocation where_;
  Role role_;
};

/// Replaces each operation `op` in `region`, at any depth and inner ones first, with what `lower` builds.
void rewrite(Function& function, Region& region, Op op,
             const std::function<void(Builder&, Operation&)>& lower);

#define SMALT_SCALAR_OPERATOR(symbol, op)                                                       \
  inline Scalar operator symbol(Scalar left, Scalar right) {                                    \
    return left.builder->scalar(left.builder->elementwise(Op::op, {left, right}));              \
  }                                                                                             \
  template <std::integral Integer>                                                              \
  Scalar operator symbol(Scalar left, Integer right) {                                          \
    return left symbol left.builder->integer(right, left.builder->function()[left].type.dtype); \
  }
SMALT_SCALAR_OPERATOR(+, add)
SMALT_SCALAR_OPERATOR(-, subtract)
SMALT_SCALAR_OPERATOR(*, multiply)
SMALT_SCALAR_OPERATOR(/, divide)
SMALT_SCALAR_OPERATOR(%, remainder)
SMALT_SCALAR_OPERATOR(&, bit_and)
SMALT_SCALAR_OPERATOR(^, bit_xor)
SMALT_SCALAR_OPERATOR(>>, shift_right)
SMALT_SCALAR_OPERATOR(<, less)
SMALT_SCALAR_OPERATOR(<=, less_equal)
#undef SMALT_SCALAR_OPERATOR

Scalar equal(Scalar left, int64_t right);
Scalar minimum(Scalar left, Scalar right);

}  // namespace smalt::ir
