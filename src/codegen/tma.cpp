#include "codegen/emitter.h"

namespace smalt::codegen {

bool emit_tma(Emitter& emitter, const ir::Operation& operation) {
  if (operation.op != ir::Op::tma_load && operation.op != ir::Op::tma_store) return false;
  Writer& out = emitter.out;
  const bool is_load = operation.op == ir::Op::tma_load;
  const Term map = emitter.scalar(operation.operands[0]);
  const Term address = emitter.scalar(operation.operands[1]);
  std::vector<Term> coordinates;
  for (ir::ValueId coordinate : std::span(operation.operands).subspan(is_load ? 3 : 2)) {
    coordinates.push_back(out.in_register(emitter.scalar(coordinate)));
  }
  if (!is_load) {
    out.emit("cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group [{}, {}], [{}]", coordinates.size(), map,
             Braced{coordinates}, address);
    return true;
  }
  const bool is_multicast = operation.number() != 0;
  const std::string mask =
      is_multicast ? fmt::format(", {}", out.in_register(Term::of(operation.number()), Term::Kind::b16)) : "";
  out.emit(
      "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes{} [{}], [{}, {}], [{}]{}",
      coordinates.size(), is_multicast ? ".multicast::cluster" : "", address, map, Braced{coordinates},
      emitter.scalar(operation.operands[2]), mask);
  return true;
}

}  // namespace smalt::codegen
