#include <algorithm>

#include "ir/builder.h"
#include "layout/algebra.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;

ValueId in_layout(Builder& builder, ValueId tile, Layout layout) {
  if (*builder.function()[tile].layout == layout) return tile;
  return builder.laid_out(builder.value(Op::convert_layout, builder.function()[tile].type, {tile}),
                          std::move(layout));
}

/// `tile` with the neutral value from position `end` along the axis.
ValueId cut_off(Builder& builder, ValueId tile, const Fold& fold, ValueId end) {
  const ValueInfo info = builder.function()[tile];
  const ValueId position =
      builder.laid_out(builder.value(Op::iota, {i32, info.type.shape}, {}, fold.axis), *info.layout);
  return builder.select(builder.expr(position) < builder.expr(end), tile,
                        neutral_value(builder, fold.combine, info.type.dtype));
}

/// One element along the axis for each warp that shares it.
ValueId reduce_in_warps(Builder& builder, ValueId tile, const Fold& fold) {
  const ValueInfo info = builder.function()[tile];
  if (info.layout->overhangs(fold.axis))
    tile = cut_off(builder, tile, fold, builder.integer(info.type.shape[fold.axis]));
  const Layout partial = layout::partial_results(*info.layout, fold.axis);
  return builder.laid_out(builder.value(Op::reduce, {info.type.dtype, partial.shape()}, {tile}, fold),
                          partial);
}

/// The results of all warps, in each of them.
ValueId gather_partials(Builder& builder, ValueId tile, const Fold& fold) {
  const ValueId partial = reduce_in_warps(builder, tile, fold);
  return in_layout(builder, partial, layout::within_warps(*builder.function()[partial].layout, fold.axis));
}

void finish(Builder& builder, const Operation& operation, ValueId value) {
  builder.append({Op::convert_layout, {value}, operation.result, {}, operation.role, operation.where});
}

void lower_scan(Builder& builder, Operation& scan) {
  const Function& function = builder.function();
  const Fold fold = scan.as<Fold>();
  if (!layout::crosses_warps(*function[scan.result].layout, fold.axis))
    return builder.append(std::move(scan));

  // Each warp scans one stretch, then takes in the totals of the stretches before it.
  const Type type = function[scan.result].type;
  const Layout stretches = layout::warps_outermost(*function[scan.result].layout, fold.axis);
  const ValueId tile = in_layout(builder, scan.operands[0], stretches);
  const ValueId local = builder.laid_out(builder.value(Op::scan, type, {tile}, fold), stretches);
  Expr rest = builder.index(Op::warp_index);
  Expr stretch = builder.integer(0);
  int count = 1;
  for (const Digit& digit : layout::lanes_and_warps(stretches).second) {
    if (digit.axis == fold.axis)
      stretch = stretch + rest % digit.extent * std::exchange(count, count * digit.extent);
    rest = rest / digit.extent;
  }
  const ValueId before =
      reduce_in_warps(builder, cut_off(builder, gather_partials(builder, tile, fold), fold, stretch), fold);
  Shape sources(type.shape.size());
  for (int axis = 0; axis < std::ssize(sources); ++axis) sources[axis] = axis == fold.axis ? -1 : axis;
  finish(builder, scan,
         builder.elementwise(
             fold.combine,
             {builder.laid_out(builder.broadcast(before, type.shape, sources), stretches), local}));
}

}  // namespace

void lower_reductions(Function& function) {
  rewrite(function, function.body, Op::reduce, [&](Builder& builder, const Operation& reduction) {
    const Fold fold = reduction.as<Fold>();
    const ValueId tile = reduction.operands[0];
    finish(builder, reduction,
           reduce_in_warps(builder,
                           layout::crosses_warps(*function[tile].layout, fold.axis)
                               ? gather_partials(builder, tile, fold)
                               : tile,
                           fold));
  });
  rewrite(function, function.body, Op::scan, lower_scan);
}

}  // namespace smalt::passes
