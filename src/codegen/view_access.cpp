#include <algorithm>

#include "codegen/addressing.h"
#include "layout/algebra.h"
#include "layout/fragments.h"

namespace smalt::codegen {
namespace {

using ir::Op;

/// Moves a tile with `ldmatrix` or `stmatrix`, if they can.
bool move_matrices(Emitter& emitter, ir::ValueId tile, const ir::View& view, bool is_store) {
  const ir::Function& function = emitter.function;
  const Layout& layout = *function[tile].layout;
  const auto is_copy = [](const Digit& digit) { return digit.axis == Digit::kReplicated; };
  if (!view.is_shared() || view.form.is_remote || view.form.limited_axes != 0 ||
      vector_bytes(function, view) < 16 ||
      (is_store && (!function.limits().has_tma() || std::ranges::any_of(layout.threads(), is_copy)))) {
    return false;
  }
  const std::optional<layout::MatrixAccess> access =
      layout::matrix_access(layout, byte_size(view.dtype), view.contiguous_axis(function));
  if (!access) return false;

  if (!is_store) emitter.define(tile, emitter.allocate(view.dtype, layout.register_count()));
  const Addressing address_of = address_view(
      emitter, view, access->threads, emitter.thread_position(access->threads, view.shape.size()), nullptr);
  const std::string form = fmt::format("sync.aligned.m8n8.x{}{}.shared.b16", access->matrices,
                                       access->is_transposed ? ".trans" : "");
  const int width = access->matrices * slots_of(view.dtype);
  for (int index = 0; index < layout::count_of(access->instructions); ++index) {
    const auto [base, offset] =
        address_of(layout::position_of(access->instructions, index, view.shape.size()));
    const std::vector<Term> words =
        emitter.words(view.dtype, std::span(emitter.elements(tile)).subspan(index * width, width));
    if (is_store) {
      emitter.out.emit("stmatrix.{} [{}+{}], {}", form, base, offset, Braced{words});
    } else {
      emitter.out.emit("ldmatrix.{} {}, [{}+{}]", form, Braced{words}, base, offset);
    }
  }
  return true;
}

void move_tile(Emitter& emitter, const ir::Operation& operation) {
  const ir::Function& function = emitter.function;
  const bool is_store = operation.op != Op::load;
  const ir::ValueId tile = is_store ? operation.operands[0] : operation.result;
  const ir::View& view = emitter.view(operation.operands[is_store ? 1 : 0]);
  if (move_matrices(emitter, tile, view, is_store)) return;

  const Layout& layout = *function[tile].layout;
  const std::vector<Term> first = emitter.thread_position(layout);
  Bounds bounds(emitter, layout, first);
  TileAccess access{emitter,
                    tile,
                    view.dtype,
                    layout.vector_width(view.contiguous_axis(function),
                                        vector_bytes(function, view) / byte_size(view.dtype)),
                    bounds,
                    address_view(emitter, view, layout.threads(), first, &bounds),
                    view.form.is_remote ? ".shared::cluster" : ".shared"};
  if (operation.op == Op::store_async) {
    emitter.out.require_version(81);
    access.qualifiers = ".async.weak.shared::cluster.mbarrier::complete_tx::bytes";
    access.last_operands = fmt::format(", [{}]", emitter.scalar(operation.operands[2]));
  } else if (!view.is_shared()) {
    const auto [hint, policy] = emitter.cache_hint(view.form.cache);
    access.qualifiers = fmt::format(
        ".global{}{}", !is_store && function.launch.is_constant(view.form.argument) ? ".nc" : "", hint);
    access.last_operands = policy;
  }
  if (is_store) return access.store(emitter.elements(tile));
  emitter.define(tile, access.load());
}

void copy_async(Emitter& emitter, const ir::View& destination, const ir::View& source) {
  Writer& out = emitter.out;
  const int size = byte_size(source.dtype);
  const int axis = std::max(source.contiguous_axis(emitter.function), 0);
  const int width = copy_bytes(emitter.function, source, destination) / size;
  // Neighbouring lanes stay within a panel, since the panels of one line start in the same bank.
  const SharedLayout& memory = *destination.form.shared;
  const int panels = memory.swizzle_bytes != 0 && source.shape[axis] % memory.panel_elements() == 0
                         ? static_cast<int>(source.shape[axis] / memory.panel_elements())
                         : 1;
  Shape vectors = source.shape;
  vectors[axis] /= width * panels;
  const Layout panel = Layout::blocked(vectors, axis, 1, emitter.warps.count);
  const Layout layout = layout::split_elements(
      layout::without_copies(layout::repeat(panel, axis, panels).value_or(panel)), axis, width);

  const std::vector<Term> first = emitter.thread_position(layout);
  Bounds written(emitter, layout, first);
  Bounds read(emitter, layout, first);
  const Addressing to = address_view(emitter, destination, layout.threads(), first, &written);
  const Addressing from = address_view(emitter, source, layout.threads(), first, &read);
  const auto [hint, policy] = emitter.cache_hint(source.form.cache);
  for (int index = 0; index < layout.register_count(); index += width) {
    const Shape position = layout.register_position(index);
    const Address target = to(position);
    const Address origin = from(position);
    // With no bytes to read, the copy writes zeros.
    const Term bytes =
        out.compute32("selp.b32", {Term::of(width * size), Term::of(0), read.is_inside(position)});
    out.emit("{}cp.async.{}.shared.global{} [{}+{}], [{}+{}], {}, {}{}", Guard{written.is_inside(position)},
             width * size == 16 ? "cg" : "ca", hint, target.base, target.offset, origin.base, origin.offset,
             width * size, bytes, policy);
  }
}

}  // namespace

bool emit_view_access(Emitter& emitter, const ir::Operation& operation) {
  const std::vector<ir::ValueId>& operands = operation.operands;
  switch (operation.op) {
    case Op::shared_address:
      emitter.define(operation.result,
                     emitter.out.add(emitter.shared_start,
                                     Term::of(emitter.function.shared_buffers[operation.number()].offset)));
      break;
    case Op::map_shared:
      emitter.define(operation.result,
                     emitter.out.compute32("mapa.shared::cluster.u32",
                                           {emitter.scalar(operands[0]), emitter.scalar(operands[1])}));
      break;
    case Op::view: emitter.define_view(operation); break;
    case Op::load:
    case Op::store:
    case Op::store_async: move_tile(emitter, operation); break;
    case Op::cp_async: copy_async(emitter, emitter.view(operands[0]), emitter.view(operands[1])); break;
    default: return false;
  }
  return true;
}

}  // namespace smalt::codegen
