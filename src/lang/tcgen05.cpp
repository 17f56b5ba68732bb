#include "ir/operand_rules.h"
#include "lang/operands.h"
#include "lang/products.h"
#include "lang/tensor_memory.h"
#include "layout/fragments.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Side;
using lang::Trace;

Trace& trace_for_issue(SourceLocation where, std::string_view what) {
  Trace& trace = lang::trace_for_tcgen05(where, what, "use mma(), which works on every target");
  if (!trace.is_inside(Op::one_thread)) {
    trace.fail(ErrorCode::misplaced_operation, fmt::format("every thread would issue this {}", what),
               "put it within one_thread()");
  }
  return trace;
}

void reject_obstacle(const Trace& trace, std::string_view what, const std::string& obstacle) {
  if (!obstacle.empty())
    trace.fail(ErrorCode::invalid_layout, fmt::format("{} cannot read this view: {}", what, obstacle),
               "use mma(), which takes any operands");
}

Side left_side(Trace& trace, const std::variant<Ref, TensorMemory>& a) {
  if (const Ref* ref = std::get_if<Ref>(&a)) return lang::side_of(trace, *ref, "tcgen05_mma");
  const auto& memory = std::get<TensorMemory>(a);
  lang::require_matrix(trace, memory, "the left operand");
  const layout::TensorLayout layout = lang::layout_of(memory);
  if (layout.packing * bit_size(memory.dtype()) != 32 || layout.lanes == layout::Lanes::folded) {
    trace.fail(ErrorCode::invalid_layout,
               "a left operand in tensor memory is packed, and if collective has 128 rows",
               "declare it so, with is_packed");
  }
  return {trace.use(memory.address()),
          {memory.dtype(), memory.shape()},
          fmt::format("tensor memory ({} {})", shape_text(memory.shape()), memory.dtype())};
}

void check_shapes(const Trace& trace, const Shape& sum, const Shape& a, const Shape& b, bool is_sparse) {
  if (a.size() != 2 || b.size() != 2) {
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("a product takes two matrices, not {} and {}", shape_text(a), shape_text(b)),
               "index any leading axes");
  }
  const bool is_collective = trace.function().is_collective;
  const std::string shapes =
      fmt::format("the accumulator is {}, the left operand {} and the right operand {}", shape_text(sum),
                  shape_text(a), shape_text(b));
  const Shape fitting{a[0], b[1] * (is_collective ? 2 : 1)};
  if (const int64_t depth = is_sparse ? b[0] / 2 : b[0]; a[1] * (is_sparse ? 2 : 1) != b[0]) {
    const bool suits_other = a[1] * (is_sparse ? 1 : 2) == b[0];
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("{}, but a {} left operand has {} of the right one's K{}", shapes,
                           is_sparse ? "sparse" : "dense", is_sparse ? "half" : "all",
                           !suits_other ? ""
                           : is_sparse  ? "; its size belongs to a dense product"
                                        : "; its size belongs to a sparse product"),
               fmt::format("make the left operand {}, for an accumulator of {}{}", shape_text({a[0], depth}),
                           shape_text(fitting),
                           !suits_other ? ""
                           : is_sparse  ? "; or pass no metadata"
                                        : "; or pass its metadata"));
  }
  if (sum == fitting) return;
  const bool suits_other = sum[1] == b[1] * (is_collective ? 1 : 2);
  trace.fail(ErrorCode::shape_mismatch,
             fmt::format("{}, whose {} product is {}{}", shapes,
                         is_collective ? "collective" : "single-block", shape_text(fitting),
                         !suits_other    ? ""
                         : is_collective ? "; the accumulator's N belongs to a single-block product, since "
                                           "here each block holds half of the right operand"
                                         : "; the accumulator's N belongs to a collective product, where "
                                           "each of two blocks holds half of the right operand"),
             fmt::format("make the accumulator {}{}", shape_text(fitting),
                         !suits_other    ? ""
                         : is_collective ? ", or drop is_collective"
                                         : ", or declare the tensor memory with is_collective"));
}

void require_multiple(const Trace& trace, std::string_view what, int64_t extent, int64_t multiple,
                      int64_t most = INT64_MAX) {
  if (extent % multiple == 0 && extent <= most) return;
  trace.fail(
      ErrorCode::invalid_tile,
      fmt::format("{} is {}, but for these operands must be a multiple of {}{}", what, extent, multiple,
                  most == INT64_MAX ? "" : fmt::format(" up to {}", most)),
      fmt::format("make it {}; tiles may overhang the tensor", std::min(round_up(extent, multiple), most)));
}

