#include <algorithm>

#include "layout/fragments.h"
#include "passes/descriptors.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;
using layout::kWgmmaRows;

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
  std::optional<Descriptors> a;
  ValueId fragments = product.operands[1];
  if (left.is_tile()) {
    // A cell's registers are packed as the instruction takes them, so nothing writes them after the fence.
    fragments = builder.read(builder.laid_out(builder.variable(fragments), *function[fragments].layout));
    builder.effect(Op::wgmma_fence);
  } else {
    a.emplace(builder, origins, product.operands[1], 1,
              band_rows == kWgmmaRows ? zero : builder.index(Op::warp_index) >> 2);
  }
  Descriptors b(builder, origins, product.operands[2], 0, zero);
  for (int64_t depth = 0; depth < left.shape[1]; depth += layout::kMmaDepthBits / bit_size(left.dtype)) {
    for (int64_t row = 0; row < left.shape[0]; row += band_rows) {
      for (int64_t column = 0, columns = 0; column < right.shape[1]; column += columns) {
        columns = instruction_columns(right.shape[1] - column, left.dtype);
        builder.effect(Op::wgmma,
                       {product.operands[0], a ? a->at({row, depth}).id : fragments, b.at({depth, column})},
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
