#include <smalt/tensor.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "runtime/backend.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"
#include "support/float_format.h"
#include "support/tensor_map.h"

namespace smalt {
namespace {

constexpr double kMaxBytes = 0x1p48;

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

/// Afterwards, no product of these extents and strides can overflow.
void check_geometry(const Shape& shape, const Shape& strides, DType dtype, SourceLocation where) {
  if (!is_storable(dtype)) {
    fail(ErrorCode::dtype_mismatch, where, fmt::format("a tensor cannot hold {}", dtype),
         "use an integer or a float of 8 to 64 bits");
  }
  if (shape.empty() || shape.size() > kMaxTensorRank ||
      (!strides.empty() && strides.size() != shape.size())) {
    fail(ErrorCode::shape_mismatch, where,
         fmt::format("a tensor has 1 to {} axes and a stride for each, not {} axes and {} strides",
                     kMaxTensorRank, shape.size(), strides.size()));
  }
  double packed = byte_size(dtype);
  double reach = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) {
      fail(ErrorCode::shape_mismatch, where,
           fmt::format("the shape {} has a negative extent", shape_text(shape)));
    }
    const double extent = static_cast<double>(std::max<int64_t>(shape[axis], 1));
    packed *= extent;
    if (!strides.empty()) reach += extent * std::abs(static_cast<double>(strides[axis])) * byte_size(dtype);
  }
  if (std::max(packed, reach) > kMaxBytes) {
    fail(ErrorCode::limit_exceeded, where,
         fmt::format("{} {} spans more than 2^48 bytes", shape_text(shape), dtype));
  }
}

size_t checked_size(const Shape& shape, DType dtype, SourceLocation where) {
  check_geometry(shape, {}, dtype, where);
  return element_count(shape) * byte_size(dtype);
}

void encode(float value, DType dtype, std::byte* element, SourceLocation where) {
  const float limit =
      static_cast<float>(uint64_t{1} << (bit_size(dtype) - 1)) * (is_unsigned(dtype) ? 2.0F : 1.0F);
  if (!is_float(dtype) && !(value >= (is_unsigned(dtype) ? 0 : -limit) && value < limit)) {
    fail(ErrorCode::dtype_mismatch, where, fmt::format("the value {} does not fit {}", value, dtype));
  }
  const uint64_t bits = is_float(dtype) ? encode_float(value, dtype)
                        : value < 0     ? static_cast<int64_t>(value)
                                        : static_cast<uint64_t>(value);
  std::memcpy(element, &bits, byte_size(dtype));  // The low bytes: CUDA's hosts are little-endian.
}

float decode(const std::byte* element, DType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, byte_size(dtype));
  if (is_float(dtype)) return static_cast<float>(decode_float(bits, dtype));
  const int spare = 64 - bit_size(dtype);
  return is_unsigned(dtype) ? static_cast<float>(bits)
                            : static_cast<float>(static_cast<int64_t>(bits << spare) >> spare);
}

}  // namespace

Tensor::Tensor(void* data, Shape shape, Shape strides, DType dtype, Device device)
    : data_(data),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      dtype_(dtype),
      device_(std::move(device)) {}

Tensor Tensor::view(void* data, const Shape& shape, DType dtype, const Device& device, const Shape& strides,
                    SourceLocation where) {
  check_geometry(shape, strides, dtype, where);
  if (element_count(shape) > 0 &&
      (data == nullptr || reinterpret_cast<uintptr_t>(data) % byte_size(dtype) != 0)) {
    fail(ErrorCode::misaligned_tensor, where,
         fmt::format("the address {} is null or not a multiple of {} bytes, the size of {}", data,
                     byte_size(dtype), dtype));
  }
  return {data, shape, strides.empty() ? row_major_strides(shape) : strides, dtype, device};
}

Tensor::Tensor(std::shared_ptr<std::byte> memory, const Shape& shape, DType dtype, const Device& device)
    : Tensor(memory.get(), shape, row_major_strides(shape), dtype, device) {
  owner_ = std::move(memory);
}

Tensor Tensor::empty(const Shape& shape, DType dtype, const Device& device, SourceLocation where) {
  return {device.backend().allocate(checked_size(shape, dtype, where)), shape, dtype, device};
}

Tensor Tensor::scratch(const Shape& shape, DType dtype, const Device& device, Stream stream,
                       SourceLocation where) {
  return {device.backend().allocate_in(stream, checked_size(shape, dtype, where)), shape, dtype, device};
}

Tensor Tensor::from(std::span<const float> values, const Shape& shape, DType dtype, const Device& device,
                    SourceLocation where) {
  Tensor tensor = empty(shape, dtype, device, where);
  tensor.assign(values, where);
  return tensor;
}

