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
       fmt::format("{}pass tensors that agree there, or write the index as i + 0 if they need not",
                   has_one_size ? "" : "use one tile size for both, or "));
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
  if (!use.is_stored) return;
  if (given.is_read_only()) {
    fail(ErrorCode::invalid_argument, where,
         fmt::format("{} is stored to, but is read-only", describe(argument)), "pass a writable tensor");
  }
  if (may_overlap_itself(given)) {
    fail(ErrorCode::overlapping_tensors, where,
         fmt::format("{} is stored to, but with strides {} its elements share memory", describe(argument),
                     given.strides()),
         "store to a tensor with an element for each position");
  }
  for (int other = 0; other < std::ssize(arguments_); ++other) {
    const ir::TensorUse& other_use = function_.launch.uses[other];
    const bool is_accessed = other_use.is_loaded || other_use.is_stored || other_use.is_fetched;
    if (other == argument || !is_accessed || !may_overlap(given, tensor(other))) continue;
    fail(ErrorCode::overlapping_tensors, where,
         fmt::format("{} is stored to, and shares memory with {}", describe(argument), describe(other)),
         "pass separate tensors; to update one in place, load and store through one parameter");
  }
}

int64_t Call::block_count(int64_t asked) const {
  const ir::LaunchPlan& plan = function_.launch;
  if (plan.grid ? asked != 0 : asked < 0 || asked > INT32_MAX || asked % plan.cluster_blocks != 0) {
    fail(ErrorCode::invalid_launch, function_.where,
         fmt::format("{} cannot be launched with {} blocks", function_.name, asked),
         plan.grid ? "leave `blocks` at 0; its tiles() loop decides"
                   : fmt::format("ask for a positive multiple of {} below 2^31", plan.cluster_blocks));
  }
  if (!plan.grid) return asked == 0 ? plan.cluster_blocks : asked;
  int64_t count = plan.cluster_blocks;
  for (int axis = 0; axis < std::ssize(plan.grid->axes); ++axis) {
    const ir::TiledAxis& tiled = plan.grid->axes[axis];
    count *= ceil_div(extent(tiled),
                      tiled.tile_size * (axis == plan.grid->cluster_axis ? plan.cluster_blocks : 1));
  }
  if (count > ir::kMaxExtent) {
    fail(ErrorCode::limit_exceeded, plan.grid->where,
         fmt::format("{} has {} tiles, but the limit is {}", describe(plan.grid->axes[0].argument), count,
                     ir::kMaxExtent),
         "use larger tiles");
  }
  return count;
}

TensorMap Call::tensor_map(Backend& backend, const ir::Parameter& parameter) const {
  const Tensor& mapped = tensor(parameter.argument);
  if (element_count(mapped.shape()) == 0) return {};  // The driver refuses it, and pipelines do without.
  const int size = byte_size(mapped.dtype());
  TensorMapSpec spec{.address = reinterpret_cast<uintptr_t>(mapped.data()),
                     .dtype = mapped.dtype() == tf32 ? f32 : mapped.dtype(),
                     .rank = mapped.rank(),
                     .swizzle_bytes = parameter.swizzle_bytes};
  int slot = 0;
  int64_t span = size;
  for (int axis :
       ir::tensor_map_axes(mapped.rank(), function_.signature[parameter.argument].contiguous_axis)) {
    // The stride of an axis with one position means nothing, but must keep the driver's rules.
    const int64_t stride = slot == 0                   ? size
                           : mapped.shape()[axis] == 1 ? round_up(span, kTmaAlignment)
                                                       : mapped.strides()[axis] * size;
    spec.extents[slot] = mapped.shape()[axis];
    spec.box[slot] = parameter.box[axis];
    spec.byte_strides[slot++] = stride;
    span = stride * mapped.shape()[axis];
  }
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
  if (backend.info().memory_space) return pack;  // Only the emulator checks accesses.
  for (int argument = 0; argument < std::ssize(arguments_); ++argument) {
    if (!function_.signature[argument].is_tensor) continue;
    const std::span<std::byte> memory = tensor(argument).footprint();
    pack.add_region(
        {name(argument), memory.data(), memory.size(), function_.launch.uses[argument].is_stored});
  }
  return pack;
}

}  // namespace smalt::runtime
