// Products over groups of rows, each in one launch that reads the groups' sizes on the device.

#include "ops/product.h"
#include "ops/ragged.h"

namespace smalt::ops {
namespace {

/// Tile `number` of a grid that is walked in bands of rows, so that blocks share what is in the L2 cache.
std::pair<Value, Value> in_bands(const Value& number, const Value& rows, const Value& columns) {
  constexpr int kBand = 16;
  const Value first = number / (kBand * columns) * kBand;
  const Value height = minimum(rows - first, kBand), within = number - first * columns;
  return {first + within % height, within / height};
}

void multiply_groups(Ref a, Ref b, Ref sizes, Ref out, const MatmulConfig& config) {
  const int64_t m = config.tile_m, n = config.tile_n;
  const Value groups = sizes.extent(0), columns = parts(out.extent(1), n);
  Dealer dealer;
  Value start = 0;
  for (const Value& group : range(groups + 1)) {
    // The rows that are left make one more group, whose sums have no terms.
    const Value left = a.extent(0) - start;
    const Value size = select(group < groups, load_between(sizes[group], 0, left), left),
                rows = parts(size, m);
    const Value steps = select(group < groups, parts(a.extent(1), config.tile_k), 0);
    dealer.deal(rows * columns, [&](const Value& number) {
      const auto [i, j] = in_bands(number, rows, columns);
      // Reading on into the next group keeps TMA; the store drops those rows.
      const Value sum = multiply(a.slice(0, start + i * m, m), b[group], {{}, 0, j, 0, steps}, config);
      store(out.slice(0, start, size).tile({i, j}, {m, n}), sum);
    });
    start += size;
  }
}

void contract_groups(Ref a, Ref b, Ref sizes, Ref out, const MatmulConfig& config) {
  const int64_t m = config.tile_m, n = config.tile_n;
  const Value rows = parts(out.extent(1), m), columns = parts(out.extent(2), n);
  Dealer dealer;
  Value start = 0;
  for (const Value& group : range(sizes.extent(0))) {
    const Value size = load_between(sizes[group], 0, a.extent(0) - start);
    dealer.deal(rows * columns, [&](const Value& number) {
      const auto [i, j] = in_bands(number, rows, columns);
      const Value sum = multiply(a.slice(0, start, size).transposed(), b.slice(0, start, size),
                                 {{}, i, j, 0, parts(size, config.tile_k)}, config);
      store(out[group].tile({i, j}, {m, n}), sum);
    });
    start += size;
  }
}

Kernel grouped_kernel(const MatmulConfig& config, bool contracts) {
  return Kernel([=](Ref a, Ref b, Ref sizes,
                    Ref out) { (contracts ? contract_groups : multiply_groups)(a, b, sizes, out, config); },
                {contracts ? "grouped_contraction" : "grouped_matmul", {"a", "b", "group_sizes", "out"}});
}

/// `average` is of one group.
Tensor launch(bool contracts, const Tensor& a, const Tensor& b, const Tensor& group_sizes, const Shape& shape,
              const MatmulSizes& average, const ProductOptions& options) {
  const Device& device = a.device();
  Tensor out = output_of(shape, options.out_dtype, product_dtype(a.dtype()), options.out, device);
  cached<grouped_kernel>(likeliest_config(average, device, true), contracts)
      .launch({a, b, group_sizes, out}, {options.stream, device.sm_count()});
  return out;
}

}  // namespace

Tensor grouped_matmul(const Tensor& a, const Tensor& b, const Tensor& group_sizes,
                      const ProductOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] {
    check_indices("grouped_matmul", "group_sizes", group_sizes);
    const int64_t groups = group_sizes.shape()[0], m = a.shape()[0], k = a.shape().back(),
                  n = b.shape().back();
    if (a.rank() != 2 || b.shape() != Shape{groups, k, n}) {
      reject(ErrorCode::shape_mismatch, "grouped_matmul", "(M, K), (groups, K, N) and a size for each group",
             {{"a", a}, {"b", b}, {"group_sizes", group_sizes}}, "give them such shapes");
    }
    check_factor_dtypes("grouped_matmul", a, b);
    const int64_t rows = parts(m, std::max<int64_t>(groups, 1));
    // Groups are uneven, so tiles for the average alone would be too small.
    return launch(false, a, b, group_sizes, {m, n},
                  {rows + std::min<int64_t>(rows, 32), n, k, a.dtype(), groups}, options);
  });
}

Tensor grouped_contraction(const Tensor& a, const Tensor& b, const Tensor& group_sizes,
                           const ProductOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] {
    check_indices("grouped_contraction", "group_sizes", group_sizes);
    if (a.rank() != 2 || b.rank() != 2 || a.shape()[0] != b.shape()[0]) {
      reject(ErrorCode::shape_mismatch, "grouped_contraction", "(M, K) and (M, N)", {{"a", a}, {"b", b}},
             "give them such shapes");
    }
    check_factor_dtypes("grouped_contraction", a, b);
    const int64_t groups = group_sizes.shape()[0], k = a.shape()[1], n = b.shape()[1];
    return launch(true, a, b, group_sizes, {groups, k, n},
                  {k, n, a.shape()[0] / std::max<int64_t>(groups, 1), a.dtype(), groups}, options);
  });
}

}  // namespace smalt::ops
