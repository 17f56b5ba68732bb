#include <algorithm>
#include <utility>

#include "codegen/tile_access.h"

namespace smalt::codegen {
namespace {

using ir::Op;
using Kind = Term::Kind;
using Recipe = ir::Parameter::Kind;

/// Addresses as one 64-bit pointer for each line that a thread touches, plus an immediate along the line.
class GlobalAddressing {
 public:
  GlobalAddressing(Emitter& emitter, TileAccess& access, int argument, std::span<const ir::ValueId> origin)
      : out_(emitter.out),
        tensor_(emitter.function.signature[argument]),
        first_(emitter.parameter({Recipe::address, argument})) {
    for (int axis = 0; axis < tensor_.rank; ++axis) {
      const Term start =
          out_.in_register(out_.add(emitter.scalar(origin[axis]), access.thread_position()[axis]));
      access.add_bound(axis, start, emitter.parameter({Recipe::extent, argument, axis}));
      strides_.push_back(axis == tensor_.contiguous_axis
                             ? Term::of(byte_size(tensor_.dtype))
                             : emitter.parameter({Recipe::byte_stride, argument, axis}));
      first_ = out_.compute(Kind::b64, "mad.lo.s64",
                            {out_.compute(Kind::b64, "cvt.s64.s32", {start}), strides_[axis], first_});
    }
  }

  TileAccess::Address operator()(Shape position) {
    const int64_t along =
        tensor_.contiguous_axis < 0 ? 0 : std::exchange(position[tensor_.contiguous_axis], 0);
    const auto [line, is_new] = lines_.try_emplace(position, first_);
    for (int axis = 0; is_new && axis < tensor_.rank; ++axis) {
      if (position[axis] == 0) continue;
      line->second =
          out_.compute(Kind::b64, "mad.lo.s64", {strides_[axis], Term::of(position[axis]), line->second});
    }
    return {line->second, along * byte_size(tensor_.dtype)};
  }

 private:
  Writer& out_;
  const ArgumentType& tensor_;
  Term first_;
  std::vector<Term> strides_;
  std::map<Shape, Term> lines_;
};

}  // namespace

bool emit_global_memory(Emitter& emitter, const ir::Operation& operation) {
  if (operation.op != Op::load && operation.op != Op::store) return false;
  const ir::Function& function = emitter.function;
  const bool is_store = operation.op == Op::store;
  const auto argument = static_cast<int>(operation.number());
  const ArgumentType& tensor = function.signature[argument];
  const ir::ValueId tile = is_store ? operation.operands[0] : operation.result;
  const auto origin = std::span(operation.operands).subspan(is_store ? 1 : 0);

  // Rows start and end on a multiple of the vector, so each vector is wholly inside or outside.
  const int vector_bytes =
      tensor.contiguous_axis < 0
          ? 1
          : std::min(tensor.row_alignment,
                     function[origin[tensor.contiguous_axis]].multiple_of * byte_size(tensor.dtype));
  TileAccess access(emitter, tile, tensor.contiguous_axis, vector_bytes);
  GlobalAddressing addressing(emitter, access, argument, origin);
  if (is_store) {
    access.store("global", emitter.elements(tile), std::ref(addressing));
  } else {
    // Launches refuse an output that overlaps another argument, so what the kernel does not store is
    // constant.
    emitter.define(tile, access.load(function.launch.uses[argument].is_stored ? "global" : "global.nc",
                                     std::ref(addressing)));
  }
  return true;
}

}  // namespace smalt::codegen
