#include "codegen/emitter.h"

namespace smalt::codegen {
namespace {

using ir::Op;
using Kind = Term::Kind;

/// Copies the value `source` into `destination`, which came from `Emitter::allocate`.
void copy(Emitter& emitter, const Elements& destination, ir::ValueId source) {
  const DType dtype = emitter.function[source].type.dtype;
  const Elements& held = emitter.elements(source);
  const size_t step = byte_size(dtype) == 2 ? 2 : 1;
  for (size_t index = 0; index < held.size(); index += step) {
    const Term word =
        step == 1 ? held[index].term : emitter.pair(held[index], held[std::min(index + 1, held.size() - 1)]);
    emitter.out.move(destination[index].term, word);
  }
}

/// A cell's first value and each read of one get registers of their own; the assembler drops needless moves.
void define_copy(Emitter& emitter, const ir::Operation& operation) {
  Elements made = emitter.allocate(emitter.function[operation.result].type.dtype,
                                   emitter.element_count(operation.result));
  copy(emitter, made, operation.operands[0]);
  emitter.define(operation.result, std::move(made));
}

void loop(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  const Term index = out.fresh(Kind::b32);
  const Term end = emitter.scalar(operation.operands[1]);
  const int top = out.fresh_label();
  const int after = out.fresh_label();
  emitter.define(operation.result, index);
  out.move(index, emitter.scalar(operation.operands[0]));
  out.emit("{}bra $L{}", Guard{out.compute(Kind::predicate, "setp.ge.s32", {index, end})}, after);
  out.place_label(top);
  out.emit(".pragma \"nounroll\"");  // A tile's worth of work is enough for one trip.
  emit_region(emitter, operation.body);
  out.locate(operation.where);
  out.emit("add.s32 {0}, {0}, {1}", index, emitter.scalar(operation.operands[2]));
  out.emit("{}bra $L{}", Guard{out.compute(Kind::predicate, "setp.lt.s32", {index, end})}, top);
  out.place_label(after);
}

void when(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  const int after = out.fresh_label();
  out.emit("@!{} bra $L{}", out.in_register(emitter.scalar(operation.operands[0]), Kind::predicate), after);
  emit_region(emitter, operation.body);
  out.place_label(after);
}

}  // namespace

bool emit_control(Emitter& emitter, const ir::Operation& operation) {
  switch (operation.op) {
    case Op::variable:
    case Op::read: define_copy(emitter, operation); break;
    case Op::write: copy(emitter, emitter.elements(operation.operands[0]), operation.operands[1]); break;
    case Op::loop: loop(emitter, operation); break;
    case Op::when: when(emitter, operation); break;
    case Op::exit: emitter.out.emit("ret"); break;
    case Op::parameter:
      emitter.define(operation.result, emitter.parameter(std::get<ir::Parameter>(operation.attribute)));
      break;
    case Op::thread_index: emitter.define(operation.result, emitter.thread_index); break;
    case Op::warp_index: emitter.define(operation.result, emitter.warp_index); break;
    case Op::block_index: emitter.define(operation.result, emitter.out.named("%ctaid.x")); break;
    case Op::block_count: emitter.define(operation.result, emitter.out.named("%nctaid.x")); break;
    case Op::cluster_rank: emitter.define(operation.result, emitter.out.named("%cluster_ctarank")); break;
    default: return false;
  }
  return true;
}

}  // namespace smalt::codegen
