#include "layout/fragments.h"
#include "passes/analysis.h"
#include "passes/passes.h"

namespace smalt::passes {

using namespace ir;

void lower_mma_sync(Function& function) {
  if (!contains(function.body, Op::mma_sync)) return;
  const Origins origins(function);
  rewrite(function, function.body, Op::mma_sync, [&](Builder& builder, const Operation& product) {
    const Layout sum = *function[product.operands[0]].layout;
    const int bits = bit_size(function[product.operands[1]].type.dtype);
    const int64_t step = layout::kMmaDepthBits / bits;
    const auto fragments = [&](ValueId factor, int depth_axis, int64_t depth) {
      Type type{function[factor].type.dtype, function[factor].type.shape};
      type.shape[depth_axis] = step;
      Shape origin(2);
      origin[depth_axis] = depth;
      const ValueId part =
          function[factor].view
              ? builder.value(Op::load, type,
                              {origins.view(factor).part(builder, origin, type.shape).pack(builder)})
              : builder.value(Op::slice, type, {factor, builder.integer(depth)}, Shape{depth_axis, 1});
      builder.laid_out(part, layout::mma_operand(sum, type.shape, bits, depth_axis == 1));
      // Widening in place only permutes K, and does so alike on both sides.
      return bits == 8 && is_float(type.dtype) && !function.limits().has_fp8() ? builder.cast(part, f16)
                                                                               : part;
    };
    for (int64_t depth = 0; depth < function[product.operands[1]].type.shape[1]; depth += step) {
      builder.effect(Op::mma_sync, {product.operands[0], fragments(product.operands[1], 1, depth),
                                    fragments(product.operands[2], 0, depth)});
    }
  });
}

}  // namespace smalt::passes
