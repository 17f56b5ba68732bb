#pragma once

#include <functional>
#include <map>

#include "codegen/emitter.h"

namespace smalt::codegen {

/// A register plus an immediate.
struct Address {
  Term base;
  int64_t offset = 0;
};

/// The address of the element that lies this far from the thread's first.
using Addressing = std::function<Address(const Shape&)>;

/// Which of a thread's positions in a tile may be accessed.
class Bounds {
 public:
  /// To begin with, those within the layout's own shape.
  Bounds(Emitter& emitter, const Layout& layout, const std::vector<Term>& thread_position);

  /// Masks the elements for which `start`, plus `step` times their distance along `axis` from the thread's
  /// first, is not in [0, extent).
  void add(int axis, int64_t step, Term start, Term extent) {
    bounds_.push_back({axis, step, start, extent});
  }
  /// A number stands for "always".
  Term is_inside(const Shape& position);

 private:
  struct Bound {
    int axis;
    int64_t step;
    Term start;
    Term extent;
    std::map<int64_t, Term> checked;  // By distance.
  };

  Writer& out_;
  std::vector<Bound> bounds_;
};

/// Moves a tile between registers and memory with ordinary loads or stores, `width` elements at a time.
struct TileAccess {
  Emitter& emitter;
  ir::ValueId tile;
  DType dtype;  ///< Of the elements in memory.
  int width;
  Bounds& bounds;
  Addressing address_of;
  std::string qualifiers;     ///< Such as ".global.nc".
  std::string last_operands;  ///< With their commas.

  /// Masked elements are zero.
  Elements load() const;
  void store(const Elements& elements) const;
};

}  // namespace smalt::codegen
