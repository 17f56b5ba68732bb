#pragma once

// Blackwell's block-scaled and sparse products.

#include <smalt/ops/products.h>

namespace smalt::ops {

/// On sm_100a, (a * a_scales) (b * b_scales), by default as `bf16`. Scales are (M or N, blocks along K), or
/// what `arrange_scales` makes of that, which spares this call two launches.
///
///   MXFP8   e4m3 or e5m2, with a ue8m0 for 32 elements
///   MXFP4   e2m1x2, paired along K, with a ue8m0 for 32 numbers
///   NVFP4   e2m1x2, with an e4m3 for 16 numbers
Tensor scaled_matmul(const Tensor& a, const Tensor& b, const Tensor& a_scales, const Tensor& b_scales,
                     const ProductOptions& options = {}, SourceLocation where = SourceLocation::current());

struct ArrangeOptions {
  int group_rows = 128;  ///< Fewer are for a collective `tcgen05_mma` of 64 rows in each block.
  std::optional<Tensor> out;
  Stream stream = nullptr;
};

/// (rows, blocks) of scales as (groups of rows, blocks rounded up to 4, 128), which is the form that
/// `tcgen05_copy` takes.
Tensor arrange_scales(const Tensor& scales, const ArrangeOptions& options = {},
                      SourceLocation where = SourceLocation::current());
Shape arranged_shape(const Shape& scales, int group_rows = 128);

struct SparseMatrix {
  Tensor values;    ///< M x K / 2.
  Tensor metadata;  ///< Bytes, with a row for each lane of tensor memory.
};

/// Takes a matrix with at most 2 nonzeros in each 4 elements of a row, or for `tf32` 1 in each 2. The host
/// does the work.
SparseMatrix compress_sparse(const Tensor& dense, const std::optional<SparseMatrix>& out = {},
                             SourceLocation where = SourceLocation::current());
/// Of the values and the metadata.
std::pair<Shape, Shape> compressed_shapes(const Shape& dense, DType dtype);

/// On sm_100a, a b for `f16`, `bf16`, `tf32`, 8-bit floats (by default into `bf16`) or 8-bit integers (into
/// `i32`).
Tensor sparse_matmul(const SparseMatrix& a, const Tensor& b, const ProductOptions& options = {},
                     SourceLocation where = SourceLocation::current());

}  // namespace smalt::ops
