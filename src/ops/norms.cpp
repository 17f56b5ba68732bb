// Softmax, RMSNorm and LayerNorm, and their gradients.

#include <cmath>

#include "ops/row.h"

namespace smalt::ops {
namespace {

using Part = Rows::Part;
using Summary = Rows::Summary;

Value row_sum(const Value& x) { return sum(x, -1, kKeepDims); }
/// exp(x - top), where a part that holds only minus infinity gives zeros.
Value below(const Value& x, const Value& top) { return exp(x - select(top == -INFINITY, 0, top)); }

void softmax_rows(const Rows& rows, const Ref& out) {
  const Summary whole = rows.reduce(
      [](const Part& part) -> Summary {
        const Value top = max(part.inputs[0], -1, kKeepDims);
        return {top, row_sum(below(part.inputs[0], top))};
      },
      [](const Summary& a, const Summary& b) -> Summary {
        const Value top = maximum(a[0], b[0]);
        return {top, fma(a[1], below(a[0], top), b[1] * below(b[0], top))};
      });
  rows.for_parts(
      [&](const Part& part) { part.write(out, below(part.inputs[0], whole[0]) * (1 / whole[1])); });
}

/// A row's normal form is (x - centre) * scale.
struct Normal {
  Value operator()(const Value& x) const { return (centre ? x - *centre : x) * scale; }

