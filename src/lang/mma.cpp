#include <smalt/hardware.h>

#include <algorithm>

#include "lang/operands.h"
#include "lang/products.h"
#include "layout/fragments.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Side;
using lang::Trace;

/// Operands multiply when they are of one family, into either of its accumulators.
struct Family {
  DType first;
  DType second;
  DType sum;
  DType other_sum;
};

constexpr Family kFamilies[] = {
    {f16, f16, f32, f16},   {bf16, bf16, f32, f32}, {tf32, tf32, f32, f32},
    {e4m3, e5m2, f32, f16}, {i8, u8, i32, i32},     {i4, u4, i32, i32},
};

void check_shapes(const Trace& trace, const Shape& sum, const Shape& a, const Shape& b, int depth_multiple) {
  if (a.size() != 2 || b.size() != 2) {
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("a product takes two matrices, not {} and {}", shape_text(a), shape_text(b)),
               "index any leading axes");
  }
  std::string transposing;
  for (const auto& [flips_a, flips_b] : {std::pair{false, true}, {true, false}, {true, true}}) {
    if (!transposing.empty() || a[flips_a ? 0 : 1] != b[flips_b ? 1 : 0] ||
        sum != Shape{a[flips_a ? 1 : 0], b[flips_b ? 0 : 1]})
      continue;
    transposing = fmt::format("transposing {} would also fit", flips_a && flips_b ? "both operands"
                                                               : flips_a          ? "the left operand"
                                                                                  : "the right operand");
  }
  if (transposing.empty()) transposing = "transposing an operand would not help";
  if (a[1] != b[0]) {
    trace.fail(
        ErrorCode::shape_mismatch,
        fmt::format("{} is multiplied by {}, but the left operand's K of {} must be the right operand's {}",
                    shape_text(a), shape_text(b), a[1], b[0]),
        fmt::format("make the right tile {}, for an accumulator of {}; {}", shape_text({a[1], b[1]}),
                    shape_text({a[0], b[1]}), transposing));
  }
  if (const Shape product{a[0], b[1]}; sum != product) {
    trace.fail(ErrorCode::shape_mismatch,
               fmt::format("the accumulator is {}, but {} times {} is {}", shape_text(sum), shape_text(a),
                           shape_text(b), shape_text(product)),
               fmt::format("make the accumulator {}; {}", shape_text(product), transposing));
  }
  if (a[1] % depth_multiple != 0) {
    trace.fail(ErrorCode::invalid_tile,
               fmt::format("the tiles' inner extent is {}, not a multiple of {}", a[1], depth_multiple),
               fmt::format("make it {}; tiles may overhang the tensor", round_up(a[1], depth_multiple)));
  }
}

void multiply(Op op, std::string_view name, const Accumulator& accumulator, const Factor& a, const Factor& b,
              SourceLocation where) {
  Trace& trace = Trace::at(where);
  const ir::ValueId cell = trace.use(accumulator);
  trace.check_changeable(cell, "Accumulator");
  trace.check_all_threads(name);
  const Side left = side_of(trace, a, name);
  const Side right = side_of(trace, b, name);
  const ir::Type sum = trace.type(cell);
  check_dtypes(trace, sum.dtype, left, right);
  check_shapes(trace, sum.shape, left.type.shape, right.type.shape,
               layout::kMmaDepthBits / bit_size(left.type.dtype));
  if (op == Op::mma_sync && is_float(left.type.dtype) && bit_size(left.type.dtype) == 8) {
    lang::require_feature(trace, &TargetLimits::has_fp8, "mma_sync of 8-bit floats",
                          "use mma(), which widens them to f16");
  }
  trace.builder().effect(op, {cell, left.value, right.value});
}

Trace& trace_for_wgmma(SourceLocation where) {
  Trace& trace = Trace::at(where);
  lang::require_feature(trace, &TargetLimits::has_wgmma, "wgmma", "use mma(), which works on every target");
  trace.check_all_threads("wgmma");
  return trace;
}

}  // namespace

lang::Side lang::side_of(Trace& trace, const Factor& factor, std::string_view operation) {
  if (const auto* value = std::get_if<const Value*>(&factor.content())) {
    const ir::ValueId tile = trace.use(**value);
    return {tile, trace.type(tile),
            fmt::format("a tile ({} {})", shape_text(trace.type(tile).shape), trace.type(tile).dtype)};
  }
  const lang::Reference reference = trace.use(*std::get<const Ref*>(factor.content()));
  ir::Builder builder = trace.builder();
  const ir::ValueId view = plain_view(trace, reference, operation, true).pack(builder);
  return {view, trace.type(view),
          (reference.fetched_from ? *reference.fetched_from : reference).describe(trace)};
}

