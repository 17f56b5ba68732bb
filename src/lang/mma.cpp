#include <smalt/tile.h>

#include <algorithm>

#include "lang/operands.h"
#include "layout/fragments.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using lang::Trace;

void check_accumulator(const Trace& trace, const Shape& shape, DType dtype) {
  using layout::kMaxWgmmaColumns;
  using layout::kWgmmaRows;
  lang::check_tile_shape(trace, shape);
  if (dtype != f32) {
    trace.fail(ErrorCode::dtype_mismatch, fmt::format("an accumulator is f32, not {}", dtype),
               "accumulate in f32; store() rounds to the output's dtype");
  }
  if (shape.size() != 2) {
    trace.fail(ErrorCode::invalid_tile, fmt::format("an accumulator has 2 axes, not {}", shape.size()));
  }
  const Shape fitting{round_up(shape[0], kWgmmaRows),
                      std::min<int64_t>(round_up(shape[1], 8), kMaxWgmmaColumns)};
  if (fitting != shape) {
    trace.fail(
        ErrorCode::invalid_tile,
        fmt::format("an accumulator has a multiple of {} rows and a multiple of 8 columns up to {}, not {}",
                    kWgmmaRows, kMaxWgmmaColumns, shape_text(shape)),
        fmt::format("make it {}; tiles may overhang the tensor", shape_text(fitting)));
  }
}

lang::Reference use_operand(const Trace& trace, const Ref& ref, std::string_view side) {
  lang::Reference reference = trace.use(ref);
  if (reference.in_shared == ir::kNoValue) {
    trace.fail(ErrorCode::misplaced_operation,
               fmt::format("the {} operand of mma is not in shared memory", side),
               "multiply the tiles that pipeline() yields");
  }
  return reference;
}

void check_shapes(const Trace& trace, const Shape& sum, const Shape& a, const Shape& b, int depth_multiple) {
  if (a[1] != b[0]) {
    trace.fail(
        ErrorCode::shape_mismatch,
        fmt::format("mma multiplies {} by {}, whose inner extents differ", shape_text(a), shape_text(b)),
        fmt::format("make the right tile {}", shape_text({a[1], b[1]})));
  }
  if (const Shape product{a[0], b[1]}; sum != product) {
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("the accumulator is {}, but {} times {} is {}", shape_text(sum), shape_text(a),
                           shape_text(b), shape_text(product)),
               fmt::format("make the accumulator {}", shape_text(product)));
  }
  if (a[1] % depth_multiple != 0) {
    trace.fail(ErrorCode::invalid_tile,
               fmt::format("the tiles' inner extent is {}, not a multiple of {}", a[1], depth_multiple),
               fmt::format("make it {}; tiles may overhang the tensor", round_up(a[1], depth_multiple)));
  }
}

}  // namespace

Accumulator::Accumulator(const Shape& shape, DType dtype, SourceLocation where) {
  Trace& trace = Trace::at(where);
  check_accumulator(trace, shape, dtype);
  const ir::ValueId zeros = trace.use(full(shape, {0, where}, dtype));
  trace_ = trace.serial();
  cell_ = trace.builder().variable(zeros);
  trace.wrap(cell_);
}

Value Accumulator::value(SourceLocation where) const {
  Trace& trace = Trace::at(where);
  trace.check_usable(trace_, cell_, "Accumulator");
  return trace.wrap(trace.builder().read(cell_));
}

void mma(Accumulator& accumulator, const Ref& a, const Ref& b, SourceLocation where) {
  Trace& trace = Trace::at(where);
  trace.check_usable(accumulator.trace_, accumulator.cell_, "Accumulator");
  trace.check_changeable(accumulator.cell_, "Accumulator");
  const lang::Reference left = use_operand(trace, a, "left");
  const lang::Reference right = use_operand(trace, b, "right");
  if (a.dtype() != b.dtype() || (a.dtype() != f16 && a.dtype() != bf16)) {
    trace.fail(ErrorCode::dtype_mismatch,
               fmt::format("mma multiplies f16 by f16 or bf16 by bf16, but was given {} and {}",
                           trace.describe(left.argument), trace.describe(right.argument)),
               fmt::format("pass both as {}", a.dtype() == f16 || b.dtype() == f16 ? f16 : bf16));
  }
  check_shapes(trace, trace.type(accumulator.cell_).shape, left.shape, right.shape,
               layout::kWgmmaDepthBytes / byte_size(a.dtype()));
  trace.builder().effect(ir::Op::mma, {accumulator.cell_, left.in_shared, right.in_shared});
}

}  // namespace smalt
