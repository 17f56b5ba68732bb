#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/product.h"

namespace smalt::ops {
namespace {

/// Two `tf32` tiles whose sum is within 2^-22 of `x`. An infinity goes in the low one, where it meets no zero
/// that the other operand's split has made.
std::pair<Value, Value> split_f32(const Value& x) {
  constexpr float kLargestTf32 = 0x1.ffcp127F;
  const Value high =
      cast(select(abs(x) == INFINITY, copysign(1.0F, x), clamp(x, -kLargestTf32, kLargestTf32)), tf32);
  return {high, cast(x - cast(high, f32), tf32)};
}

void accumulate(Accumulator& sum, const Ref& a, const Ref& b) {
  if (a.dtype() != f32) return mma(sum, a, b);
  const auto [a_high, a_low] = split_f32(keep_padding(load(a)));
  const auto [b_high, b_low] = split_f32(keep_padding(load(b)));
  mma(sum, a_low, b_high);
  mma(sum, a_high, b_low);
  mma(sum, a_high, b_high);
}

Value sum_tile(std::span<const Ref> factors, const TilePlace& place, const MatmulConfig& config) {
  return multiply(matrix_at(factors[0], place.batch), matrix_at(factors[1], place.batch), place, config);
}

const ProductKind& dense() {
  static const ProductKind kind{"matmul", {"a", "b"}, sum_tile};
  return kind;
}

Kernel copy_kernel() {
  const auto copy = [](Ref from, Ref to) {
    const Shape tile = matrix_tile(to, 64, 64);
    for (const auto& index : tiles(to, tile)) store(to.tile(index, tile), load(from.tile(index, tile)));
  };
  return Kernel(copy, {"repack", {"operand", "packed"}});
}

/// A copy of `x` that the fast path can read, if it cannot read `x`. Rows on odd addresses must be
/// loaded an element at a time, and wgmma cannot transpose 8- or 32-bit operands. A copy pays when it is read
/// many times.
std::optional<Tensor> repacked(const Tensor& x, int depth_axis, int64_t reuses, Stream stream) {
  constexpr int64_t kLeastReuses = 512, kLineBytes = 128;
  if (reuses < kLeastReuses || x.footprint().empty()) return std::nullopt;
  const int size = byte_size(x.dtype());
  const int last = x.rank() - 1;
  const int across = 2 * last - 1 - depth_axis;
  const int along = x.strides()[depth_axis] == 1 || x.strides()[across] != 1 ? depth_axis : across;
  auto offsets = reinterpret_cast<intptr_t>(x.data());
  for (int axis = 0; axis <= last; ++axis)
    offsets |= axis == along || x.shape()[axis] == 1 ? 0 : x.strides()[axis] * size;
  const bool needs_turning =
      along != depth_axis && size != 2 && x.dtype() != f32 && is_large_card(target_of(x));
  if (offsets % 4 == 0 && x.strides()[along] == 1 && !needs_turning) return std::nullopt;

  const bool is_by_columns = (needs_turning ? depth_axis : along) != last;
  const Tensor rows = is_by_columns ? x.transposed() : x;
  Shape padded = rows.shape();
  padded.back() = round_up(padded.back(), kLineBytes / size);
  const Tensor copy =
      Tensor::scratch(padded, x.dtype(), x.device(), stream).slice(last, 0, rows.shape().back());
  cached<copy_kernel>().launch({rows, copy}, {stream});
  return is_by_columns ? copy.transposed() : copy;
}

Shape result_shape(const Tensor& a, const Tensor& b) {
  const bool are_matrices = a.rank() >= 2 && b.rank() >= 2;
  if (!are_matrices || a.shape().back() != b.shape()[b.rank() - 2]) {
    reject(ErrorCode::shape_mismatch, "matmul", "(..., M, K) and (..., K, N)", {{"a", a}, {"b", b}},
           are_matrices && a.shape().back() == b.shape().back() ? "pass b.transposed()"
                                                                : "give them such shapes");
  }
  Shape shape(std::max(a.rank(), b.rank()), 1);
  shape[shape.size() - 2] = a.shape()[a.rank() - 2];
  shape.back() = b.shape().back();
  for (const Tensor* factor : {&a, &b}) {
    for (int axis = 0; axis < factor->rank() - 2; ++axis) {
      int64_t& extent = shape[shape.size() - factor->rank() + axis];
      if (extent == 1) extent = factor->shape()[axis];
      if (factor->shape()[axis] == 1 || factor->shape()[axis] == extent) continue;
      reject(ErrorCode::shape_mismatch, "matmul", "batch axes that broadcast", {{"a", a}, {"b", b}},
             "give them equal extents there, or 1");
    }
  }
  return shape;
}

Tensor run(const Tensor& a, const Tensor& b, const MatmulOptions& options) {
  const Shape shape = result_shape(a, b);
  check_factor_dtypes("matmul", a, b);
  const Product product(a, shape, b.rank() == 2, options);
  const MatmulSizes sizes = product.sizes();
  const MatmulConfig config = config_for(options, sizes, {product.a(), b},
                                         [](std::span<const Tensor> factors, const MatmulOptions& trial) {
                                           return run(factors[0], factors[1], trial);
                                         });
  const std::optional<Tensor> left = repacked(product.a(), product.a().rank() - 1, sizes.n, options.stream);
  const std::optional<Tensor> right = repacked(b, b.rank() - 2, sizes.m, options.stream);
  return product.run(dense(), {left ? *left : product.a(), right ? *right : b}, config);
}

Value slope(const Value& x, Activation activation) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  switch (activation) {
    case Activation::relu: return cast(x > 0, f32);
    case Activation::gelu:
      return fma(erf(x * (1 / sqrt2)), 0.5, 0.5) + x * exp(x * x * -0.5) * (inv_sqrtpi / sqrt2);
    case Activation::silu: return sigmoid(x) * fma(x, 1 - sigmoid(x), 1);
    case Activation::none: break;
  }
  return 1.0F;
}

Epilogue times_slope(Activation activation) {
  return Epilogue(
      [=](const Value& x, std::span<const Value> gradient) { return gradient[0] * slope(x, activation); });
}

}  // namespace

