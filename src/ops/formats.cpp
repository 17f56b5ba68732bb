// The forms in which Blackwell's tensor cores read scales and sparse matrices. The PTX manual only draws
// them; CuTe's `tmem_sf_frg` and `tmem_e_frg` spell them out.

#include <fmt/ranges.h>
#include <smalt/smalt.h>

#include <bit>

#include "ops/common.h"

namespace smalt::ops {
namespace {

constexpr int kLanes = 128;

/// In a chunk of 512 bytes, scale k of row r is at 16 (r % 32) + 4 (r / 32) + k.
Kernel arranging_kernel(int group_rows) {
  return Kernel(
      [=](Ref scales, Ref out) {
        for (auto [group, chunk, zero] : tiles(out, {1, 4, kLanes})) {
          const Value offset = iota({4, kLanes}, 0) * kLanes + iota({4, kLanes}, 1);
          const Value row = offset / 16 + offset % 16 / 4 * 32;
          store(out.as(u8)[group].tile({chunk, 0}, {4, kLanes}),
                gather(scales.as(u8), {group * group_rows + row, chunk * 4 + offset % 4}, row < group_rows));
        }
      },
      {"arrange_scales", {"scales", "out"}});
}

/// Half of the elements in a group are kept, and 4 bits say which.
int64_t group_length(DType dtype) { return byte_size(dtype) == 4 ? 2 : 4; }

/// The lane and the bit at which a group's 4 bits lie.
std::pair<int64_t, int64_t> place_of(int64_t row, int64_t group, DType dtype) {
  if (byte_size(dtype) == 1) return {row, 4 * group};
  return {row / 16 * 16 + group / 4 % 2 * 8 + row % 8, group / 8 * 32 + row / 8 % 2 * 16 + group % 4 * 4};
}

}  // namespace

Shape arranged_shape(const Shape& scales, int group_rows) {
  if (scales.size() != 2 || group_rows < 1 || group_rows > kLanes) {
    throw Error(ErrorCode::shape_mismatch, {},
                fmt::format("scales are a matrix, in groups of at most 128 rows, not {} in groups of {}",
                            fmt::join(scales, " x "), group_rows),
                "pass (rows, blocks along K)");
  }
  return {parts(scales[0], group_rows), round_up(scales[1], 4), kLanes};
}

Tensor arrange_scales(const Tensor& scales, const ArrangeOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] {
    if (scales.dtype() != ue8m0 && scales.dtype() != e4m3)
      throw Error(ErrorCode::dtype_mismatch, {},
                  fmt::format("scales are ue8m0 or e4m3, not {}", to_string(scales)), "convert them");
    Tensor out = output_of(arranged_shape(scales.shape(), options.group_rows), scales.dtype(), scales.dtype(),
                           options.out, scales.device());
    cached<arranging_kernel>(options.group_rows).launch({scales, out}, {options.stream});
    return out;
  });
}

std::pair<Shape, Shape> compressed_shapes(const Shape& dense, DType dtype) {
  constexpr int kMetadataMultiple = 32;  // Bytes, so that a kernel's last step along K finds valid ones.
  if (dense.size() != 2 || byte_size(dtype) > 4) {
    throw Error(ErrorCode::shape_mismatch, {},
                fmt::format("a sparse matrix has 2 axes and elements of at most 32 bits, not {} {}",
                            fmt::join(dense, " x "), name_of(dtype)));
  }
  const int64_t groups = parts(dense[1], group_length(dtype));
  return {{dense[0], groups * group_length(dtype) / 2},
          {round_up(dense[0], kLanes), round_up(std::max<int64_t>((groups + 1) / 2, 1), kMetadataMultiple)}};
}

SparseMatrix compress_sparse(const Tensor& dense, const std::optional<SparseMatrix>& out,
                             SourceLocation where) {
  const DType dtype = dense.dtype();
  const auto [shape, metadata_shape] = compressed_shapes(dense.shape(), dtype);
  const std::vector<float> elements =
      dense.device().is_dry() ? std::vector<float>(dense.shape()[0] * dense.shape()[1]) : dense.to_vector();
  const int64_t length = group_length(dtype), depth = dense.shape()[1];
  std::vector<float> values(shape[0] * shape[1]), metadata(metadata_shape[0] * metadata_shape[1]);
  for (int64_t row = 0; row < metadata_shape[0]; ++row) {
    for (int64_t group = 0; group < 2 * metadata_shape[1]; ++group) {
      const auto element = [&](int64_t place) {
        return row < shape[0] && group * length + place < depth
                   ? elements[row * depth + group * length + place]
                   : 0;
      };
      unsigned kept = 0;
      for (int place = 0; place < length; ++place) {
        const bool is_zero =
            dtype == e2m1x2 ? (static_cast<int>(element(place)) & 0x77) == 0 : element(place) == 0;
        kept |= is_zero ? 0 : 1U << place;
      }
      if (std::popcount(kept) > length / 2) {
        throw Error(
            ErrorCode::invalid_argument, to_string(where),
            fmt::format("row {} has {} nonzeros among columns {} to {}, but a sparse matrix has at most {}",
                        row, std::popcount(kept), group * length, group * length + length - 1, length / 2),
            "prune it first, as by zeroing the smaller half of each such group");
      }
      while (std::popcount(kept) < length / 2) kept |= kept + 1;
      const int first = std::countr_zero(kept), last = std::bit_width(kept) - 1;
      if (const int64_t column = group * length / 2; row < shape[0] && column < shape[1]) {
        values[row * shape[1] + column] = element(first);
        values[row * shape[1] + column + length / 2 - 1] = element(last);
      }
      // An element of 32 bits is named as two of 16.
      const int bits = length == 2 ? 2 * first | (2 * first + 1) << 2 : first | last << 2;
      const auto [lane, bit] = place_of(row, group, dtype);
      metadata[lane * metadata_shape[1] + bit / 8] += static_cast<float>(bits << bit % 8);
    }
  }
  const auto holding = [&](const std::vector<float>& numbers, const Shape& extents, DType kind,
                           const Tensor* given) {
    Tensor tensor = output_of(extents, kind, kind, given != nullptr ? std::optional(*given) : std::nullopt,
                              dense.device());
    tensor.assign(numbers, where);
    return tensor;
  };
  return {holding(values, shape, dtype, out ? &out->values : nullptr),
          holding(metadata, metadata_shape, u8, out ? &out->metadata : nullptr)};
}

}  // namespace smalt::ops
