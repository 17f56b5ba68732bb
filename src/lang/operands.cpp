#include "lang/operands.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/arithmetic.h"
#include "support/diagnostics.h"
#include "support/tensor_map.h"

namespace smalt::lang {
namespace {

constexpr int64_t kMaxTileElements = 1 << 20;

DType wider(DType first, DType second) {
  if (first == second || second == boolean) return first;
  if (first == boolean) return second;
  if (is_float(first) && is_float(second)) return first == f64 || second == f64 ? f64 : f32;
  if (is_float(first) || is_float(second)) return is_float(first) ? first : second;
  if (bit_size(first) < bit_size(second) || (bit_size(first) == bit_size(second) && !is_unsigned(first)))
    std::swap(first, second);
  if (!is_unsigned(first) || is_unsigned(second)) return first;
  return bit_size(first) < 32 ? i32 : i64;  // Holds both the unsigned one and the signed one.
}

template <typename N>
bool fits(N number, DType dtype) {
  const long double limit = std::ldexp(1.0L, bit_size(dtype) - (is_unsigned(dtype) ? 0 : 1));
  return number >= (is_unsigned(dtype) ? 0 : -limit) && number < limit;
}

template <typename N>
ir::ValueId constant(Trace& trace, N number, DType dtype) {
  ir::Builder builder = trace.builder();
  if (is_float(dtype)) return builder.floating(static_cast<double>(number), dtype);
  if (dtype == boolean) return builder.integer(number != 0 ? 1 : 0, boolean);
  if (!fits(number, dtype)) {
    trace.fail(ErrorCode::dtype_mismatch, fmt::format("the number {} does not fit {}", number, dtype),
               "use a wider dtype");
  }
  return builder.integer(
      number < 0 ? static_cast<int64_t>(number) : static_cast<int64_t>(static_cast<uint64_t>(number)), dtype);
}

}  // namespace

DType dtype_of(Trace& trace, const Operand& operand) {
  const Operand::Content& content = operand.content();
  if (const auto* value = std::get_if<const Value*>(&content)) return trace.type_of(**value).dtype;
  if (const auto* integer = std::get_if<int64_t>(&content))
    return std::in_range<int32_t>(*integer) ? i32 : i64;
  return std::holds_alternative<bool>(content)       ? boolean
         : std::holds_alternative<uint64_t>(content) ? u64
                                                     : f32;
}

DType promote(Trace& trace, std::initializer_list<Operand> operands) {
  DType values = boolean;
  for (const Operand& operand : operands) {
    if (is_value(operand)) values = wider(values, dtype_of(trace, operand));
  }
  DType all = values;
  for (const Operand& operand : operands) {
    const auto* integer = std::get_if<int64_t>(&operand.content());
    const bool adapts =
        is_float(values) || (integer != nullptr && values != boolean && fits(*integer, values));
    if (!adapts) all = wider(all, dtype_of(trace, operand));
  }
  return all;
}

DType arithmetic_dtype(DType dtype) {
  if (dtype == boolean) return i32;
  return dtype == tf32 || (is_float(dtype) && bit_size(dtype) <= 8) ? f32 : dtype;
}

DType working_dtype(DType dtype) {
  if (is_float(dtype)) return dtype == f64 ? f64 : f32;
  return bit_size(dtype) < 32 ? i32 : dtype;
}

ir::ValueId value_of(Trace& trace, const Operand& operand) {
  return convert(trace, operand, dtype_of(trace, operand));
}

ir::ValueId convert(Trace& trace, const Operand& operand, DType dtype) {
  const Operand::Content& content = operand.content();
  if (const auto* truth = std::get_if<bool>(&content)) return constant(trace, *truth ? 1 : 0, dtype);
  if (const auto* integer = std::get_if<int64_t>(&content)) return constant(trace, *integer, dtype);
  if (const auto* large = std::get_if<uint64_t>(&content)) return constant(trace, *large, dtype);
  if (const auto* real = std::get_if<double>(&content)) return constant(trace, *real, dtype);
  const ir::ValueId value = trace.use(*std::get<const Value*>(content));
  const DType from = trace.type(value).dtype;
  if (from == dtype) return value;
  if (from == e2m1x2 || dtype == e2m1x2)
    trace.fail(ErrorCode::dtype_mismatch, "an e2m1x2 is two numbers, so it can only be moved",
               "bitcast() it to or from e2m1");
  if (dtype == e4m3 || dtype == e5m2)
    require_feature(trace, &TargetLimits::has_fp8, "rounding to an 8-bit float", "use f16 or bf16");
  if (dtype == e2m1 || dtype == ue8m0)
    require_feature(trace, &TargetLimits::has_fp4, fmt::format("rounding to {}", dtype), "use f16 or bf16");
  return trace.builder().cast(value, dtype);
}

ir::ValueId index_of(Trace& trace, const Operand& operand, std::string_view what) {
  const ir::ValueId value = value_of(trace, operand);
  const ir::Type type = trace.type(value);
  if (!type.is_scalar() || is_float(type.dtype) || type.dtype == boolean) {
    trace.fail(
        type.is_scalar() ? ErrorCode::dtype_mismatch : ErrorCode::shape_mismatch,
        fmt::format("{} must be a scalar integer, not {} {}", what, shape_text(type.shape), type.dtype),
        type.is_scalar() ? "use cast(..., i32)" : "");
  }
  if (!is_value(operand)) return convert(trace, operand, i32);
  return saturated_index(trace, value);
}

ir::ValueId saturated_index(Trace& trace, ir::ValueId value) {
  const DType dtype = trace.type(value).dtype;
  ir::Builder builder = trace.builder();
  ir::Expr index = builder.expr(value);
  if (is_wider_than_index(dtype)) index = minimum(index, builder.integer(INT32_MAX, dtype));
  if (dtype == i64) index = maximum(index, builder.integer(INT32_MIN, dtype));
  return builder.cast(index, i32);
}

ir::ValueId broadcast_to(Trace& trace, ir::ValueId value, const Shape& shape, std::string_view what) {
  const ir::Type type = trace.type(value);
  if (type.shape == shape) return value;
  Shape sources(shape.size(), -1);
  const int64_t added = std::ssize(shape) - std::ssize(type.shape);
  for (int64_t axis = 0; axis < std::ssize(type.shape); ++axis) {
    if (added < 0 || (type.shape[axis] != 1 && type.shape[axis] != shape[added + axis])) {
      const bool fits_rows = type.shape.size() == 1 && shape.size() == 2 && type.shape[0] == shape[0];
      trace.fail(ErrorCode::shape_mismatch,
                 fmt::format("a value of {} does not broadcast to {}, which is {}", shape_text(type.shape),
                             what, shape_text(shape)),
                 fits_rows ? "for one element a row, use expand_dims(value, 1)"
                           : "counting from the last axis, each extent must be equal or 1");
    }
    if (type.shape[axis] == shape[added + axis]) sources[added + axis] = axis;
  }
  return trace.builder().broadcast(value, shape, sources);
}

Shape broadcast_together(Trace& trace, std::vector<ir::ValueId>& values) {
  Shape common;
  for (ir::ValueId value : values) {
    const Shape shape = trace.type(value).shape;
    if (shape.size() > common.size()) common.insert(common.begin(), shape.size() - common.size(), 1);
    std::transform(shape.rbegin(), shape.rend(), common.rbegin(), common.rbegin(),
                   [](int64_t extent, int64_t so_far) { return so_far == 1 ? extent : so_far; });
  }
  if (!common.empty()) check_tile_shape(trace, common);
  for (ir::ValueId& value : values) {
    if (!trace.type(value).is_scalar())
      value = broadcast_to(trace, value, common, "the other operand's shape");
  }
  return common;
}

ir::ValueId elementwise(Trace& trace, ir::Op op, std::vector<ir::ValueId> operands) {
  broadcast_together(trace, operands);
  return trace.builder().elementwise(op, std::move(operands));
}

void check_tile_shape(const Trace& trace, const Shape& shape) {
  if (shape.empty() || shape.size() > kMaxTensorRank || std::ranges::min(shape) < 1) {
    trace.fail(ErrorCode::invalid_tile,
               fmt::format("a tile has 1 to {} axes, each of extent 1 or more, not {}", kMaxTensorRank,
                           shape_text(shape)));
  }
  int64_t count = 1;
  for (int64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count) || count > kMaxTileElements) {
      trace.fail(ErrorCode::limit_exceeded,
                 fmt::format("a tile of {} has more than {} elements", shape_text(shape), kMaxTileElements),
                 "loop over smaller tiles");
    }
  }
}