void require_shape(const Trace& trace, std::string_view what, const TensorMemory& memory, const Shape& shape,
                   DType dtype) {
  if (memory.shape() == shape && memory.dtype() == dtype) return;
  trace.fail(memory.shape() == shape ? ErrorCode::dtype_mismatch : ErrorCode::shape_mismatch,
             fmt::format("{} is {} {}, which does not fit the operands", what, shape_text(memory.shape()),
                         memory.dtype()),
             fmt::format("make it {} {}", shape_text(shape), dtype));
}

/// PTX manual, "Valid combinations of scale_vectorsize with types and MMA-Kind".
void check_scales(const Trace& trace, const TensorMemory& sum, int64_t instructions,
                  const Tcgen05Options& options, ir::Tcgen05Form& form) {
  const bool is_fp4 = form.a == e2m1x2;
  if (!options.a_scales || !options.b_scales || sum.dtype() != f32 || !is_float(form.a) ||
      bit_size(form.a) != 8 ||
      (sum.shape()[0] == 64 && (!trace.function().is_collective || options.metadata))) {
    trace.fail(ErrorCode::invalid_argument,
               "a scaled product takes 8-bit floats or e2m1x2, the scales of both, and an f32 accumulator of "
               "128 rows, or of 64 if "
               "dense and collective; e2m1x2 is only multiplied so",
               "pass a_scales and b_scales with such operands");
  }
  lang::require_matrix(trace, *options.a_scales, "a_scales", Contents::scales);
  lang::require_matrix(trace, *options.b_scales, "b_scales",
                       sum.shape()[0] == 64 ? Contents::split_scales : Contents::scales);
  form.scale = is_fp4 ? options.a_scales->dtype() : ue8m0;
  form.scales_in_step = !is_fp4                                                                  ? 1
                        : form.scale == e4m3 || options.a_scales->shape()[1] == 4 * instructions ? 4
                                                                                                 : 2;
  const int64_t count = instructions * form.scales_in_step;
  require_shape(trace, "a_scales", *options.a_scales, {sum.shape()[0], count}, *form.scale);
  require_shape(trace, "b_scales", *options.b_scales, {sum.shape()[1], count}, *form.scale);
  form.b_scale_groups = static_cast<int>(lang::scale_groups(*options.b_scales));
}

void copy_scales(Trace& trace, const TensorMemory& destination, const ir::View& source) {
  constexpr int kChunkLines = 4;
  constexpr int kLineBytes = 128;
  const bool is_split = destination.options().contents == Contents::split_scales;
  const int64_t groups = lang::scale_groups(destination);
  const int64_t chunks = ceil_div(destination.shape()[1], lang::kScalesInChunk);
  const Shape wanted{is_split ? 2 : groups, chunks * kChunkLines, kLineBytes};
  const SharedLayout& layout = *source.form.shared;
  const int lines = static_cast<int>(layout.shape.size()) - 2;
  if (source.shape != wanted || source.dtype != destination.dtype() || layout.swizzle_bytes != 0 ||
      layout.panel_bytes != kLineBytes || source.form.axes[1].base_axis != lines ||
      source.form.axes[1].step != 1 || source.form.axes[2].base_axis != lines + 1 ||
      (is_split &&
       layout.stride(source.form.axes[0].base_axis) * source.form.axes[0].step != kChunkLines * kLineBytes)) {
    trace.fail(ErrorCode::invalid_layout,
               fmt::format("scales of {} {} cannot be copied from {} {}, laid out as {}",
                           shape_text(destination.shape()), destination.dtype(), shape_text(source.shape),
                           source.dtype, to_string(layout)),
               fmt::format("copy them from a buffer of {} with swizzle 0{}", shape_text(wanted),
                           is_split ? ", 4 columns at a time" : ""));
  }
  const ir::ValueId address = trace.use(destination.address());
  ir::Builder builder = trace.builder();
  // The instruction reads a chunk as 32 rows of 16 bytes.
  const SharedLayout rows = SharedLayout::swizzled({is_split ? 64 : 32, 16}, 1, 1);
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    for (int64_t group = 0; group < groups; ++group) {
      const ir::Expr start =
          builder.expr(source.address) +
          byte_offset(builder, layout, source.part(builder, Shape{group, chunk * kChunkLines, 0}, {}).origin);
      builder.effect(Op::tensor_copy,
                     {builder.expr(address) + (chunk * groups + group) * lang::kChunkColumns,
                      ir::View::of_shared(builder, start, source.dtype, rows).pack(builder)});
    }
  }
}

}  // namespace

