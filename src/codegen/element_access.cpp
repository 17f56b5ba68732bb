// Loads, stores and atomics with an address for each element.

#include "codegen/element_access.h"

#include "codegen/tile_access.h"

namespace smalt::codegen {
namespace {

using ir::Op;
using Kind = Term::Kind;

std::string space_of(const ir::Function& function, const ir::Access& access) {
  constexpr std::array kOrderings{".relaxed", ".acquire", ".release", ".acq_rel"};
  const bool is_shared = access.argument == ir::kShared;
  const std::string_view space = !is_shared ? ".global" : access.is_remote ? ".shared::cluster" : ".shared";
  if (!access.ordering) return std::string(space);
  return fmt::format("{}{}{}", kOrderings.at(static_cast<int>(*access.ordering)),
                     !is_shared                           ? ".gpu"
                     : function.launch.cluster_blocks > 1 ? ".cluster"
                                                          : ".cta",
                     space);
}

std::string atomic_form(Atomic atomic, DType dtype) {
  constexpr std::array kNames{"add", "min", "max", "and", "or", "xor", "exch", "cas"};
  const std::string_view name = kNames.at(static_cast<int>(atomic));
  if (atomic >= Atomic::bit_and) return fmt::format("{}.b{}", name, bit_size(dtype));
  if (bit_size(dtype) == 16) return fmt::format("add.noftz.{}", ptx_type(dtype));
  return fmt::format("{}.{}", name, ptx_type(atomic == Atomic::add && dtype == i64 ? u64 : dtype));
}

void update(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  const auto& access = operation.as<ir::Access>();
  const DType dtype = emitter.function[operation.operands[2]].type.dtype;
  const Kind kind = bit_size(dtype) == 16 ? Kind::b16 : register_kind(dtype);
  // `red` has no result, and so need not wait for one.
  const bool returns = operation.result != ir::kNoValue || access.atomic >= Atomic::exchange ||
                       access.ordering == Ordering::acquire || access.ordering == Ordering::acquire_release;
  const std::string form = space_of(emitter.function, access) + '.' + atomic_form(access.atomic, dtype);
  Elements results;
  for (const Term& is_active : active_elements(emitter, operation.operands[0], operation.operands[1], true)) {
    const size_t index = results.size();
    std::string operands =
        fmt::format("[{}]", out.in_register(emitter.element(operation.operands[0], index).term));
    for (ir::ValueId value : std::span(operation.operands).subspan(2)) {
      const Element element = emitter.element(value, index);
      const Term word = out.in_register(element.term, register_kind(dtype));
      operands += fmt::format(", {}", kind == Kind::b16 ? out.split(word).at(element.slot) : word);
    }
    if (!returns) {
      out.emit("{}red{} {}", Guard{is_active}, form, operands);
      results.emplace_back();
      continue;
    }
    const Term before = out.in_register(Term::of(0), kind);
    out.emit("{}atom{} {}, {}", Guard{is_active}, form, before, operands);
    results.push_back({kind == Kind::b16 ? out.join(before, before) : before});
  }
  if (operation.result != ir::kNoValue) emitter.define(operation.result, std::move(results));
}

void load_or_store(Emitter& emitter, const ir::Operation& operation) {
  Writer& out = emitter.out;
  const auto& access = operation.as<ir::Access>();
  const bool is_store = operation.op == Op::store_at;
  const DType dtype = emitter.function[is_store ? operation.operands[2] : operation.result].type.dtype;
  const bool is_plain = access.argument != ir::kShared && !access.ordering;
  const auto [hint, policy] = emitter.cache_hint(is_plain ? access.cache : Cache::normal);
  const std::string form =
      fmt::format("{}{}{}.b{}", space_of(emitter.function, access),
                  is_plain && !is_store && emitter.function.launch.is_constant(access.argument) ? ".nc" : "",
                  hint, bit_size(dtype));
  Elements moved;
  for (const Term& is_active :
       active_elements(emitter, operation.operands[0], operation.operands[1], is_store)) {
    const Term address = out.in_register(emitter.element(operation.operands[0], moved.size()).term);
    const Term value = out.in_register(
        is_store ? emitter.low_bits(dtype, emitter.element(operation.operands[2], moved.size()))
                 : Term::of(0),
        register_kind(dtype));
    if (is_store) out.emit("{}st{} [{}], {}{}", Guard{is_active}, form, address, value, policy);
    if (!is_store) out.emit("{}ld{} {}, [{}]{}", Guard{is_active}, form, value, address, policy);
    moved.push_back({value});
  }
  if (!is_store) emitter.define(operation.result, std::move(moved));
}

}  // namespace

std::vector<Term> active_elements(Emitter& emitter, ir::ValueId shaped, ir::ValueId mask, bool only_once) {
  Writer& out = emitter.out;
  const Layout* layout = emitter.function[shaped].layout.get();
  std::optional<Bounds> bounds;
  if (layout != nullptr) bounds.emplace(emitter, *layout, emitter.thread_position(*layout));
  const Term is_chosen = only_once ? emitter.is_first_copy(shaped) : Term::of(1);
  std::vector<Term> active;
  for (int index = 0; index < emitter.element_count(shaped); ++index) {
    Term wanted = emitter.element(mask, index).term;
    if (wanted == Term::of(0)) wanted = out.in_register(wanted, Kind::predicate);
    active.push_back(out.both(out.both(is_chosen, wanted),
                              bounds ? bounds->is_inside(layout->register_position(index)) : Term::of(1)));
  }
  return active;
}

bool emit_element_access(Emitter& emitter, const ir::Operation& operation) {
  switch (operation.op) {
    case Op::load_at:
    case Op::store_at: load_or_store(emitter, operation); break;
    case Op::atomic_at: update(emitter, operation); break;
    default: return false;
  }
  return true;
}

}  // namespace smalt::codegen