ir::ValueId condition_of(Trace& trace, const Operand& condition) {
  const ir::ValueId value = value_of(trace, condition);
  if (const ir::Type type = trace.type(value); type != ir::Type{boolean}) {
    trace.fail(type.is_scalar() ? ErrorCode::dtype_mismatch : ErrorCode::shape_mismatch,
               fmt::format("a condition is a scalar boolean, not {} {}", shape_text(type.shape), type.dtype),
               type.is_scalar() ? "compare it, as in `x != 0`"
                                : "choose element by element with select(), or reduce it with max()");
  }
  return value;
}

void require_feature(const Trace& trace, bool (TargetLimits::*has_feature)() const, std::string_view what,
                     std::string fix) {
  const ir::Function& function = trace.function();
  if ((function.limits().*has_feature)()) return;
  trace.fail(ErrorCode::unsupported_target,
             fmt::format("{} is on {}, not on {}", what, targets_with(has_feature), name_of(function.target)),
             std::move(fix));
}

int64_t in_range(const Trace& trace, int64_t number, int64_t lowest, int64_t highest, std::string_view what) {
  if (number >= lowest && number <= highest) return number;
  trace.fail(ErrorCode::invalid_argument,
             fmt::format("{} is {}, but must be {} to {}", what, number, lowest, highest),
             lowest <= highest
                 ? fmt::format("the nearest that works is {}", std::clamp(number, lowest, highest))
                 : "");
}

