#include <algorithm>

#include "layout/fragments.h"
#include "passes/analysis.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;
using layout::kWgmmaRows;

constexpr int kDescriptorUnit = 16;

/// `address` / 16 as a descriptor holds it. Dividing term by term keeps all but one multiply-add out of the
/// loop.
Expr descriptor_units(Builder& builder, const Origins& origins, ValueId address) {
  if (const auto constant = builder.function()[address].constant)
    return builder.integer(*constant / kDescriptorUnit);
  const Operation& made = *origins.of(address);
  if (made.op == Op::add) {
    const Expr first = descriptor_units(builder, origins, made.operands[0]);
    return first + descriptor_units(builder, origins, made.operands[1]);
  }
  if (made.op == Op::multiply)
    return builder.expr(made.operands[0]) * descriptor_units(builder, origins, made.operands[1]);
  return (builder.expr(address) & 0x3ffff) >> 4;  // The bits above name the block within its cluster.
}

/// An operand in shared memory.
class Matrix {
 public:
  /// Each warpgroup's part starts 64 rows below the one before.
  Matrix(Builder& builder, const Origins& origins, ValueId view, int depth_axis, Expr warpgroup)
      : builder_(builder), view_(origins.view(view)), depth_axis_(view_.form.axes[depth_axis].base_axis) {
    Shape next(view_.origin.size());
    next[view_.form.axes[0].base_axis] = kWgmmaRows;
    start_ = descriptor_units(builder, origins, view_.address) +
             warpgroup * (view_.form.shared->offset_of(next) / kDescriptorUnit);
  }

  Expr descriptor_at(const Shape& position) {
    const Expr offset =
        byte_offset(builder_, *view_.form.shared, view_.part(builder_, position, {}).origin) >> 4;
    const std::optional<int64_t> known = builder_.function()[offset].constant;
    if (!known) return descriptor(builder_.expr(start_) + offset);
    if (first_ == kNoValue) first_ = descriptor(builder_.expr(start_));
    return builder_.expr(first_) + *known;
  }

  bool is_transposed() const { return view_.form.shared->contiguous_axis != depth_axis_; }

 private:
  Expr descriptor(Expr units) {
    const uint64_t at_zero = layout::matrix_descriptor(*view_.form.shared, depth_axis_);
    return builder_.expr(builder_.value(Op::descriptor, {i64}, {units + static_cast<uint32_t>(at_zero)},
                                        static_cast<int64_t>(at_zero >> 32)));
  }

  Builder& builder_;
  View view_;
  int depth_axis_;
  ValueId start_ = kNoValue;
  ValueId first_ = kNoValue;
};

/// The most of `columns` that one instruction takes. PTX manual, "Matrix Shape" of wgmma.
int64_t instruction_columns(int64_t columns, DType dtype) {
  if (is_float(dtype) || columns <= 32) return std::min<int64_t>(columns, layout::kMaxWgmmaColumns);
  return std::min<int64_t>(columns / 16 * 16, layout::kMaxWgmmaColumns);
}

void lower(Builder& builder, const Origins& origins, const Operation& product, int warps) {
  Function& function = builder.function();
  const Type left = function[product.operands[1]].type;
  const Type right = function[product.operands[2]].type;
  const int band_rows = warps * layout::kRowsPerWarp;
  const Expr zero = builder.integer(0);
  std::optional<Matrix> a;
  ValueId fragments = product.operands[1];
  if (left.is_tile()) {
    // A cell's registers are packed as the instruction takes them, so nothing writes them after the fence.
    fragments = builder.read(builder.laid_out(builder.variable(fragments), *function[fragments].layout));
    builder.effect(Op::wgmma_fence);
  } else {
    a.emplace(builder, origins, product.operands[1], 1,
              band_rows == kWgmmaRows ? zero : builder.index(Op::warp_index) >> 2);
  }
  Matrix b(builder, origins, product.operands[2], 0, zero);
  for (int64_t depth = 0; depth < left.shape[1]; depth += layout::kMmaDepthBits / bit_size(left.dtype)) {
    for (int64_t row = 0; row < left.shape[0]; row += band_rows) {
      for (int64_t column = 0, columns = 0; column < right.shape[1]; column += columns) {
        columns = instruction_columns(right.shape[1] - column, left.dtype);
        builder.effect(Op::wgmma,
                       {product.operands[0], a ? a->descriptor_at({row, depth}).id : fragments,
                        b.descriptor_at({depth, column})},
                       WgmmaForm{left.dtype,
                                 right.dtype,
                                 {row, column, depth},
                                 columns,
                                 a && a->is_transposed(),
                                 b.is_transposed(),
                                 depth == 0 && product.number() != 0});
      }
    }
  }
}

}  // namespace

void lower_wgmma(Function& function) {
  if (!contains(function.body, Op::mma_async)) return;
  const Origins origins(function);
  for_each_role(function, [&](Region& region, const Warps& warps) {
    rewrite(function, region, Op::mma_async, [&](Builder& builder, const Operation& product) {
      lower(builder, origins, product, warps.count);
    });
  });
}

}  // namespace smalt::passes
