#include "codegen/addressing.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "layout/algebra.h"

namespace smalt::codegen {
namespace {

using Kind = Term::Kind;
using Recipe = ir::Parameter::Kind;

/// How far a position of the view lies from its origin, along the axes of what it views.
Shape base_distance(const ir::View& view, const Shape& position) {
  Shape distance(view.origin.size());
  for (size_t axis = 0; axis < position.size(); ++axis)
    distance[view.form.axes[axis].base_axis] += position[axis] * view.form.axes[axis].step;
  return distance;
}

/// One 64-bit pointer for each line that a thread touches, plus an immediate along the line.
class GlobalAddressing {
 public:
  GlobalAddressing(Emitter& emitter, const ir::View& view, const std::vector<Term>& start)
      : out_(emitter.out),
        view_(view),
        tensor_(emitter.function.signature[view.form.argument]),
        first_(emitter.parameter({Recipe::address, view.form.argument})) {
    for (int axis = 0; axis < tensor_.rank; ++axis) {
      strides_.push_back(axis == tensor_.contiguous_axis
                             ? Term::of(byte_size(tensor_.dtype))
                             : emitter.parameter({Recipe::byte_stride, view.form.argument, axis}));
      if (start[axis] == Term::of(0)) continue;
      first_ = out_.compute(
          Kind::b64, "mad.lo.s64",
          {out_.compute(Kind::b64, "cvt.s64.s32", {out_.in_register(start[axis])}), strides_[axis], first_});
    }
  }

  Address operator()(const Shape& position) {
    constexpr int64_t kMostImmediate = 1 << 20;
    Shape distance = base_distance(view_, position);
    const int inner = tensor_.contiguous_axis;
    const int64_t along =
        inner < 0 || distance[inner] > kMostImmediate ? 0 : std::exchange(distance[inner], 0);
    const auto [line, is_new] = lines_.try_emplace(distance, first_);
    for (int axis = 0; is_new && axis < tensor_.rank; ++axis) {
      if (distance[axis] != 0)
        line->second =
            out_.compute(Kind::b64, "mad.lo.s64", {strides_[axis], Term::of(distance[axis]), line->second});
    }
    return {line->second, along * byte_size(tensor_.dtype)};
  }

 private:
  Writer& out_;
  const ir::View& view_;
  const ArgumentType& tensor_;
  Term first_;
  std::vector<Term> strides_;
  std::map<Shape, Term> lines_;
};

/// The bits that may be set in the threads' first positions along a base axis.
int64_t possible_bits(const ir::Function& function, const ir::View& view, const Digits& threads,
                      int base_axis) {
  const ir::ValueInfo& origin = function[view.origin[base_axis]];
  int64_t bits = origin.constant.value_or(-origin.multiple_of);
  for (int axis = 0; axis < std::ssize(view.shape); ++axis) {
    if (view.form.axes[axis].base_axis == base_axis)
      bits = layout::possible_bits(threads, axis, view.form.axes[axis].step, bits);
  }
  return bits;
}

/// Splits each address into a base for the thread, an XOR with one of a few constants, and an immediate. That
/// holds while threads and registers set different bits of a position within the swizzle's pattern, since the
/// swizzle is linear in them. A position that could carry gets a base of its own.
class SharedAddressing {
 public:
  SharedAddressing(Emitter& emitter, const ir::View& view, const Digits& threads, std::vector<Term> start)
      : out_(emitter.out),
        view_(view),
        layout_(*view.form.shared),
        buffer_(emitter.scalar(view.address)),
        start_(std::move(start)),
        periods_(start_.size(), 1),
        taken_(start_.size()) {
    const int inner = layout_.contiguous_axis;
    if (layout_.swizzle_bytes != 0 || layout_.shape[inner] > layout_.panel_elements())
      periods_[inner] = layout_.panel_elements();
    if (layout_.swizzle_bytes != 0) periods_[layout_.line_axis()] = 8;
    for (int axis = 0; axis < std::ssize(start_); ++axis)
      taken_[axis] = periods_[axis] == 1 ? 0 : possible_bits(emitter.function, view, threads, axis);
  }

