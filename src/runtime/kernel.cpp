#include <fmt/ranges.h>
#include <smalt/kernel.h>

#include <algorithm>
#include <bit>

#include "lang/trace.h"
#include "runtime/call.h"
#include "runtime/observers.h"
#include "runtime/specialization.h"
#include "runtime/tensor_facts.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using runtime::Specialization;
using Extents = decltype(lang::Trace::Caller::extent);

const Tensor* tensor_in(const Argument& argument) {
  const auto* tensor = std::get_if<const Tensor*>(&argument.content());
  return tensor != nullptr ? *tensor : nullptr;
}

ArgumentType type_of(const Argument& argument) {
  if (const Tensor* tensor = tensor_in(argument)) return runtime::type_of(*tensor);
  if (std::holds_alternative<float>(argument.content())) return ArgumentType::scalar(f32);
  return ArgumentType::scalar(std::holds_alternative<int32_t>(argument.content()) ? i32 : i64);
}

/// Whether some argument could have this type.
bool is_possible(const ArgumentType& type) {
  if (!type.is_tensor) return type.dtype == f32 || type.dtype == i32 || type.dtype == i64;
  if (!is_storable(type.dtype)) return false;
  const auto is_alignment = [&](int bytes, int most) {
    return bytes >= byte_size(type.dtype) && bytes <= most &&
           std::has_single_bit(static_cast<unsigned>(bytes));
  };
  return type.rank >= 1 && type.rank <= kMaxTensorRank &&
         type.contiguous_axis >= ArgumentType::kNoContiguousAxis && type.contiguous_axis < type.rank &&
         is_alignment(type.alignment, kTmaAlignment) && is_alignment(type.row_alignment, type.alignment);
}

bool is_identifier(const std::string& name) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; };
  return !name.empty() && name != "_" && is_letter(name[0]) &&
         std::ranges::all_of(name, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

}  // namespace

class Kernel::State {
 public:
  State(Definition definition, KernelOptions options, SourceLocation where)
      : definition_(std::move(definition)),
        options_(std::move(options)),
        where_(where),
        place_(to_string(where)) {
    if (!is_identifier(options_.name)) {
      fail(ErrorCode::invalid_argument, where,
           fmt::format("the kernel's name '{}' is not an identifier", options_.name),
           "use letters, digits and underscores, and no digit first");
    }
    if (options_.warps < 0 || options_.warps > kWarpSize) {
      fail(ErrorCode::invalid_argument, where, fmt::format("a kernel cannot have {} warps", options_.warps),
           "ask for 1 to 32, or 0 to let the compiler choose");
    }
  }

  /// The device that holds all the tensors.
  Device device_of(const std::vector<Argument>& arguments) const {
    const Tensor* first = nullptr;
    for (const Argument& argument : arguments) {
      const Tensor* tensor = tensor_in(argument);
      if (first == nullptr) first = tensor;
      if (tensor == nullptr ||
          tensor->device().backend().info().memory_space == first->device().backend().info().memory_space)
        continue;
      fail(
          ErrorCode::invalid_argument, where_,
          fmt::format("the tensors of one call are on different devices or contexts: {} on {} and {} on {}",
                      to_string(*first), first->device().name(), to_string(*tensor), tensor->device().name()),
          "move them to one device");
    }
    return first != nullptr ? first->device() : Device::best();
  }

  std::shared_ptr<Specialization> specialize(const std::vector<Argument>& arguments, const Device& device,
                                             bool is_timed = false) {
    const std::optional<Target> target = device.target();
    if (!target) {
      fail(
          ErrorCode::unsupported_target, where_,
          fmt::format("Smalt does not compile for {}", device.description()),
          "put the tensors on Device::best(), which is a GPU that it does compile for, or else the emulator");
    }
    Signature signature(arguments.size());
    std::ranges::transform(arguments, signature.begin(), type_of);
    return specialize(signature, *target, is_timed, &arguments,
                      [&](int argument, int axis) { return tensor_in(arguments[argument])->shape()[axis]; });
  }

