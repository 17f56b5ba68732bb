#include "codegen/tile_access.h"

#include <algorithm>

namespace smalt::codegen {
namespace {

std::string vector_type(DType dtype, int width) {
  const int bytes = width * byte_size(dtype);
  const int word_bytes = std::min(bytes, std::max(byte_size(dtype), 4));
  const std::string word = fmt::format("b{}", 8 * word_bytes);
  return bytes == word_bytes ? word : fmt::format("v{}.{}", bytes / word_bytes, word);
}

/// A lone register takes no braces.
std::string operand_text(const std::vector<Term>& words) {
  return words.size() == 1 ? fmt::format("{}", words[0]) : fmt::format("{}", Braced{words});
}

}  // namespace

Bounds::Bounds(Emitter& emitter, const Layout& layout, const std::vector<Term>& thread_position)
    : out_(emitter.out) {
  for (int axis = 0; axis < std::ssize(thread_position); ++axis) {
    if (layout.overhangs(axis)) add(axis, 1, thread_position[axis], Term::of(layout.shape()[axis]));
  }
}

Term Bounds::is_inside(const Shape& position) {
  Term inside = Term::of(1);
  for (Bound& bound : bounds_) {
    const auto [check, is_new] = bound.checked.try_emplace(position[bound.axis] * bound.step);
    // Unsigned, so that a negative position is outside too.
    if (is_new)
      check->second =
          out_.compute(Term::Kind::predicate, "setp.lt.u32",
                       {out_.in_register(out_.add(bound.start, Term::of(check->first))), bound.extent});
    inside = out_.both(inside, check->second);
  }
  return inside;
}

Elements TileAccess::load() const {
  Writer& out = emitter.out;
  const Layout& layout = *emitter.function[tile].layout;
  const std::string type = vector_type(dtype, width);
  Elements loaded;
  for (int first = 0; first < layout.register_count(); first += width) {
    const Shape position = layout.register_position(first);
    const Term inside = bounds.is_inside(position);
    const Address address = address_of(position);
    const Elements vector = emitter.allocate(dtype, width);
    std::vector<Term> words;
    for (const Element& element : vector) {
      if (element.slot != 0) continue;
      words.push_back(element.term);
      if (inside.is_register()) out.move(element.term, Term::of(0));
    }
    out.emit("{}ld{}.{} {}, [{}+{}]{}", Guard{inside}, qualifiers, type, operand_text(words), address.base,
             address.offset, last_operands);
    loaded.insert(loaded.end(), vector.begin(), vector.end());
  }
  return loaded;
}

void TileAccess::store(const Elements& elements) const {
  Writer& out = emitter.out;
  const Layout& layout = *emitter.function[tile].layout;
  const std::string type = vector_type(dtype, width);
  const Term is_first_copy = emitter.is_first_copy(tile);
  for (int first = 0; first < layout.register_count(); first += width) {
    const Shape position = layout.register_position(first);
    const Term inside = out.both(is_first_copy, bounds.is_inside(position));
    const Address address = address_of(position);
    const std::vector<Term> words = emitter.words(dtype, std::span(elements).subspan(first, width));
    out.emit("{}st{}.{} [{}+{}], {}{}", Guard{inside}, qualifiers, type, address.base, address.offset,
             operand_text(words), last_operands);
  }
}

}  // namespace smalt::codegen