Value multiply(const Ref& a, const Ref& b, const TilePlace& place, const MatmulConfig& config) {
  const int64_t m = config.tile_m, n = config.tile_n, k = config.tile_k;
  const Shape shape = config.is_swapped ? Shape{n, m} : Shape{m, n};
  const Ring ring({.stages = config.stages});
  const auto add_step = [&](Accumulator& sum, const Value& step) {
    const auto staged =
        ring.fetch(std::array{a.tile({place.i, step}, {m, k}), b.tile({step, place.j}, {k, n})});
    config.is_swapped ? accumulate(sum, staged[1].transposed(), staged[0].transposed())
                      : accumulate(sum, staged[0], staged[1]);
  };
  const TimedRegion region("products");
  Value total = full(shape, 0, f32);
  if (sums_in_parts(a.dtype(), current_target())) {
    for (const Value& step : range(place.first_step, place.end_step)) {
      Accumulator part(shape);
      add_step(part, step);
      total += keep_padding(part.value());
    }
  } else {
    Accumulator sum(shape, is_float(a.dtype()) ? f32 : i32);
    for (const Value& step : range(place.first_step, place.end_step)) add_step(sum, step);
    total = sum.value();
  }
  return config.is_swapped ? transpose(total) : total;
}

void check_factor_dtypes(std::string_view operation, const Tensor& a, const Tensor& b) {
  const auto family = [](DType dtype) { return dtype == e5m2 ? e4m3 : dtype == u8 ? i8 : dtype; };
  constexpr std::array kFamilies{f16, bf16, f32, tf32, e4m3, i8};
  if (family(a.dtype()) == family(b.dtype()) && std::ranges::count(kFamilies, family(a.dtype())) != 0) return;
  reject(ErrorCode::dtype_mismatch, operation,
         "two of f16, of bf16, of f32, of 8-bit floats or of 8-bit integers", {{"a", a}, {"b", b}},
         "convert them to one of those");
}

Activation parse_activation(std::string_view name) {
  constexpr std::array<std::string_view, 4> kNames{"none", "relu", "gelu", "silu"};  // As the enumerators.
  const auto* found = std::ranges::find(kNames, name);
  if (found != kNames.end()) return static_cast<Activation>(found - kNames.begin());
  throw Error(ErrorCode::invalid_argument, {}, fmt::format("'{}' is not an activation", name),
              fmt::format("choose from: {}", fmt::join(kNames, ", ")));
}

Kernel matmul_kernel(const MatmulConfig& config) {
  MatmulConfig whole = config;
  whole.splits = 1;
  return product_kernel(&dense(), whole);
}

Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] { return run(a, b, options); });
}

Tensor activation_backward(const Tensor& gradient, const Tensor& a, const Tensor& b,
                           const MatmulOptions& options, SourceLocation where) {
  using enum Activation;
  static const std::array epilogues{times_slope(none), times_slope(relu), times_slope(gelu),
                                    times_slope(silu)};
  MatmulOptions again = options;
  again.epilogue = epilogues.at(static_cast<size_t>(std::exchange(again.activation, none)));
  again.extras = {gradient};
  again.residual.reset();
  return matmul(a, b, again, where);
}

}  // namespace smalt::ops
