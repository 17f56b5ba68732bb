#pragma once

// What the compiler and the launch checks need to know about tensors' strides.

#include <smalt/signature.h>
#include <smalt/tensor.h>

namespace smalt::runtime {

ArgumentType type_of(const Tensor& tensor);

/// Whether two positions of the tensor may be the same memory.
bool may_overlap_itself(const Tensor& tensor);

/// Exact for blocks cut from one matrix; otherwise tensors whose footprints meet count as overlapping.
bool may_overlap(const Tensor& first, const Tensor& second);

}  // namespace smalt::runtime
