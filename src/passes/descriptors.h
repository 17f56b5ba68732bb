#pragma once

#include "passes/analysis.h"

namespace smalt::passes {

/// Makes the matrix descriptors of an operand in shared memory, for wgmma or tcgen05.
class Descriptors {
 public:
  /// Each warpgroup's part starts 64 rows below the one before.
  Descriptors(ir::Builder& builder, const Origins& origins, ir::ValueId view, int depth_axis,
              ir::Expr warpgroup);

  ir::Expr at(const Shape& position);
  bool is_transposed() const { return view_.form.shared->contiguous_axis != depth_axis_; }

 private:
  ir::Expr descriptor(ir::Expr units);

  ir::Builder& builder_;
  ir::View view_;
  int depth_axis_;
  ir::ValueId start_ = ir::kNoValue;
  ir::ValueId first_ = ir::kNoValue;
};

}  // namespace smalt::passes
