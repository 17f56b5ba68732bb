#include "codegen/tile_access.h"
#include "layout/fragments.h"
#include "support/arithmetic.h"

namespace smalt::codegen {
namespace {

using ir::Op;
using layout::SharedLayout;

/// Splits each address into a base for the thread, an XOR with one of a few constants, and an immediate. That
/// holds because the swizzle is linear in the address bits, and threads and registers set different bits.
class SharedAddressing {
 public:
  SharedAddressing(Emitter& emitter, ir::ValueId tile, const std::vector<Term>& thread_position)
      : out_(emitter.out), layout_(*emitter.function[tile].shared), tile_address_(emitter.scalar(tile)) {
    const Term along = thread_position[layout_.contiguous_axis];
    const int panel_elements = layout_.panel_elements();
    if (layout_.shape[layout_.contiguous_axis] == panel_elements) {
      offset_ = out_.multiply_add(along, layout_.element_bytes, Term::of(0));
    } else {
      const Term within =
          out_.multiply_add(out_.remainder(along, panel_elements), layout_.element_bytes, Term::of(0));
      offset_ = out_.multiply_add(out_.divide(along, panel_elements), layout_.panel_stride(), within);
    }
    for (int axis = 0; axis < std::ssize(thread_position); ++axis) {
      if (axis != layout_.contiguous_axis)
        offset_ = out_.multiply_add(thread_position[axis], layout_.line_stride(axis), offset_);
    }
    if (layout_.swizzle_mask() == 0) return;
    const Term line_bits = out_.divide(offset_, 1 << SharedLayout::kSwizzleShift);
    offset_ = out_.compute32(
        "xor.b32", {offset_, out_.compute32("and.b32", {line_bits, Term::of(layout_.swizzle_mask())})});
  }

  TileAccess::Address operator()(const Shape& position) {
    const int64_t distance = layout_.swizzle(layout_.offset_of(position));
    const int64_t flipped = distance & layout_.swizzle_mask();
    const auto [base, is_new] = bases_.try_emplace(flipped);
    if (is_new) {
      base->second = out_.add(
          tile_address_, flipped == 0 ? offset_ : out_.compute32("xor.b32", {offset_, Term::of(flipped)}));
    }
    return {base->second, distance - flipped};
  }

 private:
  Writer& out_;
  const SharedLayout& layout_;
  Term tile_address_;
  Term offset_;
  std::map<int64_t, Term> bases_;
};

/// Moves 16-bit fragments with `ldmatrix` or `stmatrix`.
void move_matrices(Emitter& emitter, ir::ValueId value, ir::ValueId tile, const layout::MatrixAccess& access,
                   bool is_store) {
  const DType dtype = emitter.function[value].type.dtype;
  if (!is_store) emitter.define(value, emitter.allocate(dtype, emitter.element_count(value)));
  SharedAddressing addressing(emitter, tile, emitter.thread_position(access.addresses));
  const std::string form = fmt::format("sync.aligned.m8n8.x{}{}.shared.b16", access.matrices,
                                       access.is_transposed ? ".trans" : "");
  const int width = 2 * access.matrices;
  for (int index = 0; index < access.addresses.register_count(); ++index) {
    const auto [base, offset] = addressing(access.addresses.register_position(index));
    const std::vector<Term> words =
        emitter.words(dtype, std::span(emitter.elements(value)).subspan(index * width, width));
    if (is_store) {
      emitter.out.emit("stmatrix.{} [{}+{}], {}", form, base, offset, Braced{words});
    } else {
      emitter.out.emit("ldmatrix.{} {}, [{}+{}]", form, Braced{words}, base, offset);
    }
  }
}

void move_tile(Emitter& emitter, ir::ValueId value, ir::ValueId tile, bool is_store) {
  const SharedLayout& shared = *emitter.function[tile].shared;
  const auto vector_bytes = static_cast<int>(power_of_two_factor(shared.panel_bytes, 16));
  if (shared.element_bytes == 2 && vector_bytes == 16) {
    if (const auto matrices =
            layout::matrix_access(*emitter.function[value].layout, shared.contiguous_axis)) {
      return move_matrices(emitter, value, tile, *matrices, is_store);
    }
  }
  TileAccess access(emitter, value, shared.contiguous_axis, vector_bytes);
  SharedAddressing addressing(emitter, tile, access.thread_position());
  if (is_store) {
    access.store("shared", emitter.elements(value), std::ref(addressing));
  } else {
    emitter.define(value, access.load("shared", std::ref(addressing)));
  }
}

Term buffer_address(Emitter& emitter, int64_t buffer) {
  return emitter.out.add(emitter.shared_start, Term::of(emitter.function.shared_buffers[buffer].offset));
}

}  // namespace

bool emit_shared_memory(Emitter& emitter, const ir::Operation& operation) {
  const std::vector<ir::ValueId>& operands = operation.operands;
  switch (operation.op) {
    case Op::shared_address:
      emitter.define(operation.result, buffer_address(emitter, operation.number()));
      break;
    case Op::shared_tile: emitter.define(operation.result, emitter.scalar(operands[0])); break;
    case Op::load_shared: move_tile(emitter, operation.result, operands[0], false); break;
    case Op::store_shared: move_tile(emitter, operands[0], operands[1], true); break;
    case Op::map_shared:
      emitter.define(operation.result,
                     emitter.out.compute32("mapa.shared::cluster.u32",
                                           {emitter.scalar(operands[0]), emitter.scalar(operands[1])}));
      break;
    default: return false;
  }
  return true;
}

}  // namespace smalt::codegen
