// Blackwell's tensor memory, its products, and cluster launch control.

#include <bit>
#include <set>

#include "codegen/emitter.h"
#include "layout/algebra.h"

namespace smalt::codegen {
namespace {

using ir::Op;
using Kind = Term::Kind;

/// Moves a tile in one of `layout::tensor_tile`'s layouts, or a left operand's.
class Transfer {
 public:
  Transfer(Emitter& emitter, const ir::Operation& operation)
      : emitter_(emitter),
        is_store_(operation.op == Op::tensor_store),
        tile_(is_store_ ? operation.operands[0] : operation.result),
        layout_(*emitter.function[tile_].layout),
        memory_(operation.as<ir::TensorAccess>().memory),
        address_(warp_address(emitter.scalar(operation.operands.back()))) {
    const Digit lane = layout_.threads().front();
    by_rows_ = lane.axis == 0;
    run_ = by_rows_ ? memory_.packing : lane.stride;
    elements_ = is_store_ ? emitter.elements(tile_) : Elements(layout_.register_count());
  }

  void emit() {
    constexpr int kMostRegisters = 64;
    std::set<int64_t> rows;
    int64_t columns = 0;
    for (int index = 0; index < layout_.register_count(); ++index) {
      const Shape position = layout_.register_position(index);
      if (by_rows_ || position[0] % 16 == 0) rows.insert(position[0]);
      if (position[0] == 0) ++columns;
    }
    const int64_t units = columns / run_;
    const int64_t most = kMostRegisters / (run_ / memory_.packing * (by_rows_ ? 1 : 2));
    for (int64_t row : rows) {
      for (int64_t unit = 0, count = 0; unit < units; unit += count) {
        count = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min(units - unit, most))));
        move(row, unit, count);
      }
    }
    if (is_store_) return;
    emitter_.out.emit("tcgen05.wait::ld.sync.aligned");
    emitter_.define(tile_, std::move(elements_));
  }

 private:
  Term warp_address(Term address) const {
    Digits warps = layout::lanes_and_warps(layout_).second;
    for (int weight = 1; const std::optional<Digit> bit = layout::take_digit(warps, 2); weight *= 2) {
      Shape position(2);
      position[bit->axis] = bit->stride;
      const Term is_set = emitter_.out.remainder(emitter_.out.divide(emitter_.warp_index, weight), 2);
      address = emitter_.out.multiply_add(is_set, memory_.address_of(position), address);
    }
    return address;
  }

  /// One instruction: `count` units of columns, in each of which a thread has one run of its row or rows.
  void move(int64_t row, int64_t first_unit, int64_t count) {
    Writer& out = emitter_.out;
    const int64_t width = by_rows_ ? run_ : 4 * run_;
    std::vector<Term> words;
    for (int64_t unit = first_unit; unit < first_unit + count; ++unit) {
      for (int64_t below = 0; below <= (by_rows_ ? 0 : 8); below += 8) {
        for (int64_t cell = 0; cell < run_; cell += memory_.packing)
          words.push_back(word({row + below, unit * width + cell}));
      }
    }
    const std::string form = fmt::format("sync.aligned.{}.x{}.b32",
                                         by_rows_                  ? "32x32b"
                                         : run_ == memory_.packing ? "16x128b"
                                                                   : "16x256b",
                                         count);
    const Term address = out.add(address_, Term::of(memory_.address_of({row, first_unit * width})));
    if (is_store_) {
      out.emit("tcgen05.st.{} [{}], {}", form, address, Braced{words});
    } else {
      out.emit("tcgen05.ld.{} {}, [{}]", form, Braced{words}, address);
    }
  }

  /// The register of the cell that starts at `position`.
  Term word(Shape position) {
    const Term fresh = is_store_ ? Term() : emitter_.out.fresh(Kind::b32);
    Elements held;
    for (int slot = 0; slot < memory_.packing; ++slot, ++position[1]) {
      Element& element = elements_[layout_.register_at(position)];
      if (!is_store_) element = {fresh, slot};
      held.push_back(element);
    }
    return is_store_ ? emitter_.out.in_register(emitter_.words(emitter_.function[tile_].type.dtype, held)[0])
                     : fresh;
  }

  Emitter& emitter_;
  bool is_store_;
  ir::ValueId tile_;
  const Layout& layout_;
  layout::TensorLayout memory_;
  Term address_;
  bool by_rows_;
  int64_t run_;
  Elements elements_;
};

