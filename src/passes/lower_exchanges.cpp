#include <algorithm>

#include "ir/view.h"
#include "layout/conversion.h"
#include "passes/analysis.h"
#include "passes/layout_rules.h"
#include "passes/passes.h"
#include "support/diagnostics.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// Swizzled, unless that would pad the tile, as it does many small matrices, or it is read in another order.
SharedLayout staging_layout(const Operation& operation, const Shape& shape, int element_bytes) {
  SharedLayout packed = SharedLayout::row_major(shape, element_bytes);
  if (operation.op == Op::reshape || is_reversal(operation)) return packed;
  const SharedLayout swizzled =
      SharedLayout::swizzled(shape, static_cast<int>(shape.size()) - 1, element_bytes);
  return swizzled.bytes() > packed.bytes() * 5 / 4 ? packed : swizzled;
}

/// Each exchange stores to shared memory, waits for the role, and loads. Before the memory is used again, the
/// role must have waited once more.
class Exchanges {
 public:
  explicit Exchanges(Function& function) : function_(function) {}

  void run(Region& region) {
    // The wait within one exchange is that second wait for another, if each has its own memory.
    const bool alternate =
        std::ranges::count_if(region, [&](const Operation& operation) { return needs_memory(operation); }) >
            1 &&
        std::ranges::count(region, Op::break_unless, &Operation::op) == 0;
    Region lowered;
    for (Operation& operation : region) {
      run(operation.body);
      Builder builder(function_, lowered, operation.where, operation.role);
      if (needs_memory(operation)) {
        exchange(builder, operation, alternate);
      } else if (operation.op == Op::convert_layout && function_[operation.result].type.dtype == boolean) {
        finish(builder, operation, converted(builder, operation, {builder.cast(operation.operands[0], i32)}));
      } else {
        builder.append(std::move(operation));
      }
    }
    region = std::move(lowered);
  }

 private:
  bool needs_memory(const Operation& operation) const {
    const Op op = operation.op;
    if (op == Op::convert_layout)
      return !layout::plan_exchange(*function_[operation.operands[0]].layout,
                                    *function_[operation.result].layout);
    return (op == Op::slice || op == Op::concatenate || op == Op::reshape) &&
           !is_renaming(function_, operation);
  }

  ValueId converted(Builder& builder, const Operation& conversion, std::vector<ValueId> operands) const {
    const Type type = function_[operands[0]].type;
    return builder.laid_out(builder.value(Op::convert_layout, type, std::move(operands)),
                            *function_[conversion.result].layout);
  }

  /// A 4-bit float travels as its bits.
  ValueId carried_as(Builder& builder, ValueId tile, DType dtype) const {
    if (const ValueInfo held = function_[tile]; held.type.dtype == e2m1)
      tile = builder.laid_out(builder.value(Op::reinterpret, {u4, held.type.shape}, {tile}), *held.layout);
    return builder.cast(tile, dtype);
  }

  void finish(Builder& builder, const Operation& operation, ValueId value) const {
    const DType dtype = function_[operation.result].type.dtype;
    if (dtype == e2m1) value = builder.cast(value, u4);
    const bool is_cast = dtype != e2m1 && function_[value].type.dtype != dtype;
    builder.append({is_cast ? Op::cast : Op::reinterpret,
                    {value},
                    operation.result,
                    {},
                    operation.role,
                    operation.where});
  }

  void exchange(Builder& builder, const Operation& operation, bool alternates) {
    constexpr int64_t kMostOwnBytes = 1024;
    const DType given = function_[operation.result].type.dtype;
    const DType dtype = is_storable(given) ? given : i8;
    const bool is_conversion = operation.op == Op::convert_layout;
    const Shape shape =
        function_[operation.op == Op::concatenate ? operation.result : operation.operands[0]].type.shape;
    const SharedLayout whole = staging_layout(operation, shape, byte_size(dtype));
    const int64_t bytes = is_conversion
                              ? layout::ScratchLayout(*function_[operation.operands[0]].layout,
                                                      *function_[operation.result].layout, bit_size(dtype))
                                    .bytes()
                              : whole.bytes();
    if (!is_conversion) report(operation, shape);

    const bool has_own_memory = alternates && bytes <= kMostOwnBytes;
    const int buffer = has_own_memory || common_ < 0
                           ? function_.add_shared_buffer({"a change of layout", operation.where, 0, 128})
                           : common_;
    if (!has_own_memory) common_ = buffer;
    if (SharedBuffer& memory = function_.shared_buffers[buffer]; bytes > memory.bytes)
      std::tie(memory.bytes, memory.where) = std::pair(bytes, operation.where);
    const ValueId address = builder.index(Op::shared_address, buffer);
    const ValueId moved =
        is_conversion
            ? converted(builder, operation, {carried_as(builder, operation.operands[0], dtype), address})
            : rearrange(builder, operation, View::of_shared(builder, address, dtype, whole));
    if (!has_own_memory) builder.effect(Op::sync_role);
    finish(builder, operation, moved);
  }

  void report(const Operation& operation, const Shape& shape) {
    const std::string text =
        fmt::format("`{}` of {} in {} goes through shared memory", info(operation.op).name, shape_text(shape),
                    to_string(*function_[operation.operands[0]].layout));
    if (!function_.allows_conversions) {
      fail(ErrorCode::layout_conflict, operation.where, "conversions are forbidden here, but " + text,
           "cut between the registers of a thread, or allow conversions");
    }
    function_.conversions.push_back(fmt::format("{}: {}", to_string(operation.where), text));
  }

  /// Stores the operands of a slice, concatenation or reshape in `whole`, and loads its result.
  ValueId rearrange(Builder& builder, const Operation& operation, const View& whole) {
    Shape start(whole.shape.size());
    for (ValueId part : operation.operands) {
      const Shape shape = function_[part].type.shape;
      if (shape.empty()) continue;
      builder.effect(Op::store, {carried_as(builder, part, whole.dtype),
                                 whole.part(builder, start, shape).pack(builder)});
      if (operation.op == Op::concatenate) start[operation.number()] += shape[operation.number()];
    }
    builder.effect(Op::sync_role);

    const Shape shape = function_[operation.result].type.shape;
    View source = operation.op == Op::reshape
                      ? View::of_shared(builder, whole.address, whole.dtype,
                                        SharedLayout::row_major(shape, byte_size(whole.dtype)))
                      : whole;
    if (operation.op == Op::slice) {
      const int64_t axis = operation.as<Shape>()[0];
      source.shape = shape;
      source.origin[axis] = operation.operands[1];
      source.form.axes[axis].step = operation.as<Shape>()[1];
      if (!function_[operation.operands[1]].constant)
        source.limits[axis] = {builder.integer(0), builder.integer(whole.shape[axis])};
    }
    return builder.laid_out(builder.value(Op::load, {whole.dtype, shape}, {source.pack(builder)}),
                            *function_[operation.result].layout);
  }

  Function& function_;
  int common_ = -1;
};

}  // namespace

void lower_exchanges(Function& function) {
  for_each_role(function, [&](Region& region, const Warps& /*warps*/) { Exchanges(function).run(region); });
}

}  // namespace smalt::passes
