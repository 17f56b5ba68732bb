#pragma once

// Which positions of a tile are padding, as values that the kernel computes.

#include <algorithm>

#include "passes/analysis.h"

namespace smalt::passes {

/// Along one axis, the positions from `begin` up to `end` are data.
struct Span {
  ir::ValueId begin;
  ir::ValueId end;
  ir::ValueId origin = ir::kNoValue;  ///< Where the tile starts in its tensor, if that is known.
  bool is_zero = false;               ///< Whether a sum or a product is right with the padding left as it is.
  /// Set where tiles from different places were combined, after which a position may be data in only one of
  /// them.
  std::optional<SourceLocation> mixed_at;
};

struct Padding {
  std::vector<std::optional<Span>> axes;  ///< Empty for a tile with no padding.
  ir::ValueId mask = ir::kNoValue;        ///< True at data, where spans cannot say that.

  std::optional<Span> along(size_t axis) const { return axis < axes.size() ? axes[axis] : std::nullopt; }
  bool is_none() const {
    return mask == ir::kNoValue && std::ranges::none_of(axes, &std::optional<Span>::has_value);
  }
};

/// The span of `length` positions, `step` apart from `origin`, within `outer`.
Span part_of(ir::Builder& builder, const Span& outer, ir::ValueId origin, int64_t step, int64_t length,
             bool starts_inside = false);

/// Of what loading the view gives.
Padding padding_of(ir::Builder& builder, const Origins& origins, const ir::View& view);

/// Of an elementwise operation: padding in any operand is padding in the result.
Padding combine(ir::Builder& builder, const Origins& origins, const ir::Operation& operation,
                const std::vector<const Padding*>& operands);

inline bool is_elementwise(ir::Op op) {
  return info(op).kind == ir::OpKind::elementwise || op == ir::Op::pin_layout;
}

inline bool is_rearrangement(ir::Op op) {
  using enum ir::Op;
  return op == broadcast || op == slice || op == concatenate || op == reshape || op == repack;
}

/// Of a rearrangement: padding moves with the elements.
Padding rearrange(ir::Builder& builder, const ir::Operation& operation,
                  const std::vector<const Padding*>& operands);

/// What an update skips. Where tiles from different places met, the zeros that each loaded stand for it.
Padding unmixed(Padding padding);

/// A boolean tile that is true at data, or the constant true. Rejects padding that was mixed.
ir::Expr data_mask(ir::Builder& builder, const Padding& padding, const Shape& shape);

}  // namespace smalt::passes
