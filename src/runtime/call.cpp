#include "runtime/call.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/tensor_facts.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt::runtime {

std::string Call::describe(int argument) const {
  return fmt::format("{} ({})", name(argument), to_string(tensor(argument)));
}

void Call::check() const {
  for (const ir::SameExtent& requirement : function_.launch.requirements) check_extents(requirement);
  for (int argument = 0; argument < std::ssize(arguments_); ++argument) {
    if (function_.signature[argument].is_tensor) check_tensor(argument);
  }
}

void Call::check_extents(const ir::SameExtent& requirement) const {
  const auto& [walked, indexed, where] = requirement;
  const bool has_one_size = walked.tile_size == indexed.tile_size;
  const auto measure = [&](const ir::TiledAxis& axis) {
    return has_one_size ? extent(axis) : ceil_div(extent(axis), axis.tile_size);
  };
  if (measure(walked) == measure(indexed)) return;

  const auto text = [&](const ir::TiledAxis& axis) {
    return fmt::format("axis {} of {} has {} {}", axis.axis, describe(axis.argument), measure(axis),
                       has_one_size ? "elements" : fmt::format("tiles of {}", axis.tile_size));
  };
  fail(ErrorCode::shape_mismatch, where,
       fmt::format("one index walks two axes, but {} and {}", text(walked), text(indexed)),
       has_one_size ? "pass tensors that agree there"
                    : "use one tile size for both, or pass tensors that agree there");
}

void Call::check_tensor(int argument) const {
  const ir::TensorUse& use = function_.launch.uses[argument];
  const Tensor& given = tensor(argument);
  const SourceLocation where = use.where.file != nullptr ? use.where : function_.where;
  if (std::ranges::max(given.shape()) > ir::kMaxExtent) {
    fail(ErrorCode::limit_exceeded, where,
         fmt::format("{} has an extent above {}", describe(argument), ir::kMaxExtent),
         "split that axis in two");
  }
  if (use.pipelined_axis && element_count(given.shape()) == 0 && given.shape()[*use.pipelined_axis] != 0 &&
      work_count() != 0) {
    fail(ErrorCode::shape_mismatch, where,
         fmt::format("a pipeline would load tiles of {}, which is empty", describe(argument)));
  }
  if (!use.is_stored) return;
  if (may_overlap_itself(given)) {
    fail(ErrorCode::overlapping_tensors, where,
         fmt::format("{} is stored to, but with strides {} its elements share memory", describe(argument),
                     given.strides()),
         "store to a tensor with an element for each position");
  }
  for (int other = 0; other < std::ssize(arguments_); ++other) {
    const ir::TensorUse& other_use = function_.launch.uses[other];
    const bool is_accessed = other_use.is_loaded || other_use.is_stored || other_use.pipelined_axis;
    if (other == argument || !is_accessed || !may_overlap(given, tensor(other))) continue;
    fail(ErrorCode::overlapping_tensors, where,
         fmt::format("{} is stored to, and shares memory with {}", describe(argument), describe(other)),
         "pass separate tensors; to update one in place, load and store through one parameter");
  }
}

int64_t Call::work_count() const {
  if (!function_.launch.grid) return 1;
  const ir::TileGrid& grid = *function_.launch.grid;
  int64_t count = 1;
  for (int axis = 0; axis < std::ssize(grid.tile); ++axis) {
    count *= ceil_div(tensor(grid.argument).shape()[axis],
                      grid.tile[axis] * (axis == grid.cluster_axis ? grid.cluster_blocks : 1));
  }
  if (count > ir::kMaxExtent) {
    fail(ErrorCode::limit_exceeded, grid.where,
         fmt::format("{} has {} tiles of {}, but the limit is {}", describe(grid.argument), count,
                     shape_text(grid.tile), ir::kMaxExtent),
         "use larger tiles");
  }
  return count;
}

TensorMap Call::tensor_map(Backend& backend, const ir::Parameter& parameter) const {
  const Tensor& mapped = tensor(parameter.argument);
  if (element_count(mapped.shape()) == 0) return {};  // The driver refuses it, and no copy will use it.
  const int size = byte_size(mapped.dtype());
  const int inner = function_.signature[parameter.argument].contiguous_axis;
  TensorMapSpec spec{.address = reinterpret_cast<uintptr_t>(mapped.data()),
                     .dtype = mapped.dtype(),
                     .rank = 2,
                     .swizzle_bytes = parameter.swizzle_bytes};
  for (const auto& [slot, axis] : {std::pair{0, inner}, {1, 1 - inner}}) {
    spec.extents[slot] = mapped.shape()[axis];
    spec.box[slot] = parameter.box[axis];
  }
  spec.byte_strides[0] = size;
  spec.byte_strides[1] = spec.extents[1] == 1 ? round_up(mapped.shape()[inner] * size, kTmaAlignment)
                                              : mapped.strides()[1 - inner] * size;
  return encode_checked(backend, spec, name(parameter.argument));
}

ArgumentPack Call::pack(Backend& backend) const {
  ArgumentPack pack(function_.launch.parameters.size());
  for (const ir::Parameter& parameter : function_.launch.parameters) {
    if (parameter.kind == ir::Parameter::Kind::scalar) {
      std::visit([&](auto number) { pack.add(number); }, arguments_[parameter.argument].content());
      continue;
    }
    const Tensor& source = tensor(parameter.argument);
    const int64_t length = source.shape()[parameter.axis];
    switch (parameter.kind) {
      using enum ir::Parameter::Kind;
      case address: pack.add(source.data()); break;
      case extent: pack.add(static_cast<int32_t>(length)); break;
      case byte_stride: pack.add(source.strides()[parameter.axis] * byte_size(source.dtype())); break;
      case tile_count: pack.add(static_cast<int32_t>(ceil_div(length, parameter.tile_size))); break;
      default: pack.add(this->tensor_map(backend, parameter));
    }
  }
  for (int argument = 0; argument < std::ssize(arguments_); ++argument) {
    if (!function_.signature[argument].is_tensor) continue;
    const std::span<std::byte> memory = tensor(argument).footprint();
    pack.add_region(
        {name(argument), memory.data(), memory.size(), function_.launch.uses[argument].is_stored});
  }
  return pack;
}

}  // namespace smalt::runtime