  /// `arguments`, if given, only put sizes into messages. The last of a timed kernel is not the author's.
  std::shared_ptr<Specialization> specialize(const Signature& signature, Target target, bool is_timed,
                                             const std::vector<Argument>* arguments, const Extents& extent) {
    const std::lock_guard lock(mutex_);
    if (runtime::observers().compiles_afresh && !specializations_.empty())
      return std::make_shared<Specialization>(trace(signature, target, is_timed, arguments, extent));
    const auto is_as_fixed = [&](const auto& fixed) {
      return extent(fixed.first.first, fixed.first.second) == fixed.second;
    };
    for (const std::shared_ptr<Specialization>& known : specializations_) {
      if (known->traced.signature == signature && known->traced.target == target &&
          known->traced.is_timed == is_timed &&
          std::ranges::all_of(known->traced.launch.fixed_extents, is_as_fixed))
        return known;
    }
    std::vector<std::string>& names = options_.argument_names;
    while (names.size() < signature.size()) names.push_back(fmt::format("argument {}", names.size()));
    if (!is_timed) check(signature, target);
    return specializations_.emplace_back(
        std::make_shared<Specialization>(trace(signature, target, is_timed, arguments, extent)));
  }

  const std::string& place() const { return place_; }

 private:
  void check(const Signature& signature, Target target) const {
    if (const int most = limits_of(target).cluster_blocks;
        options_.cluster_blocks < 1 || options_.cluster_blocks > most) {
      fail(most == 1 ? ErrorCode::unsupported_target : ErrorCode::invalid_argument, where_,
           fmt::format("a cluster on {} has 1 to {} blocks, not {}", name_of(target), most,
                       options_.cluster_blocks),
           most == 1 ? "clusters are on " + targets_with(&TargetLimits::has_tma) : "use fewer");
    }
    const std::optional<std::vector<bool>>& takes_tensor = definition_.takes_tensor;
    if (takes_tensor && signature.size() != takes_tensor->size()) {
      fail(ErrorCode::invalid_argument, where_,
           fmt::format("{} takes {} arguments, but was given {}", options_.name, takes_tensor->size(),
                       signature.size()));
    }
    for (size_t index = 0; index < signature.size(); ++index) {
      const ArgumentType& type = signature[index];
      const std::string& name = options_.argument_names[index];
      if (takes_tensor && type.is_tensor != (*takes_tensor)[index]) {
        fail(ErrorCode::invalid_argument, where_,
             fmt::format("{} is a {}, but was given a {}", name, type.is_tensor ? "Value" : "Ref",
                         type.is_tensor ? "tensor" : "number"));
      }
      if (!is_possible(type)) {
        fail(ErrorCode::invalid_argument, where_,
             fmt::format("no argument has the type given for {}: {}, rank {}, contiguous axis {}, alignments "
                         "{} and {}",
                         name, type.dtype, type.rank, type.contiguous_axis, type.alignment,
                         type.row_alignment));
      }
    }
  }

