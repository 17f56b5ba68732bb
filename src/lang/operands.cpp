#include "lang/operands.h"

#include <algorithm>

#include "support/diagnostics.h"
#include "support/tensor_map.h"

namespace smalt::lang {
namespace {

constexpr int64_t kMaxTileElements = 1 << 20;

DType wider(DType first, DType second) {
  if (first == second) return first;
  if (is_float(first) && is_float(second)) return f32;
  if (is_float(first) || is_float(second)) return is_float(first) ? first : second;
  return byte_size(first) > byte_size(second) ? first : second;
}

bool is_value(const Operand& operand) { return std::holds_alternative<const Value*>(operand.content()); }

template <typename N>
ir::ValueId constant(Trace& trace, N number, DType dtype) {
  ir::Builder builder = trace.builder();
  if (is_float(dtype)) return builder.floating(static_cast<double>(number), dtype);
  if (dtype == boolean) return builder.integer(number != 0 ? 1 : 0, boolean);
  const long double limit = dtype == i32 ? 0x1p31L : 0x1p63L;
  if (!(number >= -limit && number < limit)) {
    trace.fail(ErrorCode::dtype_mismatch, fmt::format("the number {} does not fit an {}", number, dtype));
  }
  return builder.integer(static_cast<int64_t>(number), dtype);
}

}  // namespace

DType dtype_of(Trace& trace, const Operand& operand) {
  const Operand::Content& content = operand.content();
  if (const auto* value = std::get_if<const Value*>(&content)) return trace.type_of(**value).dtype;
  if (const auto* integer = std::get_if<int64_t>(&content))
    return std::in_range<int32_t>(*integer) ? i32 : i64;
  return std::holds_alternative<bool>(content) ? boolean : f32;
}

DType promote(Trace& trace, std::initializer_list<Operand> operands) {
  DType values = boolean;
  DType numbers = boolean;
  for (const Operand& operand : operands) {
    DType& group = is_value(operand) ? values : numbers;
    group = wider(group, dtype_of(trace, operand));
  }
  return is_float(values) ? values : wider(values, numbers);
}

ir::ValueId convert(Trace& trace, const Operand& operand, DType dtype) {
  const Operand::Content& content = operand.content();
  if (const auto* truth = std::get_if<bool>(&content)) return constant(trace, *truth ? 1 : 0, dtype);
  if (const auto* integer = std::get_if<int64_t>(&content)) return constant(trace, *integer, dtype);
  if (const auto* real = std::get_if<double>(&content)) return constant(trace, *real, dtype);
  const ir::ValueId value = trace.use(*std::get<const Value*>(content));
  return trace.builder().cast(value, dtype);
}

ir::ValueId index_of(Trace& trace, const Operand& operand, std::string_view what) {
  const ir::ValueId value = convert(trace, operand, dtype_of(trace, operand));
  if (const ir::Type type = trace.type(value); type != ir::Type{i32}) {
    trace.fail(type.is_scalar() ? ErrorCode::dtype_mismatch : ErrorCode::shape_mismatch,
               fmt::format("{} must be a scalar i32, not {} {}", what, shape_text(type.shape), type.dtype),
               type.is_scalar() ? "use cast(..., i32)" : "");
  }
  return value;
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
  return trace.builder().value(ir::Op::broadcast, {type.dtype, shape}, {value}, sources);
}

void broadcast_together(Trace& trace, std::vector<ir::ValueId>& values) {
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

void check_axis(const Trace& trace, int axis, size_t rank) {
  if (axis >= 0 && axis < rank) return;
  trace.fail(ErrorCode::shape_mismatch, fmt::format("there is no axis {} among {} axes", axis, rank),
             "axes count from 0");
}

void check_dtype(const Trace& trace, DType dtype) {
  for (DType known : {boolean, i32, i64, f16, bf16, f32}) {
    if (dtype == known) return;
  }
  trace.fail(ErrorCode::dtype_mismatch, fmt::format("kernels do not compute in {}", dtype),
             "choose from: boolean, i32, i64, f16, bf16, f32");
}

}  // namespace smalt::lang
