// Products with 4- and 8-bit weights, which are unpacked in registers as the tensor cores' left operand.

#include "ops/product.h"

namespace smalt::ops {
namespace {

constexpr int kDepth = 128;

/// (n, 4, 4) words, as `pack_weights` lays them out, to (n, 128) numbers: their nibbles less `offset`. A
/// nibble in the low bits of a suitable power of two reads as that number plus the nibble, two at a time.
Value unpack(const Value& words, DType dtype, int offset) {
  const int64_t n = words.shape()[0];
  const int power = dtype == f16 ? 1024 : 128;
  const int power_bits = dtype == f16 ? 0x64006400 : 0x43004300;
  // (a & b) | c, which the assembler would make two instructions of.
  const Value pairs = inline_ptx("lop3.b32 $0, $1, $2, $3, 0xea;", i32,
                                 {expand_dims(words, 3) >> 4 * iota({4}, 0), 0x000f000f, power_bits});
  const Value numbers = reshape(bitcast(pairs, dtype), {n, 4, 16, 2});
  return reshape(transpose(numbers, {0, 2, 1, 3}), {n, kDepth}) - (power + offset);
}

template <int ScalesInStep>
Value sum_tile(std::span<const Ref> factors, const TilePlace& place, const MatmulConfig& config) {
  constexpr int kWidth = kDepth / ScalesInStep;
  const Ref a = matrix_at(factors[0], place.batch);
  const Ref &packed = factors[1], &scales = factors[2];
  const int64_t m = config.tile_m, n = config.tile_n, bits = packed.fixed_extent(2) / 4;
  const Value group_size = maximum(a.extent(1) / scales.extent(0), 1);
  const Ring ring({.stages = config.stages});
  Accumulator sum({n, m});
  for (const Value& step : range(place.first_step, place.end_step)) {
    std::vector<Ref> wanted{a.tile({place.i, step}, {m, kDepth}),
                            packed[step].tile({place.j, 0}, {n, 4 * bits})};
    for (int part = 0; part < ScalesInStep; ++part)
      wanted.push_back(scales[(step * kDepth + part * kWidth) / group_size].tile({place.j}, {n}));
    const std::vector<Ref> staged = ring.fetch(wanted);

    const Value words = reshape(keep_padding(load(staged[1])), {n, 4, bits});
    Value weights = unpack(slice(words, 2, 0, 4), a.dtype(), 8);
    if (bits == 8) weights = fma(weights, 16, unpack(slice(words, 2, 4, 4), a.dtype(), 0));
    std::vector<Value> scaled;
    scaled.reserve(ScalesInStep);
    for (int part = 0; part < ScalesInStep; ++part)
      scaled.push_back(slice(weights, 1, part * kWidth, kWidth) *
                       expand_dims(keep_padding(load(staged[2 + part])), 1));
    mma(sum, concatenate(scaled, 1), staged[0].transposed());
  }
  return transpose(sum.value());
}

const ProductKind& kind_for(int64_t groups, int64_t group_size) {
  static const std::vector<std::string> names{"a", "packed", "scales"};
  static const std::array<ProductKind, 3> kinds{{{"quantized_matmul", names, sum_tile<1>},
                                                 {"quantized_matmul", names, sum_tile<2>},
                                                 {"quantized_matmul", names, sum_tile<4>}}};
  return kinds.at(groups == 1 || group_size % kDepth == 0 ? 0 : group_size % (kDepth / 2) == 0 ? 1 : 2);
}

Tensor run(const Tensor& a, const Tensor& packed, const Tensor& scales, const MatmulOptions& options) {
  const auto refuse = [&](ErrorCode code, std::string_view rule, std::string fix) {
    reject(code, "quantized_matmul", rule, {{"a", a}, {"packed", packed}, {"scales", scales}},
           std::move(fix));
  };
  const int64_t k = a.shape().back(), n = scales.shape().back(), groups = scales.shape()[0];
  const int bits = packed.shape().back() == 16 ? 4 : 8;
  if (a.rank() < 2 || scales.rank() != 2 || packed.dtype() != i32 ||
      packed.shape() != packed_shape({k, n}, bits)) {
    refuse(ErrorCode::shape_mismatch, "(..., M, K), packed K x N weights, and (groups, N) scales",
           "pass what pack_weights() makes of such weights");
  }
  if (groups == 0 || (groups > 1 && k % (32 * groups) != 0))
    refuse(ErrorCode::not_divisible, "one group, or equal groups of a multiple of 32 rows",
           "quantize in such groups");
  if ((a.dtype() != f16 && a.dtype() != bf16) || scales.dtype() != a.dtype())
    refuse(ErrorCode::dtype_mismatch, "a and scales that are both f16 or both bf16", "convert them");

  Shape shape = a.shape();
  shape.back() = n;
  const Product product(a, shape, true, options);
  MatmulSizes sizes = product.sizes();
  sizes.weight_bits = bits;
  MatmulConfig config = config_for(options, sizes, {product.a(), packed, scales},
                                   [](std::span<const Tensor> factors, const MatmulOptions& trial) {
                                     return run(factors[0], factors[1], factors[2], trial);
                                   });
  config.tile_k = kDepth;
  return product.run(kind_for(groups, k / groups), {product.a(), packed, scales}, config);
}

Tensor pack(const Tensor& weights, int bits, const std::optional<Tensor>& out) {
  if (weights.dtype() != i8)
    reject(ErrorCode::dtype_mismatch, "pack_weights", "i8", {{"weights", weights}},
           "round them, and convert them");
  const Shape shape = packed_shape(weights.shape(), bits);
  Tensor packed = output_of(shape, i32, i32, out, weights.device());
  if (weights.device().is_dry()) return packed;

  const int64_t k = weights.shape()[0], n = weights.shape()[1], half = 1 << (bits - 1);
  std::vector<uint32_t> words(shape[0] * shape[1] * shape[2]);
  for (int64_t step = 0; step < shape[0]; ++step) {
    std::vector<float> rows = weights.slice(0, step * kDepth, std::min(k, (step + 1) * kDepth)).to_vector();
    rows.resize(kDepth * n);
    for (int64_t row = 0; row < kDepth; ++row) {
      // The thread that multiplies this row finds it in one 16-byte load, beside its neighbour's half.
      const int64_t word = row / 2 % 4 * bits + row / 32, shift = row % 2 * 16 + row / 8 % 4 * 4;
      for (int64_t column = 0; column < n; ++column) {
        const auto weight = static_cast<int64_t>(rows[row * n + column]);
        if (weight < -half || weight >= half) {
          throw Error(ErrorCode::invalid_argument, {},
                      fmt::format("the weight at ({}, {}) is {}, which does not fit {} bits",
                                  step * kDepth + row, column, weight, bits),
                      fmt::format("keep them from {} to {}", -half, half - 1));
        }
        uint32_t* high = &words[(step * n + column) * shape[2] + word];
        *high |= (weight + half) >> (bits - 4) << shift;
        if (bits == 8) high[4] |= (weight & 15) << shift;
      }
    }
  }
  packed.assign_bytes(std::as_bytes(std::span(words)));
  return packed;
}

}  // namespace

Shape packed_shape(const Shape& weights, int bits) {
  if (weights.size() != 2 || (bits != 4 && bits != 8)) {
    throw Error(ErrorCode::invalid_argument, {},
                fmt::format("packed weights are a matrix of 4 or 8 bits, not {} axes of {} bits",
                            weights.size(), bits),
                "pass K x N weights, and 4 or 8");
  }
  return {parts(weights[0], kDepth), weights[1], int64_t{kDepth} * bits / 32};
}

Tensor pack_weights(const Tensor& weights, int bits, const std::optional<Tensor>& out, SourceLocation where) {
  return at_callers_line(where, [&] { return pack(weights, bits, out); });
}

Tensor quantized_matmul(const Tensor& a, const Tensor& packed, const Tensor& scales,
                        const MatmulOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] { return run(a, packed, scales, options); });
}

}  // namespace smalt::ops
