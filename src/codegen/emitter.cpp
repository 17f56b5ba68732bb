#include "codegen/emitter.h"

#include <algorithm>

#include "support/target_limits.h"
#include "support/tensor_map.h"

namespace smalt::codegen {

using Kind = Term::Kind;

Kind register_kind(DType dtype) {
  if (dtype == boolean) return Kind::predicate;
  return byte_size(dtype) == 8 ? Kind::b64 : Kind::b32;
}

const Elements& Emitter::elements(ir::ValueId value) {
  const ir::ValueInfo& info = function[value];
  if (info.constant && elements_[value].empty()) {
    define(value, Term{info.type.dtype == f32 ? Kind::float_bits : Kind::integer, *info.constant});
  }
  return elements_[value];
}

Elements Emitter::allocate(DType dtype, int count) {
  Elements made;
  for (int index = 0; index < count; ++index) {
    const bool is_high_half = byte_size(dtype) == 2 && index % 2 == 1;
    made.push_back(is_high_half ? Element{made.back().term, 1} : Element{out.fresh(register_kind(dtype))});
  }
  return made;
}

int Emitter::element_count(ir::ValueId value) const {
  return function[value].layout ? function[value].layout->register_count() : 1;
}

std::vector<Term> Emitter::words(DType dtype, std::span<const Element> elements) {
  std::vector<Term> made;
  const size_t step = byte_size(dtype) == 2 ? 2 : 1;
  for (size_t index = 0; index < elements.size(); index += step) {
    const Element& first = elements[index];
    const Term word = step == 1                     ? first.term
                      : index + 1 < elements.size() ? pair(first, elements[index + 1])
                                                    : low_half(first);
    made.push_back(out.in_register(word, register_kind(dtype)));
  }
  return made;
}

Term Emitter::low_half(const Element& element) {
  return element.half == 0 ? element.term : out.compute32("shr.u32", {element.term, Term::of(16)});
}

Term Emitter::pair(const Element& low, const Element& high) {
  if (low.term == high.term && low.half == 0 && high.half == 1) return low.term;
  // Each digit picks a byte: 0 to 3 from the first register, 4 to 7 from the second.
  return out.compute32("prmt.b32",
                       {low.term, high.term, Term::of(0x5410 + low.half * 0x22 + high.half * 0x2200)});
}

Term Emitter::thread_digit(int weight, int extent) {
  // The assembler knows that the warp index is uniform, and can keep what follows from it out of the lanes.
  const Term above =
      weight % kWarpSize == 0 ? out.divide(warp_index, weight / kWarpSize) : out.divide(thread_index, weight);
  return weight * extent == function.compute_warps * kWarpSize ? above : out.remainder(above, extent);
}

std::vector<Term> Emitter::thread_position(const layout::Layout& layout) {
  std::vector<Term> position(layout.shape().size(), Term::of(0));
  int weight = 1;
  for (const layout::Digit& digit : layout.threads()) {
    if (digit.axis != layout::Digit::kReplicated) {
      position[digit.axis] =
          out.multiply_add(thread_digit(weight, digit.extent), digit.stride, position[digit.axis]);
    }
    weight *= digit.extent;
  }
  return position;
}

Term Emitter::is_first_copy(const layout::Layout& layout) {
  Term copy = Term::of(0);
  int weight = 1;
  for (const layout::Digit& digit : layout.threads()) {
    if (digit.axis == layout::Digit::kReplicated) copy = out.add(copy, thread_digit(weight, digit.extent));
    weight *= digit.extent;
  }
  return copy.is_register() ? out.compute(Kind::predicate, "setp.eq.s32", {copy, Term::of(0)}) : Term::of(1);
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