  Address operator()(const Shape& position) {
    Shape distance = base_distance(view_, position);
    Shape carried(distance.size());
    for (size_t axis = 0; axis < distance.size(); ++axis) {
      if (const int64_t within = distance[axis] % periods_[axis]; (within & taken_[axis]) != 0)
        distance[axis] -= carried[axis] = within;
    }
    const int64_t offset = layout_.swizzle(layout_.offset_of(distance));
    const int64_t flipped = offset & layout_.swizzle_mask();
    const auto [base, is_new] = bases_.try_emplace({carried, flipped});
    if (is_new)
      base->second = out_.add(
          buffer_, flipped == 0 ? offset_at(carried)
                                : out_.compute32("xor.b32", {offset_at(carried), Term::of(flipped)}));
    return {base->second, offset - flipped};
  }

 private:
  /// Of the position this far from the thread's first.
  Term offset_at(const Shape& distance) {
    const auto [made, is_new] = offsets_.try_emplace(distance);
    if (!is_new) return made->second;
    const int width = layout_.panel_elements();
    Term offset = Term::of(0);
    for (int axis = 0; axis < std::ssize(start_); ++axis) {
      Term position = out_.add(start_[axis], Term::of(distance[axis]));
      if (axis == layout_.contiguous_axis && layout_.shape[axis] > width) {
        // Signed, because a masked position before the start may lead to one inside.
        offset = out_.multiply_add(
            out_.compute32("shr.s32", {position, Term::of(std::countr_zero(static_cast<unsigned>(width)))}),
            layout_.panel_stride(), offset);
        position = out_.compute32("and.b32", {position, Term::of(width - 1)});
      }
      offset = out_.multiply_add(
          position, axis == layout_.contiguous_axis ? layout_.element_bytes : layout_.stride(axis), offset);
    }
    if (layout_.swizzle_mask() == 0) return made->second = offset;
    const Term line_bits = out_.compute32("shr.u32", {offset, Term::of(SharedLayout::kSwizzleShift)});
    return made->second = out_.compute32(
               "xor.b32", {offset, out_.compute32("and.b32", {line_bits, Term::of(layout_.swizzle_mask())})});
  }

  Writer& out_;
  const ir::View& view_;
  const SharedLayout& layout_;
  Term buffer_;
  std::vector<Term> start_;
  Shape periods_;  // After which addresses along each axis repeat their pattern.
  Shape taken_;
  std::map<Shape, Term> offsets_;
  std::map<std::pair<Shape, int64_t>, Term> bases_;
};

}  // namespace

Addressing address_view(Emitter& emitter, const ir::View& view, const Digits& threads,
                        const std::vector<Term>& first, Bounds* bounds) {
  Writer& out = emitter.out;
  std::vector<Term> start;
  for (int base_axis = 0; base_axis < std::ssize(view.origin); ++base_axis) {
    Term position = emitter.scalar(view.origin[base_axis]);
    std::pair<int, int64_t> moved_by{0, 0};  // The view's axis, and its step.
    for (int axis = 0; axis < std::ssize(first); ++axis) {
      if (view.form.axes[axis].base_axis != base_axis || view.shape[axis] == 1) continue;
      moved_by = {axis, view.form.axes[axis].step};
      position = out.multiply_add(first[axis], moved_by.second, position);
    }
    start.push_back(position);
    if (bounds == nullptr) continue;
    if (!view.is_shared())
      bounds->add(moved_by.first, moved_by.second, position,
                  emitter.parameter({Recipe::extent, view.form.argument, base_axis}));
    if (const std::optional<ir::View::Limit>& limit = view.limits[base_axis]) {
      const Term lower = emitter.scalar(limit->lower);
      bounds->add(moved_by.first, moved_by.second, out.compute32("sub.s32", {position, lower}),
                  out.compute32("sub.s32", {emitter.scalar(limit->upper), lower}));
    }
  }
  if (view.is_shared()) return SharedAddressing(emitter, view, threads, std::move(start));
  return GlobalAddressing(emitter, view, start);
}

}  // namespace smalt::codegen
