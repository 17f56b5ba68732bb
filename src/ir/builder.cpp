#include "ir/builder.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"
#include "support/float_format.h"

namespace smalt::ir {
namespace {

constexpr int kMaxKnownMultiple = 1024;

/// Wraps around as the device does. Empty for what is not worth folding.
std::optional<int64_t> evaluate(Op op, int64_t left, int64_t right) {
  const auto a = static_cast<uint64_t>(left);
  const auto b = static_cast<uint64_t>(right);
  switch (op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::bit_and: return a & b;
    case Op::minimum: return std::min(left, right);
    case Op::maximum: return std::max(left, right);
    case Op::bound_index: return std::min(a, b);
    case Op::divide: return right > 0 ? std::optional(left / right) : std::nullopt;
    case Op::shift_right: return b < 64 ? std::optional(left >> right) : std::nullopt;
    case Op::equal: return left == right;
    case Op::less: return left < right;
    case Op::less_equal: return left <= right;
    default: return std::nullopt;
  }
}

/// The constant that leaves the other operand unchanged.
std::optional<int64_t> right_identity(Op op, DType dtype) {
  switch (op) {
    case Op::add:
    case Op::subtract:
    case Op::shift_right: return 0;
    case Op::multiply:
    case Op::divide: return 1;
    case Op::bit_and: return dtype == boolean ? 1 : -1;
    default: return std::nullopt;
  }
}

}  // namespace

Expr Builder::integer(int64_t value, DType dtype) {
  // Constants are kept sign- or zero-extended from their dtype's width.
  if (const int spare = 64 - bit_size(dtype); spare > 0) {
    const uint64_t high = static_cast<uint64_t>(value) << spare;
    value = is_unsigned(dtype) ? static_cast<int64_t>(high >> spare) : static_cast<int64_t>(high) >> spare;
  }
  return expr(
      function_.add_value({{dtype}, value, static_cast<int>(power_of_two_factor(value, kMaxKnownMultiple))}));
}

ValueId Builder::floating(double value, DType dtype) {
  return function_.add_value({{dtype}, static_cast<int64_t>(encode_float(value, dtype))});
}

ValueId Builder::value(Op op, Type type, std::vector<ValueId> operands, Attribute attribute) {
  const ValueId result = function_.add_value({std::move(type)});
  append({op, std::move(operands), result, std::move(attribute), role_, where_});
  return result;
}

void Builder::effect(Op op, std::vector<ValueId> operands, Attribute attribute) {
  append({op, std::move(operands), kNoValue, std::move(attribute), role_, where_});
}

std::optional<ValueId> Builder::fold(Op op, const std::vector<ValueId>& operands, DType result) {
  const DType dtype = function_[operands[0]].type.dtype;
  if (operands.size() != 2 || is_float(dtype)) return std::nullopt;
  const std::optional<int64_t> left = function_[operands[0]].constant;
  const std::optional<int64_t> right = function_[operands[1]].constant;
  if (left && right && dtype != u64) {
    if (const auto value = evaluate(op, *left, *right)) return integer(*value, result);
  }
  if (right && right == right_identity(op, dtype)) return operands[0];
  const bool commutes = op == Op::add || op == Op::multiply || op == Op::bit_and;
  if (left && commutes && left == right_identity(op, dtype)) return operands[1];
  if (op == Op::multiply && right == 0 && function_[operands[0]].type.is_scalar()) return operands[1];
  return std::nullopt;
}

ValueId Builder::elementwise(Op op, std::vector<ValueId> operands) {
  Type type{is_comparison(op) ? boolean : function_[operands.back()].type.dtype};
  if (const auto folded = fold(op, operands, type.dtype)) return *folded;
  std::shared_ptr<const Layout> layout;
  for (ValueId operand : operands) {
    if (function_[operand].type.is_scalar()) continue;
    type.shape = function_[operand].type.shape;
    layout = function_[operand].layout;
  }
  const int first = function_[operands.front()].multiple_of;
  const int last = function_[operands.back()].multiple_of;
  const ValueId result = value(op, std::move(type), std::move(operands));
  function_[result].layout = std::move(layout);
  if (op == Op::add || op == Op::subtract || op == Op::minimum || op == Op::maximum || op == Op::bound_index)
    function_[result].multiple_of = std::min(first, last);
  if (op == Op::multiply) function_[result].multiple_of = std::min(first * last, kMaxKnownMultiple);
  return result;
}

ValueId Builder::cast(ValueId operand, DType dtype, Rounding rounding) {
  if (function_[operand].type.dtype == dtype) return operand;
  const ValueId result =
      value(Op::cast, {dtype, function_[operand].type.shape}, {operand},
            rounding == Rounding::nearest_even ? Attribute() : static_cast<int64_t>(rounding));
  function_[result].layout = function_[operand].layout;
  return result;
}

Expr Builder::parameter(const Parameter& parameter) {
  using enum Parameter::Kind;
  if (const std::optional<int64_t> fixed = function_.launch.fixed_value(parameter)) return integer(*fixed);
  const DType dtype = parameter.kind == scalar ? function_.signature[parameter.argument].dtype
                      : parameter.kind == extent || parameter.kind == tile_count ? i32
                                                                                 : i64;
  return {this, value(Op::parameter, {dtype}, {}, parameter)};
}

Expr Builder::tile_count(const TiledAxis& axis) {
  return parameter({Parameter::Kind::tile_count, axis.argument, axis.axis, axis.tile_size});
}

Expr Builder::select(ValueId condition, ValueId if_true, ValueId if_false) {
  return expr(elementwise(Op::select, {condition, if_true, if_false}));
}

ValueId Builder::laid_out(ValueId value, Layout layout) {
  function_[value].layout = std::make_shared<Layout>(std::move(layout));
  return value;
}

ValueId Builder::broadcast(ValueId operand, const Shape& shape, Shape sources) {
  sources.resize(shape.size(), -1);
  return value(Op::broadcast, {function_[operand].type.dtype, shape}, {operand}, std::move(sources));
}

ValueId Builder::variable(ValueId initial) {
  const Type& type = function_[initial].type;
  return value(Op::variable, {type.dtype, type.shape, Storage::cell}, {initial});
}

Expr Builder::read(ValueId cell) {
  const Type& type = function_[cell].type;
  const ValueId result = value(Op::read, {type.dtype, type.shape}, {cell});
  function_[result].layout = function_[cell].layout;
  return expr(result);
}

void Builder::control(Operation operation, const std::function<void()>& fill) {
  Region* outer = std::exchange(region_, &operation.body);
  fill();
  region_ = outer;
  append(std::move(operation));
}

void Builder::when(ValueId condition, const std::function<void()>& fill) {
  if (const std::optional<int64_t> known = function_[condition].constant) {
    if (*known != 0) fill();
    return;
  }
  control({Op::when, {condition}, kNoValue, {}, role_, where_}, fill);
}

void Builder::one_thread(bool in_each_warp, const std::function<void()>& fill) {
  control({Op::one_thread, {}, kNoValue, in_each_warp ? 1 : 0, role_, where_}, fill);
}

void Builder::loop(ValueId index, ValueId begin, ValueId end, ValueId step,
                   const std::function<void()>& fill) {
  control({Op::loop, {begin, end, step}, index, {}, role_, where_}, fill);
}

void rewrite(Function& function, Region& region, Op op,
             const std::function<void(Builder&, Operation&)>& lower) {
  Region rewritten;
  rewritten.reserve(region.size());
  for (Operation& operation : region) {
    if (!operation.body.empty()) rewrite(function, operation.body, op, lower);
    Builder builder(function, rewritten, operation.where, operation.role);
    if (operation.op == op) {
      lower(builder, operation);
    } else {
      builder.append(std::move(operation));
    }
  }
  region = std::move(rewritten);
}

Expr equal(Expr left, int64_t right) {
  Builder& builder = *left.builder;
  return builder.expr(builder.elementwise(Op::equal, {left, builder.integer(right)}));
}

Expr minimum(Expr left, Expr right) {
  return left.builder->expr(left.builder->elementwise(Op::minimum, {left, right}));
}

Expr maximum(Expr left, Expr right) {
  return left.builder->expr(left.builder->elementwise(Op::maximum, {left, right}));
}

Expr is_within(Expr position, Expr extent) {
  Builder& builder = *position.builder;
  const Function& function = builder.function();
  if (function[position].constant && function[extent].constant)
    return (builder.integer(0) <= position) & (position < extent);
  return builder.expr(builder.cast(position, u32)) < builder.expr(builder.cast(extent, u32));
}

ValueId neutral_value(Builder& builder, Op combine, DType dtype) {
  const bool is_extreme = combine == Op::minimum || combine == Op::maximum;
  if (is_float(dtype)) {
    const double extreme = combine == Op::minimum ? INFINITY : -INFINITY;
    return builder.floating(is_extreme ? extreme : combine == Op::multiply ? 1 : 0, dtype);
  }
  if (!is_extreme) return builder.integer(combine == Op::multiply ? 1 : 0, dtype);
  const int64_t lowest = is_unsigned(dtype) ? 0 : static_cast<int64_t>(~uint64_t{0} << (bit_size(dtype) - 1));
  return builder.integer(combine == Op::minimum ? ~lowest : lowest, dtype);
}

}  // namespace smalt::ir
