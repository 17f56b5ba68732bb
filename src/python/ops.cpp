// The library, as functions of inputs and then outputs. smalt/ops.py makes operators of them.

#include "python/arrays.h"
#include "python/exposed.h"

namespace smalt::python {
namespace {

constexpr size_t kMostArrays = 16;

ops::Activation activation_of(const std::optional<std::string>& name) {
  return name ? ops::parse_activation(*name) : ops::Activation::none;
}

/// Only PyTorch has a type for pairs of 4-bit floats, so bytes stand for them.
Tensor as_operand(const Tensor& tensor) { return tensor.dtype() == u8 ? tensor.as(e2m1x2, {}) : tensor; }

template <typename Run>
void write_to(nb::handle out, Run run) {
  {
    const nb::gil_scoped_release released;
    run();
  }
  Arrays::note_store(out);
}

}  // namespace

void bind_ops(nb::module_& module) {
  using Any = nb::handle;
  const auto define = [&](const char* name, auto function, const auto&... parameters) {
    module.def(name, function, parameters..., "target"_a = nb::none(), "stream"_a = nb::none());
  };
  define(
      "_matmul",
      [](Any a, Any b, Any bias, Any out, const std::optional<std::string>& activation,
         std::optional<DType> out_dtype, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &left = arrays.add(a), &right = arrays.add(b);
        const ops::MatmulOptions options{.bias = arrays.add_unless_none(bias),
                                         .activation = activation_of(activation),
                                         .out_dtype = out_dtype,
                                         .out = arrays.add(out),
                                         .stream = arrays.stream()};
        write_to(out, [&] { ops::matmul(left, right, options, {}); });
      },
      "a"_a, "b"_a, "bias"_a.none(), "out"_a, "activation"_a.none(), "out_dtype"_a.none());

  define(
      "_scaled_matmul",
      [](Any a, Any b, Any a_scales, Any b_scales, Any out, std::optional<DType> out_dtype, Any target,
         Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &left = arrays.add(a), &right = arrays.add(b), &of_left = arrays.add(a_scales),
                     &of_right = arrays.add(b_scales);
        const ops::ProductOptions options{out_dtype, arrays.add(out), arrays.stream()};
        write_to(out, [&] {
          ops::scaled_matmul(as_operand(left), as_operand(right), of_left, of_right, options, {});
        });
      },
      "a"_a, "b"_a, "a_scales"_a, "b_scales"_a, "out"_a, "out_dtype"_a.none());

  define(
      "_arrange_scales",
      [](Any scales, Any out, int group_rows, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor& plain = arrays.add(scales);
        const ops::ArrangeOptions options{group_rows, arrays.add(out), arrays.stream()};
        write_to(out, [&] { ops::arrange_scales(plain, options, {}); });
      },
      "scales"_a, "out"_a, "group_rows"_a);
  module.def("_arranged_shape", exposed(&ops::arranged_shape));

  define(
      "_sparse_matmul",
      [](Any values, Any metadata, Any b, Any out, std::optional<DType> out_dtype, bool is_tf32, Any target,
         Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const auto operand = [&](Any array) {
          return is_tf32 ? arrays.add(array).as(tf32, {}) : arrays.add(array);
        };
        const ops::SparseMatrix left{operand(values), arrays.add(metadata)};
        const Tensor right = operand(b);
        const ops::ProductOptions options{out_dtype, arrays.add(out), arrays.stream()};
        write_to(out, [&] { ops::sparse_matmul(left, right, options, {}); });
      },
      "values"_a, "metadata"_a, "b"_a, "out"_a, "out_dtype"_a.none(), "tf32"_a);

  define(
      "_compress_sparse",
      [](Any dense, Any values, Any metadata, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &given = arrays.add(dense), &kept = arrays.add(values), &places = arrays.add(metadata);
        write_to(values, [&] { ops::compress_sparse(given, ops::SparseMatrix{kept, places}, {}); });
      },
      "dense"_a, "values"_a, "metadata"_a);
  module.def("_compressed_shapes",
             [](ShapeLike dense, DType dtype) { return ops::compressed_shapes(shape_of(dense), dtype); });

  define(
      "_attention",
      [](Any q, Any k, Any v, Any out, bool causal, std::optional<float> scale, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &queries = arrays.add(q), &keys = arrays.add(k), &values = arrays.add(v);
        const ops::AttentionOptions options{
            .causal = causal, .scale = scale, .out = arrays.add(out), .stream = arrays.stream()};
        write_to(out, [&] { ops::attention(queries, keys, values, options, {}); });
      },
      "q"_a, "k"_a, "v"_a, "out"_a, "causal"_a, "scale"_a.none());

  define(
      "_softmax",
      [](Any x, Any out, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor& rows = arrays.add(x);
        const ops::OutputOptions options{arrays.add(out), arrays.stream()};
        write_to(out, [&] { ops::softmax(rows, options, {}); });
      },
      "x"_a, "out"_a);

  define(
      "_rms_norm",
      [](Any x, Any weight, Any out, float eps, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &rows = arrays.add(x), &weights = arrays.add(weight);
        const ops::OutputOptions options{arrays.add(out), arrays.stream()};
        write_to(out, [&] { ops::rms_norm(rows, weights, eps, options, {}); });
      },
      "x"_a, "weight"_a, "out"_a, "eps"_a);
}

}  // namespace smalt::python