int axis_of(const Trace& trace, int axis, size_t rank) {
  const auto count = static_cast<int>(rank);
  if (axis >= -count && axis < count) return axis < 0 ? axis + count : axis;
  trace.fail(
      ErrorCode::shape_mismatch, fmt::format("there is no axis {} among {} axes", axis, rank),
      rank == 0 ? "use a tile" : fmt::format("axes count from 0 to {}, or from {} to -1", count - 1, -count));
}

std::vector<int> permutation_of(const Trace& trace, std::vector<int> order, size_t rank) {
  std::vector<int> unchanged(rank);
  std::iota(unchanged.begin(), unchanged.end(), 0);
  if (order.empty()) {
    std::swap(unchanged[axis_of(trace, -2, rank)], unchanged[rank - 1]);
    return unchanged;
  }
  for (int& axis : order) axis = axis_of(trace, axis, rank);
  if (!std::ranges::is_permutation(order, unchanged)) {
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("the order {} does not name each of {} axes once", order, rank),
               fmt::format("rearrange {}", unchanged));
  }
  return order;
}

Shape reshaped_shape(const Trace& trace, const Shape& before, Shape after) {
  const Shape asked = after;
  const auto open = std::ranges::find(after, -1);
  if (open != after.end()) *open = 1;
  if (!after.empty()) check_tile_shape(trace, after);
  const int64_t count = element_count(before);
  if (open != after.end()) *open = count / element_count(after);
  if (element_count(after) != count) {
    trace.fail(
        ErrorCode::shape_mismatch,
        fmt::format("{} has {} elements, which do not fill {}", shape_text(before), count, shape_text(asked)),
        fmt::format("choose extents whose product is {}", count));
  }
  return after;
}

}  // namespace smalt::lang
