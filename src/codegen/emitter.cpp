#include "codegen/emitter.h"

#include <algorithm>

#include "support/tensor_map.h"

namespace smalt::codegen {

using Kind = Term::Kind;

Kind register_kind(DType dtype) {
  if (dtype == boolean) return Kind::predicate;
  return byte_size(dtype) == 8 ? Kind::b64 : Kind::b32;
}

int slots_of(DType dtype) { return dtype == boolean ? 1 : std::max(32 / bit_size(dtype), 1); }

std::string ptx_type(DType dtype) {
  return is_float(dtype) ? std::string(name_of(dtype))
                         : fmt::format("{}{}", is_unsigned(dtype) ? 'u' : 's', bit_size(dtype));
}

const Elements& Emitter::elements(ir::ValueId value) {
  const ir::ValueInfo& info = function[value];
  if (info.constant && elements_[value].empty()) {
    const DType dtype = info.type.dtype;
    define(value, Term{dtype == f64                    ? Kind::double_bits
                       : dtype == f32 || dtype == tf32 ? Kind::float_bits
                                                       : Kind::integer,
                       *info.constant});
  }
  return elements_[value];
}

Elements Emitter::allocate(DType dtype, int count) {
  const int slots = slots_of(dtype);
  Elements made;
  made.reserve(count);
  for (int index = 0; index < count; ++index)
    made.push_back({index % slots == 0 ? out.fresh(register_kind(dtype)) : made.back().term, index % slots});
  return made;
}

int Emitter::element_count(ir::ValueId value) const {
  return function[value].layout ? function[value].layout->register_count() : 1;
}

Term Emitter::pack(DType dtype, std::span<const Element> elements) {
  const int bits = bit_size(dtype);
  const Term first = elements[0].term;
  const auto all = [&](auto holds) {
    return std::ranges::all_of(elements, [&](const Element& each) {
      return holds(each, static_cast<int>(&each - elements.data()));
    });
  };
  if (all([&](const Element& each, int place) { return each == Element{first, place}; })) return first;
  if (all([](const Element& each, int /*place*/) { return !each.term.is_register(); })) {
    int64_t word = 0;
    for (size_t place = 0; place < elements.size(); ++place)
      word |= (elements[place].term.value >> elements[place].slot * bits & ((1 << bits) - 1)) << place * bits;
    return Term::of(word);
  }
  if (bits == 4) {
    Term word = low_bits(dtype, elements[0]);
    for (int place = 1; place < std::ssize(elements); ++place)
      word = out.compute32("bfi.b32",
                           {low_bits(dtype, elements[place]), word, Term::of(4 * place), Term::of(4)});
    return word;
  }
  // Each digit of a selector picks a byte: 0 to 3 from the first register, 4 to 7 from the second.
  const auto other = std::ranges::find_if(elements, [&](const Element& each) { return each.term != first; });
  const Term second = other == elements.end() ? first : other->term;
  if (!all([&](const Element& each, int /*place*/) { return each.term == first || each.term == second; })) {
    return out.compute32(
        "prmt.b32", {pack(dtype, elements.first(2)), pack(dtype, elements.subspan(2)), Term::of(0x5410)});
  }
  const int size = bits / 8;
  int selector = 0;
  for (int byte = 0; byte < std::ssize(elements) * size; ++byte) {
    const Element& source = elements[byte / size];
    selector |= ((source.term == first ? 0 : 4) + source.slot * size + byte % size) << 4 * byte;
  }
  return out.compute32("prmt.b32", {first, second, Term::of(selector)});
}

std::vector<Term> Emitter::words(DType dtype, std::span<const Element> elements) {
  const size_t slots = slots_of(dtype);
  std::vector<Term> made;
  made.reserve(elements.size());
  for (size_t index = 0; index < elements.size(); index += slots) {
    made.push_back(out.in_register(
        slots == 1 ? elements[index].term
                   : pack(dtype, elements.subspan(index, std::min(slots, elements.size() - index))),
        register_kind(dtype)));
  }
  return made;
}

Term Emitter::low_bits(DType dtype, const Element& element) {
  return element.slot == 0
             ? element.term
             : out.compute32("shr.u32", {element.term, Term::of(element.slot * bit_size(dtype))});
}

Term Emitter::shuffle(std::string_view mode, Term value, Term lane) {
  if (!value.is_register()) return value;
  if (value.kind != Kind::b64) {
    const Term result = out.fresh(Kind::b32);
    out.emit("shfl.sync.{}.b32 {}, {}, {}, 31, -1", mode, result, value, lane);
    return result;
  }
  const std::array<Term, 2> halves = out.split(value);
  const Term low = shuffle(mode, halves[0], lane);
  return out.join(low, shuffle(mode, halves[1], lane));
}

Term Emitter::thread_digit(int weight, int extent) {
  // The assembler knows that the warp index is uniform, and can keep what follows from it out of the lanes.
  const Term above =
      weight % kWarpSize == 0 ? out.divide(warp_index, weight / kWarpSize) : out.divide(thread_index, weight);
  return weight * extent == warps.count * kWarpSize ? above : out.remainder(above, extent);
}

std::vector<Term> Emitter::thread_position(const Digits& threads, size_t rank) {
  std::vector<Term> position(rank, Term::of(0));
  int weight = 1;
  for (const Digit& digit : threads) {
    if (digit.axis != Digit::kReplicated && digit.extent > 1)
      position[digit.axis] =
          out.multiply_add(thread_digit(weight, digit.extent), digit.stride, position[digit.axis]);
    weight *= digit.extent;
  }
  return position;
}

Term Emitter::is_first_copy(ir::ValueId value) {
  if (is_in_one_thread) return Term::of(1);
  Term copy = Term::of(0);
  int weight = 1;
  for (const Digit& digit :
       function[value].layout ? function[value].layout->threads() : Digits{{warps.count * kWarpSize}}) {
    if (digit.axis == Digit::kReplicated) copy = out.add(copy, thread_digit(weight, digit.extent));
    weight *= digit.extent;
  }
  return copy.is_register() ? out.compute(Kind::predicate, "setp.eq.s32", {copy, Term::of(0)}) : Term::of(1);
}

std::pair<std::string_view, std::string> Emitter::cache_hint(Cache cache) {
  if (cache == Cache::normal) return {};
  out.require_version(74);
  const Term policy = out.fresh(Kind::b64);
  out.emit("createpolicy.fractional.L2::evict_{}.b64 {}, 1.0", cache == Cache::evict_first ? "first" : "last",
           policy);
  return {".L2::cache_hint", fmt::format(", {}", policy)};
}

int Emitter::size_of(const ir::Parameter& parameter) const {
  switch (parameter.kind) {
    using enum ir::Parameter::Kind;
    case scalar: return byte_size(function.signature[parameter.argument].dtype);
    case extent:
    case tile_count: return 4;
    case address:
    case byte_stride: return 8;
    case tensor_map: break;
  }
  return sizeof(TensorMap);
}

Term Emitter::parameter(const ir::Parameter& parameter) {
  if (const std::optional<int64_t> fixed = function.launch.fixed_value(parameter)) return Term::of(*fixed);
  const auto index = std::ranges::find(parameters_, parameter) - parameters_.begin();
  if (index == std::ssize(parameters_)) parameters_.push_back(parameter);
  const int bytes = size_of(parameter);
  const Term loaded = out.fresh(bytes == 4 ? Kind::b32 : Kind::b64);
  if (parameter.kind == ir::Parameter::Kind::tensor_map) {
    out.emit("mov.b64 {}, $param{}", loaded, index);
    return out.compute(Kind::b64, "cvta.param.u64", {loaded});
  }
  out.emit("ld.param.b{} {}, [$param{}]", 8 * bytes, loaded, index);
  return parameter.kind == ir::Parameter::Kind::address
             ? out.compute(Kind::b64, "cvta.to.global.u64", {loaded})
             : loaded;
}

}  // namespace smalt::codegen