void multiply(Emitter& emitter, const ir::Operation& operation, int blocks) {
  Writer& out = emitter.out;
  const auto& kind = operation.as<ir::Tcgen05Kind>();
  if (kind.name.starts_with("mxf4nvf4")) out.require_version(87);
  const size_t descriptor = kind.is_sparse ? 4 : 3;
  std::string operands;
  for (size_t index = 0; index < operation.operands.size(); ++index) {
    const DType dtype = emitter.function[operation.operands[index]].type.dtype;
    const Term term = out.in_register(emitter.scalar(operation.operands[index]), register_kind(dtype));
    operands += index == 0 ? "" : ", ";
    operands += dtype == i32 && index != descriptor ? fmt::format("[{}]", term) : fmt::format("{}", term);
  }
  out.emit("tcgen05.mma{}.cta_group::{}.kind::{} {}", kind.is_sparse ? ".sp" : "", blocks, kind.name,
           operands);
}

void commit(Emitter& emitter, const ir::Operation& operation, int blocks) {
  Writer& out = emitter.out;
  std::string mask;
  if (operation.number() != 0) {
    const Term pair =
        emitter.function.launch.cluster_blocks == 2
            ? Term::of(3)
            : out.compute32(
                  "shl.b32",
                  {Term::of(3), out.compute32("and.b32", {out.named("%cluster_ctarank"), Term::of(~1)})});
    mask = fmt::format(", {}", pair.is_register() ? out.split(pair)[0] : out.in_register(pair, Kind::b16));
  }
  out.emit("tcgen05.commit.cta_group::{}.mbarrier::arrive::one.shared::cluster{}.b64 [{}]{}", blocks,
           mask.empty() ? "" : ".multicast::cluster", emitter.scalar(operation.operands[0]), mask);
}

Term stolen_block(Emitter& emitter, Term address) {
  Writer& out = emitter.out;
  const std::array halves{out.fresh(Kind::b64), out.fresh(Kind::b64)};
  const Term has_one = out.fresh(Kind::predicate);
  const Term block = out.in_register(Term::of(-1));
  out.emit("ld.shared.v2.b64 {}, [{}]", Braced{halves}, address);
  out.emit_scope(
      fmt::format("  .reg .b128 answer;\n  mov.b128 answer, {0};\n  "
                  "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 {1}, answer;\n"
                  "  @{1} clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 {2}, answer;",
                  Braced{halves}, has_one, block));
  return block;
}

}  // namespace

bool emit_tcgen05(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  const int blocks = emitter.function.is_collective ? 2 : 1;
  const auto operand = [&](size_t index) { return emitter.scalar(operation.operands[index]); };
  switch (operation.op) {
    case Op::tensor_load:
    case Op::tensor_store: Transfer(emitter, operation).emit(); break;
    case Op::tcgen05_mma: multiply(emitter, operation, blocks); break;
    case Op::tcgen05_commit: commit(emitter, operation, blocks); break;
    case Op::tcgen05_copy:
      out.emit("tcgen05.cp.cta_group::{}.{} [{}], {}", blocks, operation.as<std::string>(), operand(0),
               operand(1));
      break;
    case Op::tensor_allocate:
      out.emit("tcgen05.alloc.cta_group::{}.sync.aligned.shared::cta.b32 [{}], {}", blocks, operand(0),
               operation.number());
      out.emit("tcgen05.relinquish_alloc_permit.cta_group::{}.sync.aligned", blocks);
      break;
    case Op::tensor_locate: {
      const Term address = out.fresh(Kind::b32);
      out.emit("ld.shared.b32 {}, [{}]", address, operand(0));
      emitter.tensor_start = emitter.shuffle("idx", address, Term::of(0));  // So that it counts as uniform.
      break;
    }
    case Op::tensor_base: emitter.define(operation.result, emitter.tensor_start); break;
    case Op::tensor_free:
      out.emit("tcgen05.dealloc.cta_group::{}.sync.aligned.b32 {}, {}", blocks, emitter.tensor_start,
               operation.number());
      break;
    case Op::try_steal:
      out.emit(
          "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes{}.b128 [{}], [{}]",
          emitter.function.launch.cluster_blocks > 1 ? ".multicast::cluster::all" : "", operand(0),
          operand(1));
      break;
    case Op::stolen_block: emitter.define(operation.result, stolen_block(emitter, operand(0))); break;
    default: return false;
  }
  return true;
}

}  // namespace smalt::codegen
