#pragma once

#include <smalt/device.h>
#include <smalt/dtype.h>
#include <smalt/error.h>
#include <smalt/shape.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace smalt {

/// A strided array on a device. Copies and views share its memory, which lives as long as any of them.
class Tensor {
 public:
  /// Row-major, with unspecified contents.
  static Tensor empty(const Shape& shape, DType dtype, const Device& device = Device::best(),
                      SourceLocation where = SourceLocation::current());
  /// The same for work in `stream` alone. Making and dropping it wait for nothing, and a graph may capture
  /// both.
  static Tensor scratch(const Shape& shape, DType dtype, const Device& device, Stream stream,
                        SourceLocation where = SourceLocation::current());
  /// Row-major, holding `values` rounded to `dtype`. An `e2m1x2` is given, and read back, as its byte.
  static Tensor from(std::span<const float> values, const Shape& shape, DType dtype,
                     const Device& device = Device::best(), SourceLocation where = SourceLocation::current());
  /// Memory that the caller owns: a device pointer for a GPU, a host pointer for the emulator. `strides`
  /// count elements; none means row-major.
  static Tensor view(void* data, const Shape& shape, DType dtype, const Device& device,
                     const Shape& strides = {}, SourceLocation where = SourceLocation::current());

  void* data() const { return data_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  const Device& device() const { return device_; }

  /// A view with the last two axes swapped.
  Tensor transposed(SourceLocation where = SourceLocation::current()) const;
  /// A view of positions `begin` up to `end` along `axis`.
  Tensor slice(int axis, int64_t begin, int64_t end, SourceLocation where = SourceLocation::current()) const;

  /// The same bits as another dtype of that width, such as `tf32` for `f32`.
  Tensor as(DType dtype, SourceLocation where = SourceLocation::current()) const;
  /// A view that no kernel may store to.
  Tensor read_only() const;
  bool is_read_only() const { return is_read_only_; }

  /// Fills a row-major tensor as `from` does.
  void assign(std::span<const float> values, SourceLocation where = SourceLocation::current()) const;
  /// Fills a row-major tensor with its elements as they are stored.
  void assign_bytes(std::span<const std::byte> bytes, SourceLocation where = SourceLocation::current()) const;
  /// The elements in row-major order, once all work on the device has finished.
  std::vector<float> to_vector() const;

  /// The bytes from the lowest element to the end of the highest.
  std::span<std::byte> footprint() const;

 private:
  Tensor(void* data, Shape shape, Shape strides, DType dtype, Device device);
  Tensor(std::shared_ptr<std::byte> memory, const Shape& shape, DType dtype, const Device& device);

  void* data_;
  Shape shape_;
  Shape strides_;
  DType dtype_;
  bool is_read_only_ = false;
  Device device_;
  std::shared_ptr<void> owner_;
};

/// Such as "1000 x 264 bf16".
std::string to_string(const Tensor& tensor);

}  // namespace smalt