void Tensor::assign(std::span<const float> values, SourceLocation where) const {
  if (std::ssize(values) != element_count(shape_)) {
    fail(ErrorCode::shape_mismatch, where,
         fmt::format("{} values were given for a tensor of {}, which holds {}", values.size(),
                     shape_text(shape_), element_count(shape_)));
  }
  const size_t size = byte_size(dtype_);
  std::vector<std::byte> bytes(values.size() * size);
  for (size_t index = 0; index < values.size(); ++index)
    encode(values[index], dtype_, &bytes[index * size], where);
  assign_bytes(bytes, where);
}

void Tensor::assign_bytes(std::span<const std::byte> bytes, SourceLocation where) const {
  const Shape packed = row_major_strides(shape_);
  for (int axis = 0; axis < rank() && !bytes.empty(); ++axis) {
    if (is_read_only_ || (shape_[axis] > 1 && strides_[axis] != packed[axis]))
      fail(ErrorCode::invalid_argument, where,
           fmt::format("{} is read-only or not row-major", to_string(*this)), "fill a new tensor");
  }
  if (bytes.size() != footprint().size())
    fail(ErrorCode::shape_mismatch, where,
         fmt::format("{} does not have {} bytes", to_string(*this), bytes.size()));
  device_.backend().upload(static_cast<std::byte*>(data_), bytes);
}

Tensor Tensor::as(DType dtype, SourceLocation where) const {
  if (!is_storable(dtype) || bit_size(dtype) != bit_size(dtype_))
    fail(ErrorCode::dtype_mismatch, where,
         fmt::format("{} cannot be read as {}, which has another width", to_string(*this), dtype));
  Tensor view = *this;
  view.dtype_ = dtype;
  return view;
}

Tensor Tensor::transposed(SourceLocation where) const {
  if (rank() < 2) {
    fail(ErrorCode::shape_mismatch, where, fmt::format("{} has no two axes to swap", to_string(*this)));
  }
  Tensor swapped = *this;
  std::swap(swapped.shape_[rank() - 1], swapped.shape_[rank() - 2]);
  std::swap(swapped.strides_[rank() - 1], swapped.strides_[rank() - 2]);
  return swapped;
}

Tensor Tensor::slice(int axis, int64_t begin, int64_t end, SourceLocation where) const {
  if (axis < 0 || axis >= rank() || begin < 0 || begin > end || end > shape_[axis]) {
    fail(ErrorCode::shape_mismatch, where,
         fmt::format("{} has no positions {} up to {} along axis {}", to_string(*this), begin, end, axis));
  }
  Tensor part = *this;
  part.shape_[axis] = end - begin;
  if (element_count(part.shape_) > 0)
    part.data_ = static_cast<std::byte*>(data_) + begin * strides_[axis] * byte_size(dtype_);
  return part;
}

Tensor Tensor::read_only() const {
  Tensor view = *this;
  view.is_read_only_ = true;
  return view;
}

std::span<std::byte> Tensor::footprint() const {
  auto* first = static_cast<std::byte*>(data_);
  if (element_count(shape_) == 0) return {first, size_t{0}};
  int64_t below = 0;
  int64_t above = 0;
  for (int axis = 0; axis < rank(); ++axis)
    (strides_[axis] < 0 ? below : above) += (shape_[axis] - 1) * strides_[axis];
  return {first + below * byte_size(dtype_), static_cast<size_t>((above - below + 1) * byte_size(dtype_))};
}

std::vector<float> Tensor::to_vector() const {
  const std::span<std::byte> stored = footprint();
  std::vector<std::byte> downloaded(device_.is_emulator() ? 0 : stored.size());
  device_.backend().download(downloaded, stored.data());
  const std::byte* first = (device_.is_emulator() ? stored.data() : downloaded.data()) +
                           (static_cast<std::byte*>(data_) - stored.data());

  std::vector<float> values(element_count(shape_));
  const int64_t size = byte_size(dtype_);
  // Where elements outnumber bit patterns, each pattern is decoded once.
  std::vector<float> decoded(size <= 2 && values.size() >> 8 * size != 0 ? 1 << 8 * size : 0);
  for (uint32_t bits = 0; bits < decoded.size(); ++bits)
    decoded[bits] = decode(reinterpret_cast<const std::byte*>(&bits), dtype_);
  Shape position(shape_.size());
  int64_t offset = 0;
  for (float& value : values) {
    const auto* element = reinterpret_cast<const uint8_t*>(first + offset * size);
    value = decoded.empty() ? decode(first + offset * size, dtype_)
                            : decoded[size == 1 ? element[0] : element[0] | element[1] << 8];
    for (int axis = rank() - 1; axis >= 0; --axis) {
      offset += strides_[axis];
      if (++position[axis] < shape_[axis]) break;
      offset -= std::exchange(position[axis], 0) * strides_[axis];
    }
  }
  return values;
}

std::string to_string(const Tensor& tensor) {
  return fmt::format("{} {}", shape_text(tensor.shape()), tensor.dtype());
}

}  // namespace smalt
