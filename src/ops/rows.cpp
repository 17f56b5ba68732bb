// Operations along the last axis.

#include <fmt/core.h>
#include <smalt/smalt.h>

#include <bit>
#include <cmath>

#include "ops/common.h"

namespace smalt::ops {
namespace {

constexpr ReduceOptions kKeep{.keep_dims = true};

void softmax_rows(Ref x, Ref out, const Shape& tile) {
  for (const auto& index : tiles(out, tile)) {
    const Value row = cast(load(x.tile(index, tile)), f32);
    const Value weights = exp(row - max(row, -1, kKeep));
    store(out.tile(index, tile), weights * (1 / sum(weights, -1, kKeep)));
  }
}

void rms_norm_rows(Ref x, Ref out, Ref weight, Value eps, const Shape& tile) {
  for (const auto& index : tiles(out, tile)) {
    const Value row = cast(load(x.tile(index, tile)), f32);
    const Value scale = rsqrt(sum(row * row, -1, kKeep) / x.extent(-1) + eps);
    store(out.tile(index, tile), row * scale * cast(load(weight.tile({0}, {tile.back()})), f32));
  }
}

/// Calls `visit` on the index of each tile of a row that is too long for one.
void for_parts(const Ref& x, const std::vector<Value>& index, const Shape& tile,
               const std::function<void(const std::vector<Value>&)>& visit) {
  for (const Value& part : range((x.extent(-1) + (tile.back() - 1)) / tile.back())) {
    std::vector<Value> moved = index;
    moved.push_back(part);
    visit(moved);
  }
}

Shape without_last(const Shape& tile) { return {tile.begin(), tile.end() - 1}; }

void softmax_long_rows(Ref x, Ref out, const Shape& tile) {
  for (const auto& index : tiles(out.at(-1, 0), without_last(tile))) {
    Value top = full(Shape(tile.size(), 1), -INFINITY, f32);
    Value total = full(top.shape(), 0, f32);
    for_parts(x, index, tile, [&](const auto& part) {
      const Value row = fill_padding(cast(load(x.tile(part, tile)), f32), -INFINITY);
      const Value new_top = maximum(top, max(row, -1, kKeep));
      const Value shift = select(new_top == -INFINITY, 0, new_top);
      total = fma(total, exp(top - shift), sum(exp(row - shift), -1, kKeep));
      top = new_top;
    });
    for_parts(x, index, tile, [&](const auto& part) {
      store(out.tile(part, tile), exp(cast(load(x.tile(part, tile)), f32) - top) * (1 / total));
    });
  }
}

void rms_norm_long_rows(Ref x, Ref out, Ref weight, Value eps, const Shape& tile) {
  for (const auto& index : tiles(out.at(-1, 0), without_last(tile))) {
    Value squares = full(tile, 0, f32);
    for_parts(x, index, tile, [&](const auto& part) {
      squares += keep_padding(power(cast(load(x.tile(part, tile)), f32), 2));
    });
    const Value scale = rsqrt(sum(squares, -1, kKeep) / x.extent(-1) + eps);
    for_parts(x, index, tile, [&](const auto& part) {
      store(out.tile(part, tile), cast(load(x.tile(part, tile)), f32) * scale *
                                      cast(load(weight.tile({part.back()}, {tile.back()})), f32));
    });
  }
}

Shape tile_for(const Ref& x, const RowConfig& config) {
  Shape tile(std::max(x.rank(), 2) - 2, 1);
  tile.insert(tile.end(), {config.rows, config.width});
  return tile;
}

/// Both as views of at least 2 axes, with as many of the leading ones merged as their strides allow.
std::pair<Tensor, Tensor> as_rows(const Tensor& x, const Tensor& out) {
  Shape shape{1};
  Shape x_strides{0};
  Shape out_strides{0};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t extent = x.shape()[axis];
    const bool is_last = axis + 1 == x.rank();
    if (extent == 1 && !is_last) continue;
    const bool merges =
        !is_last && (shape.back() == 1 || (x_strides.back() == extent * x.strides()[axis] &&
                                           out_strides.back() == extent * out.strides()[axis]));
    if (!merges) {
      for (Shape* grown : {&shape, &x_strides, &out_strides}) grown->push_back(1);
    }
    shape.back() *= extent;
    x_strides.back() = x.strides()[axis];
    out_strides.back() = out.strides()[axis];
  }
  return {restrided(x, shape, x_strides), restrided(out, shape, out_strides)};
}

template <auto Make, typename... Extras>
Tensor along_rows(std::string_view name, const Tensor& x, const OutputOptions& options,
                  const Extras&... extras) {
  if (!is_float(x.dtype()) || x.dtype() == f64) {
    throw Error(ErrorCode::dtype_mismatch, {},
                fmt::format("{} takes floats of at most 32 bits, but x is {}", name, to_string(x)),
                "convert it to f32");
  }
  Tensor out = output_like(x, options.out);
  const auto [rows, results] = as_rows(x, out);
  cached<Make>(choose_row_config(x.shape().back())).launch({rows, results, extras...}, {options.stream});
  return out;
}

}  // namespace

RowConfig choose_row_config(int64_t length) {
  constexpr int64_t kMostInRegisters = 24576;
  constexpr int64_t kTileElements = 4096;
  if (length > kMostInRegisters) return {1, 4 * kTileElements, true};
  // Four widths an octave keep both the idle registers and the number of kernels small.
  const auto octave = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
  const int64_t step = octave <= 1024 ? octave : std::max<int64_t>(octave / 8, 1024);
  return {std::max<int64_t>(kTileElements / octave, 1),
          std::max<int64_t>((length + step - 1) / step, 1) * step};
}

Kernel softmax_kernel(const RowConfig& config) {
  return Kernel(
      [=](Ref x, Ref out) { (config.loops ? softmax_long_rows : softmax_rows)(x, out, tile_for(x, config)); },
      {"softmax", {"x", "out"}});
}

Kernel rms_norm_kernel(const RowConfig& config) {
  return Kernel(
      [=](Ref x, Ref out, Ref weight, Value eps) {
        (config.loops ? rms_norm_long_rows : rms_norm_rows)(x, out, weight, eps, tile_for(x, config));
      },
      {"rms_norm", {"x", "out", "weight", "eps"}});
}

Tensor softmax(const Tensor& x, const OutputOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] { return along_rows<softmax_kernel>("softmax", x, options); });
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, float eps, const OutputOptions& options,
                SourceLocation where) {
  return at_callers_line(where, [&] {
    if (weight.shape() != Shape{x.shape().back()}) {
      throw Error(
          ErrorCode::shape_mismatch, {},
          fmt::format("rms_norm takes a weight for each element of a row, but x is {} and weight is {}",
                      to_string(x), to_string(weight)),
          fmt::format("pass a vector of {}", x.shape().back()));
    }
    return along_rows<rms_norm_kernel>("rms_norm", x, options, weight, eps);
  });
}

}  // namespace smalt::ops
