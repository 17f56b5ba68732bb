#include <utility>

#include "codegen/emitter.h"

namespace smalt::codegen {
namespace {

using ir::Op;
using Kind = Term::Kind;

/// Copies the value `source` into `destination`, which came from `Emitter::allocate`.
void copy(Emitter& emitter, const Elements& destination, ir::ValueId source) {
  const DType dtype = emitter.function[source].type.dtype;
  const Elements& held = emitter.elements(source);
  const size_t slots = slots_of(dtype);
  for (size_t index = 0; index < held.size(); index += slots) {
    emitter.out.move(destination[index].term,
                     slots == 1 ? held[index].term
                                : emitter.words(dtype, std::span(held).subspan(
                                                           index, std::min(slots, held.size() - index)))[0]);
  }
}

/// A cell's first value and each read of one get registers of their own; the assembler drops needless moves.
void define_copy(Emitter& emitter, const ir::Operation& operation) {
  Elements made = emitter.allocate(emitter.function[operation.result].type.dtype,
                                   emitter.element_count(operation.result));
  if (!operation.operands.empty()) copy(emitter, made, operation.operands[0]);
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
  const Term step = emitter.scalar(operation.operands[2]);
  // A long step could carry the index past 2^31, so what is left is compared first.
  const bool may_wrap = step != Term::of(1);
  Term has_more;
  if (may_wrap)
    has_more = out.compute(Kind::predicate, "setp.gt.u32", {out.compute32("sub.s32", {end, index}), step});
  out.emit("add.s32 {0}, {0}, {1}", index, step);
  if (!may_wrap) has_more = out.compute(Kind::predicate, "setp.lt.s32", {index, end});
  out.emit("{}bra $L{}", Guard{has_more}, top);
  out.place_label(after);
}

void repeat(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  const int top = out.fresh_label();
  const int outer_exit = std::exchange(emitter.exit_label, out.fresh_label());
  out.place_label(top);
  emit_region(emitter, operation.body);
  out.locate(operation.where);
  out.emit("bra $L{}", top);
  out.place_label(std::exchange(emitter.exit_label, outer_exit));
}

void branch_unless(Writer& out, Term condition, int label) {
  out.emit("@!{} bra $L{}", out.in_register(condition, Kind::predicate), label);
}

void one_thread(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  const int after = out.fresh_label();
  const auto skip_unless_zero = [&](Term number) {
    branch_unless(out, out.compute(Kind::predicate, "setp.eq.s32", {number, Term::of(0)}), after);
  };
  if (operation.number() == 0 && emitter.warps.count > 1) skip_unless_zero(emitter.warp_index);
  if (emitter.function.limits()
          .has_tma()) {  // This shows the assembler that one lane is left, so TMA needs no loop over lanes.
    const Term is_elected = out.fresh(Kind::predicate);
    out.emit("elect.sync _|{}, -1", is_elected);
    branch_unless(out, is_elected, after);
  } else {
    skip_unless_zero(out.remainder(emitter.thread_index, kWarpSize));
  }
  emitter.is_in_one_thread = true;
  emit_region(emitter, operation.body);
  emitter.is_in_one_thread = false;
  out.place_label(after);
}

void role(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  const auto& warps = operation.as<ir::Warps>();
  const int after = out.fresh_label();
  const Term block_warp =
      std::exchange(emitter.warp_index, out.add(emitter.warp_index, Term::of(-warps.first)));
  const Term block_thread =
      std::exchange(emitter.thread_index, out.add(emitter.thread_index, Term::of(-warps.first * kWarpSize)));
  emitter.unassigned_warps -= warps.count;
  if (emitter.unassigned_warps > 0)
    branch_unless(
        out, out.compute(Kind::predicate, "setp.lt.u32", {emitter.warp_index, Term::of(warps.count)}), after);
  if (const int at_launch = emitter.function.registers_at_launch;
      warps.registers != 0 && warps.registers != at_launch) {
    out.emit("setmaxnreg.{}.sync.aligned.u32 {}", warps.registers > at_launch ? "inc" : "dec",
             warps.registers);
  }
  emitter.warps = warps;
  emit_region(emitter, operation.body);
  if (emitter.unassigned_warps > 0) out.emit("ret");
  out.place_label(after);
  ++emitter.role_barrier;
  emitter.warp_index = block_warp;
  emitter.thread_index = block_thread;
}

void when(Emitter& emitter, const ir::Operation& operation) {
  const int after = emitter.out.fresh_label();
  branch_unless(emitter.out, emitter.scalar(operation.operands[0]), after);
  emit_region(emitter, operation.body);
  emitter.out.place_label(after);
}

}  // namespace

bool emit_control(Emitter& emitter, const ir::Operation& operation) {
  switch (operation.op) {
    case Op::variable:
    case Op::read: define_copy(emitter, operation); break;
    case Op::write: copy(emitter, emitter.elements(operation.operands[0]), operation.operands[1]); break;
    case Op::loop: loop(emitter, operation); break;
    case Op::when: when(emitter, operation); break;
    case Op::repeat: repeat(emitter, operation); break;
    case Op::break_unless:
      branch_unless(emitter.out, emitter.scalar(operation.operands[0]), emitter.exit_label);
      break;
    case Op::one_thread: one_thread(emitter, operation); break;
    case Op::role: role(emitter, operation); break;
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