  std::optional<Value> centre;
  Value scale;
};

/// Each part's squares are taken about its own mean, so that a large mean costs no accuracy.
Normal normal_of(const Rows& rows, const Value& length, const Value& eps, bool is_centred) {
  if (!is_centred) {
    const Summary squares =
        rows.reduce([](const Part& part) { return Summary{row_sum(power(part.inputs[0], 2))}; });
    return {std::nullopt, rsqrt(squares[0] / length + eps)};
  }
  const Summary whole = rows.reduce(
      [](const Part& part) -> Summary {
        const Value mean = row_sum(part.inputs[0]) / maximum(part.length, 1);
        return {part.length, mean, row_sum(power(part.inputs[0] - mean, 2))};
      },
      [](const Summary& a, const Summary& b) -> Summary {
        const Value count = a[0] + b[0], gap = b[1] - a[1], shift = gap * (b[0] / count);
        return {count, a[1] + shift, a[2] + b[2] + gap * shift * a[0]};
      });
  return {whole[1], rsqrt(whole[2] / length + eps)};
}

Kernel softmax_kernel(const RowConfig& config) {
  const auto weigh = [=](std::span<const Ref> tensors, std::span<const Value> /*numbers*/) {
    Rows::for_each(tensors.first(1), config, [&](const Rows& rows) { softmax_rows(rows, tensors.back()); });
  };
  return kernel_of_lists(
      weigh, {.name = "softmax", .argument_names = {"x", "out"}, .cluster_blocks = config.cluster_blocks});
}

Kernel norm_kernel(const RowConfig& config, bool is_centred, bool is_in_place) {
  const auto normalize = [=](std::span<const Ref> tensors, std::span<const Value> eps) {
    const std::span<const Ref> rest = tensors.subspan(is_in_place ? 0 : 1);  // The output, weight and bias.
    Rows::for_each(tensors.first(1), config, [&](const Rows& rows) {
      const Normal normal = normal_of(rows, tensors[0].extent(-1), eps[0], is_centred);
      rows.for_parts([&](const Part& part) {
        const Value x = normal(part.inputs[0]), weight = part.columns_of(rest[1]);
        part.write(rest[0], rest.size() > 2 ? fma(x, weight, part.columns_of(rest[2])) : x * weight);
      });
    });
  };
  std::vector<std::string> names{"x", "out", "weight", "eps", "bias"};
  if (is_in_place) names.erase(names.begin());
  return kernel_of_lists(normalize, {.name = is_centred ? "layer_norm" : "rms_norm",
                                     .argument_names = names,
                                     .cluster_blocks = config.cluster_blocks});
}

Kernel softmax_backward_kernel(const RowConfig& config) {
  const auto backward = [=](Ref result, Ref gradient, Ref out) {
    Rows::for_each(std::array{result, gradient}, config, [&](const Rows& rows) {
      const Value mean =
          rows.reduce([](const Part& part) { return Summary{row_sum(part.inputs[0] * part.inputs[1])}; })[0];
      rows.for_parts([&](const Part& part) { part.write(out, part.inputs[0] * (part.inputs[1] - mean)); });
    });
  };
  return Kernel(backward, {.name = "softmax_backward",
                           .argument_names = {"result", "gradient", "out"},
                           .cluster_blocks = config.cluster_blocks});
}

/// It also leaves each row's centre and scale in `normals`, for the gradient of the weight.
Kernel norm_backward_kernel(const RowConfig& config, bool is_centred) {
  const auto backward = [=](Ref x, Ref gradient, Ref out, Ref weight, Ref normals, Value eps) {
    const auto weighted = [&](const Part& part) { return part.inputs[1] * part.columns_of(weight); };
    Rows::for_each(std::array{x, gradient}, config, [&](const Rows& rows) {
      const Value length = x.extent(-1);
      const Normal normal = normal_of(rows, length, eps, is_centred);
      const Summary sums = rows.reduce([&](const Part& part) -> Summary {
        return {row_sum(weighted(part) * normal(part.inputs[0])),
                is_centred ? row_sum(weighted(part)) : Value(0.0F)};
      });
      rows.for_parts([&](const Part& part) {
        part.write(out, (weighted(part) - fma(normal(part.inputs[0]), sums[0] / length, sums[1] / length)) *
                            normal.scale);
        part.write_for_row(normals[0], normal.centre.value_or(0.0F));
        part.write_for_row(normals[1], normal.scale);
      });
    });
  };
  return Kernel(backward, {.name = "norm_backward",
                           .argument_names = {"x", "gradient", "out", "weight", "normals", "eps"},
                           .cluster_blocks = config.cluster_blocks});
}

constexpr int kSummedRows = 16, kSummedColumns = 128;

/// Takes (out, gradient), or those with (x, normals) to weigh the gradient by the normal form. Each row of
/// `out` gets the sums of its own share of the rows.
Kernel column_sum_kernel() {
  const auto add_rows = [](std::span<const Ref> tensors, std::span<const Value> /*numbers*/) {
    const Ref &out = tensors[0], &gradient = tensors[1];
    const Shape tile{kSummedRows, kSummedColumns};
    const Value count = parts(gradient.extent(0), kSummedRows), share = parts(count, out.extent(0));
    for (const auto& index : tiles(out, Shape{1, kSummedColumns})) {
      Value sums = full(tile, 0, f32);
      for (const Value& i : range(index[0] * share, minimum((index[0] + 1) * share, count))) {
        const auto read = [&](const Ref& matrix) {
          return keep_padding(cast(load(matrix.tile({i, index[1]}, tile)), f32));
        };
        const auto normal = [&](int which) {
          return keep_padding(load(tensors[3][which].tile({i, 0}, {kSummedRows, 1})));
        };
        sums += tensors.size() > 2 ? read(gradient) * Normal{normal(0), normal(1)}(read(tensors[2]))
                                   : read(gradient);
      }
      store(out.tile(index, {1, kSummedColumns}), sum(sums, 0, kKeepDims));
    }
  };
  return kernel_of_lists(add_rows, {"sum_columns", {"out", "gradient", "x", "normals"}});
}

/// In two passes, so that the result repeats bit for bit.
void sum_columns(const Tensor& out, const Tensor& gradient, const std::vector<Argument>& weighing,
                 Stream stream) {
  constexpr int64_t kBlocksOnEachSm = 4;
  const int64_t length = out.shape()[0], blocks = kBlocksOnEachSm * gradient.device().sm_count();
  const int64_t shares =
      std::min(parts(gradient.shape()[0], kSummedRows), blocks / (length / kSummedColumns + 1)) + 1;
  const Tensor sums = Tensor::scratch({shares, length}, f32, gradient.device(), stream);
  std::vector<Argument> arguments{sums, gradient};
  arguments.insert(arguments.end(), weighing.begin(), weighing.end());
  cached<column_sum_kernel>().launch(arguments, {stream});
  cached<column_sum_kernel>().launch({restrided(out, {1, length}, {0, out.strides()[0]}), sums}, {stream});
}

void check_floats(std::string_view operation, const Named& given, const Shape& shape, std::string_view rule) {
  if (!is_float(given.tensor.dtype()) || given.tensor.dtype() == f64)
    reject(ErrorCode::dtype_mismatch, operation, "floats of at most 32 bits", {given}, "convert it to f32");
  if (given.tensor.shape() != shape)
    reject(ErrorCode::shape_mismatch, operation, rule, {given},
           fmt::format("pass {}", fmt::join(shape, " x ")));
}

RowConfig config_for(std::string_view operation, const Tensor& x, int inputs) {
  check_floats(operation, {"x", x}, x.shape(), "");
  return choose_row_config(x.shape().back(), inputs, target_of(x), x.device().sm_count());
}

void check_vector(std::string_view operation, const Named& vector, const Tensor& x) {
  check_floats(operation, vector, {x.shape().back()}, "a vector with an element for each of a row's");
}

/// A kernel that works in place takes its tensor once.
std::vector<Tensor> distinct(const Tensor& x, const Tensor& out) {
  return is_same_view(x, out) ? std::vector{out} : std::vector{x, out};
}

Tensor norm(bool is_centred, const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
            float eps, const OutputOptions& options) {
  const std::string_view name = is_centred ? "layer_norm" : "rms_norm";
  const RowConfig config = config_for(name, x, 1);
  check_vector(name, {"weight", weight}, x);
  std::vector<Argument> others{weight, eps};
  if (bias) {
    check_vector(name, {"bias", *bias}, x);
    others.emplace_back(*bias);
  }
  Tensor out = output_like(x, options.out);
  std::vector<Tensor> rows = distinct(x, out);
  const Kernel& kernel = cached<norm_kernel>(config, is_centred, rows.size() == 1);
  launch_on_rows(kernel, config, std::move(rows), others, options.stream);
  return out;
}

Tensor norm_backward(bool is_centred, const Tensor& gradient, const Tensor& x, const Tensor& weight,
                     float eps, const NormBackwardOptions& options) {
  const std::string_view name = is_centred ? "layer_norm_backward" : "rms_norm_backward";
  if (x.rank() != 2)
    reject(ErrorCode::shape_mismatch, name, "a matrix", {{"x", x}}, "merge its leading axes");
  const RowConfig config = config_for(name, x, 2);
  check_floats(name, {"gradient", gradient}, x.shape(), "a gradient for each element");
  check_vector(name, {"weight", weight}, x);
  if (options.weight_gradient) check_vector(name, {"weight_gradient", *options.weight_gradient}, x);
  if (options.bias_gradient) check_vector(name, {"bias_gradient", *options.bias_gradient}, x);
  Tensor out = output_like(x, options.out);
  const Tensor normals = Tensor::scratch({2, x.shape()[0], 1}, f32, x.device(), options.stream);
  launch_on_rows(cached<norm_backward_kernel>(config, is_centred), config, {x, gradient, out},
                 {weight, normals, eps}, options.stream);
  if (options.weight_gradient) sum_columns(*options.weight_gradient, gradient, {x, normals}, options.stream);
  if (options.bias_gradient) sum_columns(*options.bias_gradient, gradient, {}, options.stream);
  return out;
}

}  // namespace

Tensor softmax(const Tensor& x, const OutputOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] {
    const RowConfig config = config_for("softmax", x, 1);
    Tensor out = output_like(x, options.out);
    launch_on_rows(cached<softmax_kernel>(config), config, distinct(x, out), {}, options.stream);
    return out;
  });
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, float eps, const OutputOptions& options,
                SourceLocation where) {
  return at_callers_line(where, [&] { return norm(false, x, weight, {}, eps, options); });
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias, float eps,
                  const OutputOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] { return norm(true, x, weight, bias, eps, options); });
}

Tensor softmax_backward(const Tensor& gradient, const Tensor& result, const OutputOptions& options,
                        SourceLocation where) {
  return at_callers_line(where, [&] {
    const RowConfig config = config_for("softmax_backward", result, 2);
    check_floats("softmax_backward", {"gradient", gradient}, result.shape(), "a gradient for each element");
    Tensor out = output_like(result, options.out);
    launch_on_rows(cached<softmax_backward_kernel>(config), config, {result, gradient, out}, {},
                   options.stream);
    return out;
  });
}

Tensor rms_norm_backward(const Tensor& gradient, const Tensor& x, const Tensor& weight, float eps,
                         const NormBackwardOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] { return norm_backward(false, gradient, x, weight, eps, options); });
}

Tensor layer_norm_backward(const Tensor& gradient, const Tensor& x, const Tensor& weight, float eps,
                           const NormBackwardOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] { return norm_backward(true, gradient, x, weight, eps, options); });
}

}  // namespace smalt::ops