  ir::Function trace(const Signature& signature, Target target, bool is_timed,
                     const std::vector<Argument>* arguments, const Extents& extent) const {
    ir::Function function{options_.name, target, signature, options_.argument_names, where_};
    function.is_timed = is_timed;
    function.compute.count = options_.warps;
    function.launch.cluster_blocks = options_.cluster_blocks;
    function.allows_conversions = options_.conversions == Conversion::allowed;
    const auto describe = [&](int index, bool with_strides) {
      const std::string& name = options_.argument_names[index];
      const Tensor* tensor = arguments != nullptr ? tensor_in((*arguments)[index]) : nullptr;
      if (tensor == nullptr) return fmt::format("{} ({})", name, signature[index].dtype);
      if (!with_strides) return fmt::format("{} ({})", name, to_string(*tensor));
      Shape byte_strides = tensor->strides();
      for (int64_t& stride : byte_strides) stride *= byte_size(tensor->dtype());
      return fmt::format("{} ({} at {}, with strides of {} bytes)", name, to_string(*tensor), tensor->data(),
                         fmt::join(byte_strides, " and "));
    };
    lang::Trace trace(function, {describe, extent});
    std::vector<Traced> traced;
    traced.reserve(signature.size());
    for (int index = 0; index < std::ssize(signature) - (is_timed ? 1 : 0); ++index) {
      traced.push_back(signature[index].is_tensor ? Traced(trace.tensor_argument(index))
                                                  : Traced(trace.scalar_argument(index)));
    }
    definition_.call(traced);
    trace.finish();
    return function;
  }

  Definition definition_;
  KernelOptions options_;
  SourceLocation where_;
  std::string place_;
  std::recursive_mutex mutex_;  // The author's function runs under it, and may call anything.
  std::vector<std::shared_ptr<Specialization>> specializations_;
};

Kernel::Kernel(Definition definition, KernelOptions options, SourceLocation where)
    : state_(std::make_shared<State>(std::move(definition), std::move(options), where)) {}

CompiledKernel Kernel::compile(const Signature& signature, Target target,
                               const std::vector<Shape>& shapes) const {
  return CompiledKernel(
      state_->specialize(signature, target, false, nullptr, [&](size_t argument, size_t axis) {
        return argument < shapes.size() && axis < shapes[argument].size()
                   ? std::optional(shapes[argument][axis])
                   : std::nullopt;
      }));
}

CompiledKernel Kernel::compile(const std::vector<Argument>& arguments) const {
  return CompiledKernel(state_->specialize(arguments, state_->device_of(arguments)));
}

CompiledKernel Kernel::launch(const std::vector<Argument>& arguments, const LaunchOptions& options) const {
  const Device device = state_->device_of(arguments);
  const std::shared_ptr<Specialization> compiled = state_->specialize(arguments, device);
  const runtime::Call call(compiled->lowered, arguments);
  call.check();
  const int64_t blocks = call.block_count(options.blocks);
  const runtime::Observers& observers = runtime::observers();
  if (observers.on_launch) observers.on_launch(CompiledKernel(compiled), compiled->traced, arguments);
  runtime::Backend& backend = device.backend();
  if (blocks == 0 || backend.info().is_dry) return CompiledKernel(compiled);

  const auto run = [&](Specialization& kernel, const runtime::Call& checked) {
    const Specialization::Resident& resident = kernel.load_on(backend);
    LaunchShape shape = kernel.shape();
    shape.grid[0] = kernel.lowered.launch.grid ? std::min<int64_t>(blocks, resident.blocks) : blocks;
    runtime::launch_checked(backend, *resident.kernel, shape, checked.pack(backend), options.stream,
                            state_->place());
  };
  if (observers.timeline == nullptr || compiled->traced.region_names.empty()) {
    run(*compiled, call);
    return CompiledKernel(compiled);
  }
  const Tensor lists = runtime::make_mark_lists(compiled->lowered, blocks, device);
  std::vector<Argument> with_lists = arguments;
  with_lists.emplace_back(lists);
  const std::shared_ptr<Specialization> timed = state_->specialize(with_lists, device, true);
  run(*timed, runtime::Call(timed->lowered, with_lists));
  runtime::add_marks(*observers.timeline, timed->traced, lists);
  return CompiledKernel(compiled);
}

std::vector<CompiledKernel> kernels_launched_by(const std::function<void()>& work) {
  std::vector<CompiledKernel> kernels;
  const runtime::Setting noting(
      runtime::observers().on_launch,
      [&](const CompiledKernel& kernel, const auto&...) { kernels.push_back(kernel); });
  work();
  return kernels;
}

}  // namespace smalt
