#include "passes/descriptors.h"

#include "layout/fragments.h"

namespace smalt::passes {
namespace {

using namespace ir;

constexpr int kDescriptorUnit = 16;

/// `address` / 16 as a descriptor holds it. Dividing term by term keeps all but one multiply-add out of the
/// loop.
Expr descriptor_units(Builder& builder, const Origins& origins, ValueId address) {
  const Function& function = builder.function();
  if (const auto constant = function[address].constant) return builder.integer(*constant / kDescriptorUnit);
  const Operation& made = *origins.of(address);
  if (made.op == Op::add) {
    const Expr first = descriptor_units(builder, origins, made.operands[0]);
    return first + descriptor_units(builder, origins, made.operands[1]);
  }
  if (made.op == Op::multiply && function[made.operands[1]].multiple_of % kDescriptorUnit == 0)
    return builder.expr(made.operands[0]) * descriptor_units(builder, origins, made.operands[1]);
  return (builder.expr(address) & 0x3ffff) >> 4;  // The bits above name the block within its cluster.
}

}  // namespace

Descriptors::Descriptors(Builder& builder, const Origins& origins, ValueId view, int depth_axis,
                         Expr warpgroup)
    : builder_(builder), view_(origins.view(view)), depth_axis_(view_.form.axes[depth_axis].base_axis) {
  Shape next(view_.origin.size());
  next[view_.form.axes[0].base_axis] = layout::kWgmmaRows;
  const Expr units = descriptor_units(builder, origins, view_.address);
  start_ = units + warpgroup * (view_.form.shared->offset_of(next) / kDescriptorUnit);
}

Expr Descriptors::at(const Shape& position) {
  const Expr offset =
      byte_offset(builder_, *view_.form.shared, view_.part(builder_, position, {}).origin) >> 4;
  const std::optional<int64_t> known = builder_.function()[offset].constant;
  if (!known) return descriptor(builder_.expr(start_) + offset);
  if (first_ == kNoValue) first_ = descriptor(builder_.expr(start_));
  return builder_.expr(first_) + *known;
}

Expr Descriptors::descriptor(Expr units) {
  // PTX manual, "Shared memory descriptor": tcgen05's is wgmma's with one fixed bit.
  const uint64_t version = builder_.function().limits().has_tcgen05() ? uint64_t{1} << 46 : 0;
  const uint64_t at_zero = layout::matrix_descriptor(*view_.form.shared, depth_axis_) | version;
  return builder_.expr(builder_.value(Op::descriptor, {i64}, {units + static_cast<uint32_t>(at_zero)},
                                      static_cast<int64_t>(at_zero >> 32)));
}

}  // namespace smalt::passes
