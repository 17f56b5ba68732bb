#include "ir/operand_rules.h"
#include "layout/fragments.h"
#include "passes/descriptors.h"
#include "passes/passes.h"
#include "support/diagnostics.h"

namespace smalt::passes {
namespace {

using namespace ir;

std::string kind_of(const Tcgen05Form& form) {
  if (!form.scale)
    return form.a == tf32 ? "tf32" : bit_size(form.a) == 16 ? "f16" : is_float(form.a) ? "f8f6f4" : "i8";
  return fmt::format("{}.block_scale.scale_vec::{}X",
                     form.scales_in_step == 1   ? "mxf8f6f4"
                     : form.scales_in_step == 2 ? "mxf4"
                                                : "mxf4nvf4",
                     form.scales_in_step);
}

/// All but the fields that select metadata and scales. PTX manual, "Instruction descriptor".
int64_t instruction_descriptor(const Tcgen05Form& form, int64_t rows, int64_t columns, bool is_a_transposed,
                               bool is_b_transposed) {
  const auto code = [](DType dtype) {
    return dtype == tf32 ? 2 : dtype == bf16 || dtype == e5m2 || dtype == i8 || dtype == e2m1x2 ? 1 : 0;
  };
  const int64_t common = (form.is_sparse ? 1 << 2 : 0) | code(form.a) << 7 | code(form.b) << 10 |
                         (is_a_transposed ? 1 << 15 : 0) | (is_b_transposed ? 1 << 16 : 0) |
                         columns >> 3 << 17 | rows >> 4 << 24;
  if (form.scale) return common | (form.scale == ue8m0 ? 1 << 23 : 0);
  return common | (form.sum == f32 ? 1 : form.sum == i32 ? 2 : 0) << 4;
}

void lower_product(Builder& builder, const Origins& origins, const Operation& product) {
  const Function& function = builder.function();
  const auto& form = product.as<Tcgen05Form>();
  const auto operand = [&](size_t index) { return builder.expr(product.operands[index]); };
  const int blocks = function.is_collective ? 2 : 1;
  const Shape right = function[operand(2)].type.shape;
  const int64_t step = layout::kMmaDepthBits / bit_size(form.a);
  const int64_t right_step = form.is_sparse ? 2 * step : step;
  const int64_t steps = right[0] / right_step;
  const layout::TensorLayout left_memory{form.memory.lanes, 32 / bit_size(form.a), steps * step};

  std::optional<Descriptors> a;
  if (function[operand(1)].view) a.emplace(builder, origins, operand(1), 1, builder.integer(0));
  Descriptors b(builder, origins, operand(2), 0, builder.integer(0));
  for (int64_t row = 0; row < form.rows; row += form.memory.band_rows()) {
    for (int64_t column = 0, columns = 0; column < right[1]; column += columns) {
      columns = std::min<int64_t>(right[1] - column, layout::kMaxWgmmaColumns);
      for (int64_t index = 0; index < steps; ++index) {
        std::vector<ValueId> operands{
            operand(0) + form.memory.address_of({row, column}),
            a ? a->at({row, index * step}) : operand(1) + left_memory.address_of({row, index * step}),
            b.at({index * right_step, column})};
        Expr descriptor =
            builder.integer(instruction_descriptor(form, form.memory.band_rows() * blocks, columns * blocks,
                                                   a && a->is_transposed(), b.is_transposed()));
        if (form.is_sparse) {
          // The address is even, and the descriptor selects an odd column.
          const Expr metadata = operand(4) + index * metadata_columns(form.a);
          operands.push_back(metadata & ~1);
          if (metadata_columns(form.a) == 1) descriptor = descriptor + (metadata & 1);
        }
        const int64_t scale =
            index * form.scales_in_step;  // Each column holds four, and a chunk takes four columns.
        operands.push_back(descriptor + (scale % 4 << 4 | scale % 4 << 29));
        if (form.scale) {
          const size_t first = product.operands.size() - 2;
          operands.insert(operands.end(), {operand(first) + scale / 4 * 4,
                                           operand(first + 1) + scale / 4 * 4 * form.b_scale_groups});
        }
        operands.push_back(index == 0 ? operand(3) : builder.integer(1, boolean));
        builder.effect(Op::tcgen05_mma, std::move(operands), Tcgen05Kind{kind_of(form), form.is_sparse});
      }
    }
  }
}

void lower_copy(Builder& builder, const Origins& origins, const Operation& copy) {
  const Type type = builder.function()[copy.operands[1]].type;
  const int64_t rows = type.shape[0];
  const Expr source = Descriptors(builder, origins, copy.operands[1], 1, builder.integer(0)).at({0, 0});
  builder.effect(Op::tcgen05_copy, {copy.operands[0], source},
                 fmt::format("{}x{}b{}", rows, type.shape[1] * bit_size(type.dtype),
                             rows == 32   ? ".warpx4"
                             : rows == 64 ? ".warpx2::01_23"
                                          : ""));
}

}  // namespace

void lower_tcgen05(Function& function) {
  if (function.tensor_buffers.empty()) return;
  const Origins origins(function);
  rewrite(function, function.body, Op::tensor_product,
          [&](Builder& builder, const Operation& product) { lower_product(builder, origins, product); });
  rewrite(function, function.body, Op::tensor_copy,
          [&](Builder& builder, const Operation& copy) { lower_copy(builder, origins, copy); });
}

}  // namespace smalt::passes