void tcgen05_copy(const TensorMemory& destination, const Ref& source, SourceLocation where) {
  Trace& trace = trace_for_issue(where, "tcgen05_copy");
  lang::require_matrix(trace, destination, "the destination", destination.options().contents);
  const ir::View view = plain_view(trace, trace.use(source), "tcgen05_copy", true);
  trace.builder().effect(Op::tcgen05_fence_after);
  if (destination.options().contents != Contents::matrix) return copy_scales(trace, destination, view);

  require_shape(trace, "the destination", destination, view.shape, view.dtype);
  const int64_t line = 16 / byte_size(view.dtype);
  if (view.shape[0] != layout::kTensorLanes ||
      lang::layout_of(destination).packing * bit_size(view.dtype) != 32 ||
      view.contiguous_axis(trace.function()) != 1) {
    trace.fail(ErrorCode::invalid_layout,
               "tcgen05_copy moves a row-major matrix of 128 rows to packed tensor memory",
               "use store(destination, load(source))");
  }
  reject_obstacle(trace, "tcgen05_copy", ir::operand_obstacle(trace.function(), view, 1, 16));
  const ir::ValueId address = trace.use(destination.address());
  ir::Builder builder = trace.builder();
  const bool is_wide = ir::operand_obstacle(trace.function(), view, 1).empty();
  for (int64_t column = 0, width = is_wide ? 2 * line : line; column < view.shape[1]; column += width) {
    builder.effect(Op::tensor_copy,
                   {builder.expr(address) + column / line * 4,
                    view.part(builder, Shape{0, column}, {view.shape[0], width}).pack(builder)});
  }
}

void tcgen05_mma(const TensorMemory& accumulator, const std::variant<Ref, TensorMemory>& a, const Ref& b,
                 const Tcgen05Options& options, SourceLocation where) {
  Trace& trace = trace_for_issue(where, "tcgen05_mma");
  const Trace::PinnedLocation pinned(trace);
  const ir::Function& function = trace.function();
  lang::require_matrix(trace, accumulator, "the accumulator");
  const Side left = left_side(trace, a);
  const Side right = lang::side_of(trace, b, "tcgen05_mma");
  const Shape& shape = accumulator.shape();
  const bool is_sparse = options.metadata.has_value();
  const bool is_scaled = options.a_scales || options.b_scales || left.type.dtype == e2m1x2;
  if (left.type.dtype != e2m1x2 || right.type.dtype != e2m1x2)
    lang::check_dtypes(trace, accumulator.dtype(), left, right);
  check_shapes(trace, shape, left.type.shape, right.type.shape, is_sparse);
  if (lang::layout_of(accumulator).packing != 1)
    trace.fail(ErrorCode::invalid_layout, "an accumulator is not packed", "drop is_packed");

  const int step = layout::kMmaDepthBits / bit_size(left.type.dtype);
  const ir::View right_view = trace.use(b);
  require_multiple(trace, "the left operand's K", left.type.shape[1], step);
  require_multiple(trace, "the accumulator's N", shape[1],
                   ir::tcgen05_column_step(function, right_view, function.is_collective),
                   function.is_collective || is_scaled ? layout::kMaxWgmmaColumns : layout::kTensorColumns);
  reject_obstacle(trace, "tcgen05_mma", ir::operand_obstacle(function, right_view, 0, is_sparse ? 64 : 32));
  if (const Ref* ref = std::get_if<Ref>(&a))
    reject_obstacle(trace, "tcgen05_mma", ir::operand_obstacle(function, trace.use(*ref), 1));

  ir::Tcgen05Form form{left.type.dtype, right.type.dtype, accumulator.dtype(), lang::layout_of(accumulator),
                       shape[0],        is_sparse};
  const Value accumulates = options.accumulate ? *options.accumulate : Value(true);
  std::vector<ir::ValueId> operands{trace.use(accumulator.address()), left.value, right.value,
                                    lang::condition_of(trace, accumulates)};
  if (is_sparse) {
    lang::require_matrix(trace, *options.metadata, "the metadata");
    if (shape[0] != layout::kTensorLanes || !options.metadata->options().is_packed)
      trace.fail(ErrorCode::invalid_layout,
                 "a sparse product has 128 rows in each block, and packed metadata", "declare them so");
    require_shape(trace, "the metadata", *options.metadata,
                  {shape[0], left.type.shape[1] / step * ir::metadata_columns(form.a) * 4}, u8);
    operands.push_back(trace.use(options.metadata->address()));
  }
  if (is_scaled) {
    check_scales(trace, accumulator, left.type.shape[1] / step, options, form);
    operands.insert(operands.end(),
                    {trace.use(options.a_scales->address()), trace.use(options.b_scales->address())});
  }
  trace.builder().effect(Op::tcgen05_fence_after);
  trace.builder().effect(Op::tensor_product, std::move(operands), form);
  if (options.barrier) tcgen05_commit(*options.barrier);
}

void tcgen05_commit(const Barrier& barrier, SourceLocation where) {
  Trace& trace = trace_for_issue(where, "tcgen05_commit");
  const ir::ValueId address = trace.use(barrier.address());
  trace.builder().effect(Op::tcgen05_commit, {address}, trace.function().is_collective ? 1 : 0);
}

}  // namespace smalt
