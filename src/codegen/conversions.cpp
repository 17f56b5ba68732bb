// Changes of register layout, by shuffles or through shared memory.

#include <map>

#include "codegen/tile_access.h"
#include "layout/algebra.h"
#include "layout/conversion.h"
#include "support/diagnostics.h"

namespace smalt::codegen {
namespace {

using Kind = Term::Kind;

/// The number that `digits` give a position. Of the threads that hold copies, that is the one most like this.
Term number_at(Emitter& emitter, const Digits& digits, const std::vector<Term>& position) {
  Writer& out = emitter.out;
  Term number = Term::of(0);
  int weight = 1;
  for (const Digit& digit : digits) {
    const Term value = digit.axis == Digit::kReplicated
                           ? emitter.thread_digit(weight, digit.extent)
                           : out.remainder(out.divide(position[digit.axis], digit.stride), digit.extent);
    number = out.multiply_add(value, weight, number);
    weight *= digit.extent;
  }
  return number;
}

Elements exchange_in_warps(Emitter& emitter, DType dtype, const Elements& held, const Layout& from,
                           const Layout& to) {
  Writer& out = emitter.out;
  const std::optional<layout::WarpExchange> plan = layout::plan_exchange(from, to);
  if (!plan) internal_error("a conversion between warps has no shared memory");
  const std::vector<int>& choices = plan->first_registers;
  const std::vector<Term> first = plan->is_renaming() ? std::vector<Term>() : emitter.thread_position(to);
  const Term first_thread = plan->is_renaming() ? Term() : number_at(emitter, from.threads(), first);
  std::vector<Term> is_chosen(choices.size());
  for (size_t choice = 1; choice < choices.size(); ++choice) {
    is_chosen[choice] = out.compute(Kind::predicate, "setp.eq.s32",
                                    {number_at(emitter, from.registers(), first), Term::of(choices[choice])});
  }

  std::map<std::pair<int64_t, int>, Term>
      fetched;  // By register and distance, so that neighbours share a shuffle.
  const auto fetch = [&](Element element, int further_thread) {
    if (!element.term.is_register() || (plan->stays_in_lane && further_thread == 0)) return element;
    const auto [word, is_new] = fetched.try_emplace({element.term.value, further_thread});
    if (is_new)
      word->second = emitter.shuffle(
          "idx", element.term, out.remainder(out.add(first_thread, Term::of(further_thread)), kWarpSize));
    return Element{word->second, element.slot};
  };
  Elements converted;
  for (const auto& [further_thread, further_register] : plan->sources) {
    Element& element = converted.emplace_back(fetch(held[choices[0] + further_register], further_thread));
    for (size_t choice = 1; choice < choices.size(); ++choice) {
      Element other = fetch(held[choices[choice] + further_register], further_thread);
      if (other.slot != element.slot)
        std::tie(other, element) =
            std::pair{Element{emitter.low_bits(dtype, other)}, Element{emitter.low_bits(dtype, element)}};
      const Kind kind = register_kind(dtype);
      element.term = out.compute(
          kind, kind == Kind::b64 ? "selp.b64" : "selp.b32",
          {out.in_register(other.term, kind), out.in_register(element.term, kind), is_chosen[choice]});
    }
  }
  return converted;
}

/// The thread's part of an address is worked out once; a register's part flips banks and adds an immediate. A
/// register whose position could carry into the thread's gets a base of its own.
class ScratchAddressing {
 public:
  ScratchAddressing(Writer& out, const layout::ScratchLayout& scratch, Term buffer, const Digits& threads,
                    std::vector<Term> first)
      : out_(out), scratch_(scratch), buffer_(buffer), threads_(threads), first_(std::move(first)) {}

  Address operator()(Shape position) {
    Shape carried(position.size());
    for (int axis = 0; axis < std::ssize(position); ++axis) {
      const int64_t within = position[axis] % (int64_t{1} << scratch_.bit_masks(axis).size());
      if ((within & layout::possible_bits(threads_, axis)) != 0) position[axis] -= carried[axis] = within;
    }
    const int64_t offset = scratch_.offset_of(position);
    const int64_t flipped = offset & scratch_.bank_mask();
    const auto [base, is_new] = bases_.try_emplace({carried, flipped});
    if (is_new) {
      const auto [block, within] = place_of(carried);
      base->second = out_.add(block, out_.compute32("xor.b32", {within, Term::of(flipped)}));
    }
    return {base->second, offset - flipped};
  }

 private:
  /// The address of the block that holds the position this far from the thread's first, and the offset in it.
  std::pair<Term, Term> place_of(const Shape& distance) {
    const auto [place, is_new] = places_.try_emplace(distance, buffer_, Term::of(0));
    auto& [block, within] = place->second;
    for (int axis = 0; is_new && axis < std::ssize(first_); ++axis) {
      if (!first_[axis].is_register()) continue;
      const Term position = out_.add(first_[axis], Term::of(distance[axis]));
      const std::vector<int>& masks = scratch_.bit_masks(axis);
      block = out_.multiply_add(out_.divide(position, 1 << masks.size()), scratch_.block_stride(axis), block);
      for (int bit = 0; bit < std::ssize(masks); ++bit) {
        if (distance[axis] == 0 && (layout::possible_bits(threads_, axis) >> bit & 1) == 0) continue;
        const Term is_set = out_.compute32("bfe.u32", {position, Term::of(bit), Term::of(1)});
        within = out_.compute32("xor.b32", {out_.multiply_add(is_set, masks[bit], Term::of(0)), within});
      }
    }
    return place->second;
  }

  Writer& out_;
  const layout::ScratchLayout& scratch_;
  Term buffer_;
  const Digits& threads_;
  std::vector<Term> first_;
  std::map<Shape, std::pair<Term, Term>> places_;
  std::map<std::pair<Shape, int64_t>, Term> bases_;
};

Elements exchange_in_memory(Emitter& emitter, const ir::Operation& operation) {
  const ir::Function& function = emitter.function;
  const ir::ValueId source = operation.operands[0];
  const DType dtype = function[source].type.dtype;
  const layout::ScratchLayout scratch(*function[source].layout, *function[operation.result].layout,
                                      bit_size(dtype));
  const DType stored = scratch.element_bytes() == byte_size(dtype) ? dtype : i32;
  const auto with_access = [&](ir::ValueId tile, auto move) {
    const std::vector<Term> first = emitter.thread_position(*function[tile].layout);
    Bounds bounds(emitter, *function[tile].layout, first);
    return move(TileAccess{emitter, tile, stored, scratch.vector_bytes() / scratch.element_bytes(), bounds,
                           ScratchAddressing(emitter.out, scratch, emitter.scalar(operation.operands[1]),
                                             function[tile].layout->threads(), first),
                           ".shared"});
  };
  Elements held = emitter.elements(source);
  for (Element& element : held)
    element = stored == dtype ? element : Element{emitter.low_bits(dtype, element)};
  with_access(source, [&](const TileAccess& access) { access.store(held); });
  emitter.sync_role();
  return with_access(operation.result, [](const TileAccess& access) { return access.load(); });
}

}  // namespace

bool emit_conversion(Emitter& emitter, const ir::Operation& operation) {
  if (operation.op != ir::Op::convert_layout) return false;
  const ir::ValueInfo& source = emitter.function[operation.operands[0]];
  emitter.define(operation.result,
                 operation.operands.size() == 2
                     ? exchange_in_memory(emitter, operation)
                     : exchange_in_warps(emitter, source.type.dtype, emitter.elements(operation.operands[0]),
                                         *source.layout, *emitter.function[operation.result].layout));
  return true;
}

}  // namespace smalt::codegen
