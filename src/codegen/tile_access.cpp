#include "codegen/tile_access.h"

#include <algorithm>

namespace smalt::codegen {

TileAccess::TileAccess(Emitter& emitter, ir::ValueId tile, int contiguous_axis, int max_bytes)
    : emitter_(emitter),
      layout_(*emitter.function[tile].layout),
      dtype_(emitter.function[tile].type.dtype),
      width_(layout_.vector_width(contiguous_axis, std::max(max_bytes / byte_size(dtype_), 1))),
      thread_position_(emitter.thread_position(layout_)) {
  for (int axis = 0; axis < std::ssize(thread_position_); ++axis) {
    if (layout_.overhangs(axis)) add_bound(axis, thread_position_[axis], Term::of(layout_.shape()[axis]));
  }
}

Term TileAccess::is_inside(const Shape& position) {
  Writer& out = emitter_.out;
  Term inside = Term::of(1);
  for (Bound& bound : bounds_) {
    const int64_t distance = position[bound.axis];
    const auto [check, is_new] = bound.checked.try_emplace(distance);
    if (is_new) {
      // Unsigned, so that a negative position is outside too.
      check->second = out.compute(Term::Kind::predicate, "setp.lt.u32",
                                  {out.in_register(out.add(bound.start, Term::of(distance))), bound.extent});
    }
    inside = out.both(inside, check->second);
  }
  return inside;
}

std::string TileAccess::vector_type() const {
  const int bytes = width_ * byte_size(dtype_);
  const int word_bytes = std::min(bytes, std::max(byte_size(dtype_), 4));
  const std::string word = fmt::format("b{}", 8 * word_bytes);
  return bytes == word_bytes ? word : fmt::format("v{}.{}", bytes / word_bytes, word);
}

Elements TileAccess::load(std::string_view space, const Addressing& address_of) {
  Writer& out = emitter_.out;
  const std::string type = vector_type();
  Elements loaded;
  for (int first = 0; first < layout_.register_count(); first += width_) {
    const Shape position = layout_.register_position(first);
    const Term inside = is_inside(position);
    const Address address = address_of(position);
    const Elements vector = emitter_.allocate(dtype_, width_);
    std::vector<Term> words;
    for (const Element& element : vector) {
      if (element.half != 0) continue;
      words.push_back(element.term);
      if (inside.is_register()) out.move(element.term, Term::of(0));
    }
    out.emit("{}ld.{}.{} {}, [{}+{}]", Guard{inside}, space, type, Braced{words}, address.base,
             address.offset);
    loaded.insert(loaded.end(), vector.begin(), vector.end());
  }
  return loaded;
}

void TileAccess::store(std::string_view space, const Elements& elements, const Addressing& address_of) {
  Writer& out = emitter_.out;
  const std::string type = vector_type();
  const Term is_first_copy = emitter_.is_first_copy(layout_);
  for (int first = 0; first < layout_.register_count(); first += width_) {
    const Shape position = layout_.register_position(first);
    const Term inside = out.both(is_first_copy, is_inside(position));
    const Address address = address_of(position);
    const std::vector<Term> words = emitter_.words(dtype_, std::span(elements).subspan(first, width_));
    out.emit("{}st.{}.{} [{}+{}], {}", Guard{inside}, space, type, address.base, address.offset,
             Braced{words});
  }
}

}  // namespace smalt::codegen
