#include "codegen/emitter.h"

namespace smalt::codegen {
namespace {

using ir::Op;
using Kind = Term::Kind;

void copy(Emitter& emitter, const ir::Operation& operation) {
  constexpr std::array kReductions{".add", ".min", ".max", ".and", ".or", ".xor"};
  Writer& out = emitter.out;
  const auto& form = operation.as<ir::Tma>();
  const auto operand = [&](size_t index) { return emitter.scalar(operation.operands[index]); };
  std::vector<Term> coordinates;
  for (size_t index = operation.op == Op::tma_load    ? 3
                      : operation.op == Op::tma_store ? 2
                                                      : 1;
       index < operation.operands.size(); ++index) {
    coordinates.push_back(out.in_register(operand(index)));
  }
  const size_t rank = form.has_four_rows ? 2 : coordinates.size();
  const std::string box = fmt::format("[{}, {}]", operand(0), Braced{coordinates});
  const auto [hint, policy] = emitter.cache_hint(form.cache);
  if (operation.op == Op::tma_prefetch)
    return out.emit("cp.async.bulk.prefetch.tensor.{}d.L2.global{} {}{}", rank, hint, box, policy);
  if (operation.op == Op::tma_store) {
    return out.emit("cp{}.async.bulk.tensor.{}d.global.shared::cta{}{}.bulk_group{} {}, [{}]{}",
                    form.reduction ? ".reduce" : "", rank,
                    form.reduction ? kReductions.at(static_cast<int>(*form.reduction)) : "",
                    form.has_four_rows ? ".tile::scatter4" : "", hint, box, operand(1), policy);
  }
  const std::string mask =
      form.multicast_mask != 0
          ? fmt::format(", {}", out.in_register(Term::of(form.multicast_mask), Kind::b16))
          : "";
  // Without clusters in hardware, the assembler makes a call out of the form that could name another block.
  const bool is_own_block = !emitter.function.limits().has_multicast();
  out.emit(
      "cp.async.bulk.tensor.{}d.shared::{}.global{}.mbarrier::complete_tx::bytes{}{}{} [{}], {}, [{}]{}{}",
      rank, is_own_block ? "cta" : "cluster", form.has_four_rows ? ".tile::gather4" : "",
      mask.empty() ? "" : ".multicast::cluster", form.is_leader_tracked ? ".cta_group::2" : "", hint,
      operand(1), box, operand(2), mask, policy);
}

/// One warp copies the parameter's map to shared memory, changes it there, and publishes it.
void edit_map(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  out.require_version(83);
  const Term staging = emitter.scalar(operation.operands[0]);
  const Term lane = out.remainder(emitter.thread_index, kWarpSize);
  const Term source = out.compute(Kind::b64, "mad.wide.u32",
                                  {lane, Term::of(4), emitter.parameter(operation.as<ir::Parameter>())});
  const Term word = out.fresh(Kind::b32);
  out.emit("ld.b32 {}, [{}]", word, source);
  out.emit("st.shared.b32 [{}], {}", out.multiply_add(lane, 4, staging), word);
  out.emit("bar.warp.sync -1");
  const Guard first_lane{out.compute(Kind::predicate, "setp.eq.s32", {lane, Term::of(0)})};
  out.emit("{}tensormap.replace.tile.global_address.shared::cta.b1024.b64 [{}], {}", first_lane, staging,
           emitter.scalar(operation.operands[2]));
  for (size_t index = 3; index < operation.operands.size(); ++index) {
    out.emit("{}tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [{}], {}, {}", first_lane, staging,
             index - 3, out.in_register(emitter.scalar(operation.operands[index])));
  }
  out.emit("bar.warp.sync -1");
  out.emit(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [{}], [{}], "
      "128",
      emitter.scalar(operation.operands[1]), staging);
}

}  // namespace

bool emit_tma(Emitter& emitter, const ir::Operation& operation) {
  switch (operation.op) {
    case Op::tma_load:
    case Op::tma_store:
    case Op::tma_prefetch: copy(emitter, operation); break;
    case Op::edit_tensor_map: edit_map(emitter, operation); break;
    default: return false;
  }
  return true;
}

}  // namespace smalt::codegen
