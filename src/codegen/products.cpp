// An accumulator's cell keeps the same registers throughout, or the assembler would serialise wgmma.

#include <algorithm>
#include <set>

#include "codegen/emitter.h"
#include "layout/fragments.h"
#include "support/diagnostics.h"

namespace smalt::codegen {
namespace {

using ir::Op;

/// A thread's part of a matrix.
class Fragments {
 public:
  Fragments(Emitter& emitter, ir::ValueId tile)
      : emitter_(emitter),
        dtype_(emitter.function[tile].type.dtype),
        layout_(*emitter.function[tile].layout),
        elements_(emitter.elements(tile)) {}

  /// The distinct positions of its registers along `axis`, in order.
  Shape positions(int axis) const {
    std::set<int64_t> distinct;
    for (int index = 0; index < layout_.register_count(); ++index)
      distinct.insert(layout_.register_position(index)[axis]);
    return {distinct.begin(), distinct.end()};
  }

  /// The registers of 16 rows from `row`. They take `run` of `columns` at a time, in the upper rows and then
  /// the lower.
  std::vector<Term> of_rows(int64_t row, std::span<const int64_t> columns, size_t run) const {
    Elements chosen;
    for (size_t first = 0; first < columns.size(); first += run) {
      for (int64_t below : {0, 8}) {
        for (int64_t column : columns.subspan(first, run))
          chosen.push_back(elements_[layout_.register_at({row + below, column})]);
      }
    }
    return emitter_.words(dtype_, chosen);
  }

  std::vector<Term> of_column(std::span<const int64_t> rows, int64_t column) const {
    Elements chosen;
    for (int64_t row : rows) chosen.push_back(elements_[layout_.register_at({row, column})]);
    return emitter_.words(dtype_, chosen);
  }

 private:
  Emitter& emitter_;
  DType dtype_;
  const Layout& layout_;
  const Elements& elements_;
};

void mma_sync(Emitter& emitter, const ir::Operation& operation) {
  const auto dtype_of = [&](size_t operand) {
    return emitter.function[operation.operands[operand]].type.dtype;
  };
  const Fragments sum(emitter, operation.operands[0]);
  const Fragments a(emitter, operation.operands[1]);
  const Fragments b(emitter, operation.operands[2]);
  if (dtype_of(1) == e4m3 || dtype_of(1) == e5m2) emitter.out.require_version(dtype_of(0) == f16 ? 87 : 84);
  const std::string instruction = fmt::format(
      "mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1}", layout::kMmaDepthBits / bit_size(dtype_of(1)),
      ptx_type(dtype_of(0)), ptx_type(dtype_of(1)), ptx_type(dtype_of(2)));
  const size_t run = slots_of(dtype_of(1));
  const Shape depths = a.positions(1);
  const Shape rows = sum.positions(0);
  const Shape columns = sum.positions(1);
  for (size_t depth = 0; depth < depths.size(); depth += 2 * run) {
    const auto step = std::span(depths).subspan(depth, 2 * run);
    std::vector<std::vector<Term>> lefts;
    for (size_t row = 0; row < rows.size(); row += 2) lefts.push_back(a.of_rows(rows[row], step, run));
    for (size_t column = 0; column < columns.size(); column += 2) {
      const std::vector<Term> right = b.of_column(step, columns[column]);
      for (size_t row = 0; row < rows.size(); row += 2) {
        const std::vector<Term> registers = sum.of_rows(rows[row], std::span(columns).subspan(column, 2), 2);
        emitter.out.emit("{0} {1}, {2}, {3}, {1}", instruction, Braced{registers}, Braced{lefts[row / 2]},
                         Braced{right});
      }
    }
  }
}

void wgmma(Emitter& emitter, const ir::Operation& operation) {
  const auto& form = operation.as<ir::WgmmaForm>();
  const auto [row, column, depth] = std::tie(form.origin[0], form.origin[1], form.origin[2]);
  const int k = layout::kMmaDepthBits / bit_size(form.a);
  const bool has_left_tile = emitter.function[operation.operands[1]].type.is_tile();
  // A thread has `run` of every 4 * `run` columns.
  const auto own_columns = [](int64_t first, int64_t count, int64_t run) {
    Shape columns;
    for (int64_t place = 0; place < count / 4; ++place)
      columns.push_back(first + place / run * 4 * run + place % run);
    return columns;
  };
  const std::vector<Term> registers =
      Fragments(emitter, operation.operands[0]).of_rows(row, own_columns(column, form.columns, 2), 2);
  const std::string left =
      has_left_tile
          ? fmt::format("{}",
                        Braced{Fragments(emitter, operation.operands[1])
                                   .of_rows(row, own_columns(depth, k, slots_of(form.a)), slots_of(form.a))})
          : fmt::format("{}", emitter.scalar(operation.operands[1]));
  std::string flags = is_float(form.a) ? ", 1, 1" : "";
  if (bit_size(form.a) == 16)
    flags += has_left_tile ? fmt::format(", {:d}", form.is_b_transposed)
                           : fmt::format(", {:d}, {:d}", form.is_a_transposed, form.is_b_transposed);
  if (form.a != form.b && !is_float(form.a)) emitter.out.require_version(84);
  emitter.out.emit("wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {}, {}, {}, {:d}{}", form.columns, k,
                   ptx_type(emitter.function[operation.operands[0]].type.dtype), ptx_type(form.a),
                   ptx_type(form.b), Braced{registers}, left, emitter.scalar(operation.operands[2]),
                   !form.overwrites, flags);
}

}  // namespace

bool emit_product(Emitter& emitter, const ir::Operation& operation) {
  switch (operation.op) {
    case Op::descriptor:
      emitter.define(operation.result,
                     emitter.out.join(emitter.scalar(operation.operands[0]), Term::of(operation.number())));
      break;
    case Op::mma_sync: mma_sync(emitter, operation); break;
    case Op::wgmma: wgmma(emitter, operation); break;
    default: return false;
  }
  return true;
}

}  // namespace smalt::codegen