void lang::check_dtypes(const Trace& trace, DType sum, const Side& a, const Side& b) {
  const DType left = a.type.dtype;
  const DType right = b.type.dtype;
  const auto has = [](const Family& family, DType dtype) {
    return dtype == family.first || dtype == family.second;
  };
  const Family* family = std::ranges::find_if(kFamilies, [&](const Family& each) { return has(each, left); });
  if (family == std::end(kFamilies) || !has(*family, right)) {
    trace.fail(ErrorCode::dtype_mismatch,
               fmt::format("the tensor cores multiply f16, bf16, tf32, 8-bit floats, or 8- or 4-bit "
                           "integers, each by its own kind, but were given {} and {}",
                           a.description, b.description),
               left == f32 || right == f32
                   ? "for 10 bits of precision use .as(tf32) on a Ref, or cast(value, tf32)"
                   : fmt::format("make both {}", family != std::end(kFamilies) ? left : f16));
  }
  if (sum != family->sum && sum != family->other_sum) {
    trace.fail(
        ErrorCode::dtype_mismatch,
        fmt::format("products of {} and {} cannot be summed in an accumulator of {}", left, right, sum),
        fmt::format("make the accumulator {}", family->sum));
  }
}

Accumulator::Accumulator(const Shape& shape, DType dtype, SourceLocation where) {
  Trace& trace = Trace::at(where);
  lang::check_tile_shape(trace, shape);
  if (dtype != f32 && dtype != f16 && dtype != i32) {
    trace.fail(
        ErrorCode::dtype_mismatch, fmt::format("an accumulator is f32, f16 or i32, not {}", dtype),
        fmt::format("accumulate in {}; store() converts to the output's dtype", is_float(dtype) ? f32 : i32));
  }
  const Shape fitting{round_up(shape[0], layout::kRowsPerWarp), round_up(shape.back(), 8)};
  if (fitting != shape) {
    trace.fail(ErrorCode::invalid_tile,
               fmt::format("an accumulator has a multiple of 16 rows and a multiple of 8 columns, not {}",
                           shape_text(shape)),
               fmt::format("make it {}, or {} for wgmma; tiles may overhang the tensor", shape_text(fitting),
                           shape_text({round_up(shape[0], layout::kWgmmaRows), fitting[1]})));
  }
  const ir::ValueId zeros = trace.use(full(shape, {0, where}, dtype));
  trace_ = trace.serial();
  cell_ = trace.builder().variable(zeros);
  trace.wrap(cell_);
}

Value Accumulator::value(SourceLocation where) const {
  Trace& trace = Trace::at(where);
  return trace.wrap(trace.builder().read(trace.use(*this)));
}

void Accumulator::set(Operand value) {
  Trace& trace = Trace::at(value.where());
  const ir::Type type = trace.type(trace.use(*this));
  trace.check_changeable(cell_, "Accumulator");
  const ir::ValueId contents =
      lang::broadcast_to(trace, lang::convert(trace, value, type.dtype), type.shape, "the accumulator");
  trace.builder().write(cell_, contents);
}

void mma(Accumulator& accumulator, Factor a, Factor b, SourceLocation where) {
  multiply(Op::mma, "mma", accumulator, a, b, where);
}

void take_turns(const std::function<void()>& products, SourceLocation where) {
  Trace& trace = Trace::at(where);
  if (trace.is_inside(Op::role) || std::exchange(trace.is_taking_turn, true)) {
    trace.fail(ErrorCode::misplaced_operation, "take_turns() cannot be inside a role or inside itself",
               "use sync_named() and arrive_named()");
  }
  trace.builder().effect(Op::take_turn);
  products();
  Trace::at(where).builder().effect(Op::pass_turn);
  trace.is_taking_turn = false;
}

void mma_sync(Accumulator& accumulator, Operand a, Operand b) {
  multiply(Op::mma_sync, "mma_sync", accumulator, detail::value_of(a), detail::value_of(b), a.where());
}

void wgmma(Accumulator& accumulator, Factor a, const Ref& b, SourceLocation where) {
  trace_for_wgmma(where);
  multiply(Op::mma_async, "wgmma", accumulator, a, b, where);
}

void wgmma_fence(SourceLocation where) { trace_for_wgmma(where).builder().effect(Op::wgmma_fence); }
void wgmma_commit(SourceLocation where) { trace_for_wgmma(where).builder().effect(Op::wgmma_commit); }

void wgmma_wait(int pending, SourceLocation where) {
  Trace& trace = trace_for_wgmma(where);
  trace.builder().effect(Op::wgmma_wait, {},
                         lang::in_range(trace, pending, 0, 7, "the count of pending groups"));
}

}  // namespace smalt
