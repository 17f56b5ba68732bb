#include "runtime/argument_pack.h"

#include <algorithm>

#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt::runtime {

ArgumentPack::ArgumentPack(size_t expected_count) {
  storage_.reserve(expected_count);
  slots_.reserve(expected_count);
}

void ArgumentPack::add_bytes(std::span<const std::byte> bytes) {
  const auto offset = static_cast<uint32_t>(storage_.size() * sizeof(TensorMap));
  storage_.resize(storage_.size() + ceil_div(std::ssize(bytes), sizeof(TensorMap)));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(storage_)).begin() + offset);
  slots_.push_back({offset, static_cast<uint32_t>(bytes.size())});
}

std::span<const std::byte> ArgumentPack::operator[](size_t index) const {
  return std::as_bytes(std::span(storage_)).subspan(slots_[index].offset, slots_[index].size);
}

TensorMap encode_checked(Backend& backend, const TensorMapSpec& spec, const std::string& place) {
  if (const auto rule = broken_rule(spec)) {
    throw Error(ErrorCode::invalid_launch, place, "invalid tensor map: " + *rule);
  }
  return backend.encode(spec);
}

void launch_checked(Backend& backend, const LoadedKernel& kernel, const LaunchShape& shape,
                    const ArgumentPack& arguments, Stream stream, const std::string& place) {
  const std::vector<uint32_t>& sizes = kernel.parameter_sizes;
  if (arguments.size() != sizes.size()) {
    throw Error(
        ErrorCode::invalid_launch, place,
        fmt::format("the kernel takes {} parameters, but params has {}", sizes.size(), arguments.size()));
  }
  for (size_t index = 0; index < sizes.size(); ++index) {
    if (arguments[index].size() == sizes[index]) continue;
    throw Error(ErrorCode::invalid_launch, place,
                fmt::format("params[{}] has {} bytes, but the kernel's parameter has {}", index,
                            arguments[index].size(), sizes[index]));
  }
  check_shape(backend, shape, place);
  backend.launch(kernel, shape, arguments, stream);
}

void check_shape(const Backend& backend, const LaunchShape& shape, const std::string& place) {
  // A GPU that Smalt does not know gets the largest limits here, and its own from the driver.
  if (const auto rule = broken_rule(shape, limits_of(backend.info().target.value_or(Target::sm_90a)))) {
    throw Error(ErrorCode::invalid_launch, place, *rule);
  }
}

}  // namespace smalt::runtime
