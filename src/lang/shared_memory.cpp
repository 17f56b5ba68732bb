#include <smalt/hardware.h>

#include <algorithm>

#include "lang/operands.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using lang::Reference;
using lang::Trace;

void check_swizzle(const Trace& trace, int bytes) {
  if (bytes == 0 || bytes == 32 || bytes == 64 || bytes == 128) return;
  trace.fail(ErrorCode::invalid_layout, fmt::format("a swizzle is 0, 32, 64 or 128 bytes, not {}", bytes),
             "use 128, which is narrowed to fit");
}

SharedLayout layout_of(const Trace& trace, const SharedSpec& spec) {
  lang::check_tile_shape(trace, spec.shape);
  check_swizzle(trace, spec.options.swizzle);
  if (!is_storable(spec.dtype)) {
    trace.fail(ErrorCode::dtype_mismatch, fmt::format("shared memory cannot hold {}", spec.dtype),
               "store it as u8, with cast() or bitcast()");
  }
  const int axis = lang::axis_of(trace, spec.options.is_column_major ? -2 : -1, spec.shape.size());
  return SharedLayout::swizzled(spec.shape, axis, byte_size(spec.dtype), spec.options.swizzle);
}

}  // namespace

std::vector<std::vector<Ref>> shared_union(const std::vector<std::vector<SharedSpec>>& groups,
                                           SourceLocation where) {
  Trace& trace = Trace::at(where);
  ir::Function& function = trace.function();
  const int buffer = function.add_shared_buffer({"the buffer", trace.where()});
  ir::Builder builder = trace.builder();
  const ir::Expr start = builder.index(ir::Op::shared_address, buffer);
  std::vector<std::vector<Ref>> refs;
  for (const std::vector<SharedSpec>& group : groups) {
    refs.emplace_back();
    int64_t end = 0;
    for (const SharedSpec& spec : group) {
      const SharedLayout layout = layout_of(trace, spec);
      const int64_t offset = round_up(end, layout.alignment);
      end = offset + layout.bytes();
      ir::SharedBuffer& whole = function.shared_buffers[buffer];
      whole.bytes = std::max(whole.bytes, end);
      whole.alignment = std::max(whole.alignment, layout.alignment);
      ir::View view = ir::View::of_shared(builder, start + offset, spec.dtype, layout);
      view.form.authors_buffer = buffer;
      refs.back().push_back(trace.wrap(Reference::of_view(std::move(view))));
    }
  }
  return refs;
}

Ref shared(const Shape& shape, DType dtype, SharedOptions options, SourceLocation where) {
  return shared_union({{SharedSpec{shape, dtype, options}}}, where)[0][0];
}

Ref Ref::swizzled(int bytes, SourceLocation where) const {
  Trace& trace = Trace::at(where);
  Reference result = trace.use(*this);
  plain_view(trace, result, "swizzled()", true);
  check_swizzle(trace, bytes);
  const SharedLayout& before = *result.form.shared;
  const SharedLayout after =
      SharedLayout::swizzled(before.shape, before.contiguous_axis, before.element_bytes, bytes);
  if (after.swizzle_bytes != bytes || after.alignment > before.alignment || after.bytes() != before.bytes()) {
    trace.fail(ErrorCode::invalid_layout,
               fmt::format("a buffer laid out as {} cannot be read under a swizzle of {} bytes",
                           to_string(before), bytes),
               fmt::format("declare it with that swizzle or a wider one, and with groups of 8 lines of a "
                           "multiple of {} bytes",
                           bytes));
  }
  result.form.shared = std::make_shared<SharedLayout>(after);
  return trace.wrap(std::move(result));
}

Ref Ref::in_block(Operand cluster_rank) const {
  Trace& trace = Trace::at(cluster_rank.where());
  lang::require_feature(trace, &TargetLimits::has_tma, "another block's shared memory",
                        "pass the data through a tensor");
  Reference result = trace.use(*this);
  if (result.reshaped || !result.is_shared() || result.form.authors_buffer < 0 || result.form.is_remote) {
    trace.fail(ErrorCode::invalid_view,
               fmt::format("in_block() takes a buffer from shared(), not {}", result.describe(trace)),
               "apply it before any reshape");
  }
  const ir::ValueId rank = lang::index_of(trace, cluster_rank, "a cluster rank");
  result.address = trace.builder().value(ir::Op::map_shared, {}, {result.address, rank});
  result.form.is_remote = true;
  return trace.wrap(std::move(result));
}

}  // namespace smalt
