#include "ir/builder.h"
#include "layout/fragments.h"
#include "passes/passes.h"

namespace smalt::passes {
namespace {

using namespace ir;
using layout::kWgmmaRows;

constexpr int kDescriptorUnit = 16;

/// `address` / 16 as a descriptor holds it. Dividing term by term keeps all but one multiply-add out of the
/// loop.
Scalar descriptor_units(Builder& builder, const Definitions& definitions, ValueId address) {
  const Function& function = builder.function();
  if (const auto constant = function[address].constant) return builder.integer(*constant / kDescriptorUnit);
  const Operation& made = definitions.at(address);
  if (made.op == Op::add) {
    const Scalar first = descriptor_units(builder, definitions, made.operands[0]);
    return first + descriptor_units(builder, definitions, made.operands[1]);
  }
  if (made.op == Op::multiply)
    return builder.scalar(made.operands[0]) * descriptor_units(builder, definitions, made.operands[1]);
  return (builder.scalar(address) & 0x3ffff) >> 4;  // The bits above name the block within its cluster.
}

/// One side of a product.
class Matrix {
 public:
  /// Each warpgroup's part starts 64 rows below the one before.
  Matrix(Builder& builder, const Definitions& definitions, ValueId tile, int depth_axis, Scalar warpgroup)
      : layout_(*builder.function()[tile].shared), is_transposed_(layout_.contiguous_axis != depth_axis) {
    const uint64_t at_zero = layout::matrix_descriptor(layout_, depth_axis);
    const Scalar start = descriptor_units(builder, definitions, definitions.at(tile).operands[0]);
    const Scalar own = start + warpgroup * (layout_.offset_of({kWgmmaRows, 0}) / kDescriptorUnit);
    descriptor_ = builder.scalar(builder.value(Op::descriptor, {i64}, {own + static_cast<uint32_t>(at_zero)},
                                               static_cast<int64_t>(at_zero >> 32)));
  }

  Scalar descriptor_at(const Shape& position) const {
    return descriptor_ + layout_.offset_of(position) / kDescriptorUnit;
  }
  bool is_transposed() const { return is_transposed_; }

 private:
  layout::SharedLayout layout_;
  bool is_transposed_;
  Scalar descriptor_{};
};

}  // namespace

void lower_mma(Function& function) {
  const Definitions definitions = definitions_in(function.body);
  const int band_rows = function.compute_warps * layout::kRowsPerWarp;
  rewrite(function, function.body, Op::mma, [&](Builder& builder, Operation& mma) {
    const Type left = function[mma.operands[1]].type;
    const Scalar zero = builder.integer(0);
    const Scalar warpgroup = band_rows == kWgmmaRows ? zero : builder.index(Op::warp_index) >> 2;
    const Matrix a(builder, definitions, mma.operands[1], 1, warpgroup);
    const Matrix b(builder, definitions, mma.operands[2], 0, zero);
    for (int64_t depth = 0; depth < left.shape[1];
         depth += layout::kWgmmaDepthBytes / byte_size(left.dtype)) {
      for (int band = 0; band < left.shape[0] / band_rows; ++band) {
        builder.effect(
            Op::wgmma,
            {mma.operands[0], a.descriptor_at({band * band_rows, depth}), b.descriptor_at({depth, 0})},
            WgmmaForm{left.dtype, band, a.is_transposed(), b.is_transposed()});
      }
    }
  });
}

}  // namespace smalt::passes
