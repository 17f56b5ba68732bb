#pragma once

#include "ir/builder.h"

namespace smalt::ir {

/// A block of a tensor or of a shared buffer, with a shape known at compile time. This is the unpacked form
/// of `Op::view`, whose operands are the address, the origin, and the bounds of the limited axes.
struct View {
  /// Positions outside [lower, upper) are masked. Without limits, a tensor's own extent is the bound.
  struct Limit {
    ValueId lower;
    ValueId upper;
  };

  ViewForm form;
  DType dtype = f32;
  Shape shape;
  ValueId address = kNoValue;                ///< Of a shared buffer.
  std::vector<ValueId> origin;               ///< For each base axis.
  std::vector<std::optional<Limit>> limits;  ///< For each base axis.

  /// All of a shared buffer.
  static View of_shared(Builder& builder, ValueId address, DType dtype, const SharedLayout& layout);
  static View unpack(const Function& function, const Operation& view);
  ValueId pack(Builder& builder) const;

  bool is_shared() const { return form.argument == kShared; }
  /// The axis that steps by single elements along memory's contiguous axis, or -1.
  int contiguous_axis(const Function& function) const;
  /// Whether another axis of more than one position moves along the same base axis.
  bool shares_base_axis(int axis) const;
  /// The part of `part_shape` that starts `offsets` along each axis.
  View part(Builder& builder, const std::vector<ValueId>& offsets, Shape part_shape) const;
  View part(Builder& builder, const Shape& offsets, Shape part_shape) const;
};

/// The bytes from a shared buffer's start to `position`, scalars or tiles, before the swizzle.
Expr byte_offset(Builder& builder, const SharedLayout& layout, const std::vector<ValueId>& position);

/// The widest access, at most 16 bytes, that is wholly inside or outside the view's bounds and aligned in
/// memory.
int vector_bytes(const Function& function, const View& view);

/// The widest copy from one view to the other, of the same shape.
int copy_bytes(const Function& function, const View& source, const View& destination);

/// The layout of the shared memory into which a ring fetches a view of a tensor.
SharedLayout stage_layout(const Function& function, const View& view);

}  // namespace smalt::ir
