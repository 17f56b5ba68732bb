#pragma once

#include "python/bindings.h"

namespace smalt::python {

/// Python's `Tensor`.
struct PythonTensor {
  Tensor tensor;
  nb::object owner;  ///< Of memory that is not Smalt's.
};

/// The emulator of a target's name or of None, or a `Device` as it is.
Device host_device(nb::handle target);
const Device& cuda_device(int ordinal);
/// An array with no axes counts as a vector of one element.
inline Shape with_an_axis(Shape shape) {
  if (shape.empty()) shape.push_back(1);
  return shape;
}

/// An emulator that prints and warns as Python does, and stops on Ctrl-C.
Device python_emulator(EmulatorOptions options);

/// The tensor in a DLPack capsule, which it keeps alive.
PythonTensor from_capsule(nb::handle capsule);
/// An object with `__dlpack__` that shares the tensor's memory.
nb::object exporter_of(const PythonTensor& given);

/// The arrays of one call, as tensors that stay valid while this lives.
class Arrays {
 public:
  /// `target` places the arrays that are in host memory. `stream` is a number, or None for the arrays' own.
  Arrays(nb::handle target, nb::handle stream, size_t most);

  const Tensor& add(nb::handle array);
  std::optional<Tensor> add_unless_none(nb::handle array) {
    return array.is_none() ? std::nullopt : std::optional(add(array));
  }
  Stream stream() const { return stream_.value_or(nullptr); }
  /// Tells PyTorch, whose autograd would otherwise use what it had saved of the tensor.
  static void note_store(nb::handle array);

 private:
  nb::handle target_;
  std::optional<Stream> stream_;
  std::vector<PythonTensor> tensors_;
};

}  // namespace smalt::python
