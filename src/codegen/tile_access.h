#pragma once

#include <functional>
#include <map>

#include "codegen/emitter.h"

namespace smalt::codegen {

/// Moves a tile between registers and memory with ordinary loads or stores, a vector at a time.
class TileAccess {
 public:
  /// A register plus an immediate.
  struct Address {
    Term base;
    int64_t offset = 0;
  };
  /// The address of the element that lies this far from the thread's first.
  using Addressing = std::function<Address(const Shape&)>;

  /// Vectors have at most `max_bytes` along `contiguous_axis`.
  TileAccess(Emitter& emitter, ir::ValueId tile, int contiguous_axis, int max_bytes);

  const std::vector<Term>& thread_position() const { return thread_position_; }

  /// Masks the elements for which `start` plus their distance from the thread's first is not in [0, extent).
  void add_bound(int axis, Term start, Term extent) { bounds_.push_back({axis, start, extent}); }

  /// `space` is the instruction's qualifiers, such as "global.nc". Masked elements are zero.
  Elements load(std::string_view space, const Addressing& address_of);
  void store(std::string_view space, const Elements& elements, const Addressing& address_of);

 private:
  struct Bound {
    int axis;
    Term start;
    Term extent;
    std::map<int64_t, Term> checked;  // By distance along the axis.
  };

  Term is_inside(const Shape& position);
  std::string vector_type() const;

  Emitter& emitter_;
  const layout::Layout& layout_;
  DType dtype_;
  int width_;
  std::vector<Term> thread_position_;
  std::vector<Bound> bounds_;
};

}  // namespace smalt::codegen
