#include "codegen/emitter.h"
#include "layout/fragments.h"
#include "support/diagnostics.h"

namespace smalt::codegen {
namespace {

Term descriptor(Writer& out, Term low_word, int64_t high_word) {
  const std::array words{low_word, out.in_register(Term::of(high_word))};
  const Term whole = out.fresh(Term::Kind::b64);
  out.emit("mov.b64 {}, {}", whole, Braced{words});
  return whole;
}

}  // namespace

// The accumulator's cell keeps the same registers throughout, or the assembler would serialise the
// instructions.
bool emit_wgmma(Emitter& emitter, const ir::Operation& operation) {
  if (operation.op == ir::Op::descriptor) {
    emitter.define(operation.result,
                   descriptor(emitter.out, emitter.scalar(operation.operands[0]), operation.number()));
    return true;
  }
  if (operation.op != ir::Op::wgmma) return false;
  Writer& out = emitter.out;
  const auto& form = std::get<ir::WgmmaForm>(operation.attribute);
  const ir::Type& sum = emitter.function[operation.operands[0]].type;
  const int64_t per_band = sum.shape[1] / 2;
  const std::vector<Term> registers = emitter.words(
      sum.dtype, std::span(emitter.elements(operation.operands[0])).subspan(form.band * per_band, per_band));
  const Term a = emitter.scalar(operation.operands[1]);
  const Term b = emitter.scalar(operation.operands[2]);
  out.emit("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{3} {4}, {5}, {6}, 1, 1, 1, {7:d}, {8:d}",
           sum.shape[1], layout::kWgmmaDepthBytes / byte_size(form.input), sum.dtype, form.input,
           Braced{registers}, a, b, form.is_a_transposed, form.is_b_transposed);
  return true;
}

}  // namespace smalt::codegen
