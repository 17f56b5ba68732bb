// The library, as functions of inputs and then outputs. smalt/ops.py makes operators of them.

#include "python/arrays.h"
#include "python/exposed.h"

namespace smalt::python {
namespace {

using Any = nb::handle;
using Text = const std::optional<std::string>&;

constexpr size_t kMostArrays = 16;

ops::Activation activation_of(Text name) {
  return name ? ops::parse_activation(*name) : ops::Activation::none;
}

/// Only PyTorch has a type for pairs of 4-bit floats, so bytes stand for them.
Tensor as_operand(const Tensor& tensor) { return tensor.dtype() == u8 ? tensor.as(e2m1x2, {}) : tensor; }
Tensor as_tf32_if(bool is_wanted, const Tensor& tensor) {
  return is_wanted && tensor.dtype() == f32 ? tensor.as(tf32, {}) : tensor;
}

template <typename Run>
void write_to(nb::handle out, Run run) {
  {
    const nb::gil_scoped_release released;
    run();
  }
  Arrays::note_store(out);
}

template <typename Function, typename... Parameters>
void define(nb::module_& module, const char* name, Function function, const Parameters&... parameters) {
  module.def(name, function, parameters..., "target"_a = nb::none(), "stream"_a = nb::none());
}

/// `function` must outlive it.
ops::Epilogue epilogue_of(nb::handle function) {
  return ops::Epilogue([function](const Value& tile, std::span<const Value> extras) {
    const nb::gil_scoped_acquire gil;
    const nb::object result =
        function(PythonValue(tile), std::vector<PythonValue>(extras.begin(), extras.end()));
    if (!is_operand(result.ptr()))
      refuse(ErrorCode::invalid_argument, "the epilogue did not return a Value", "return the tile to store");
    return detail::value_of(operand_of(result));
  });
}

void bind_products(nb::module_& module) {
  nb::class_<ops::Epilogue>(module, "_Epilogue")
      .def(
          "__init__",
          [](ops::Epilogue* self, Any function) { new (self) ops::Epilogue(epilogue_of(function)); },
          nb::keep_alive<1, 2>());
  define(
      module, "_matmul",
      [](Any a, Any b, Any bias, Any residual, Any a_scale, Any b_scale, Any out, Text activation,
         const std::optional<DType>& out_dtype, bool is_tf32, bool tunes, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &left = arrays.add(a), &right = arrays.add(b);
        const ops::MatmulOptions options{.a_scale = arrays.add_unless_none(a_scale),
                                         .b_scale = arrays.add_unless_none(b_scale),
                                         .bias = arrays.add_unless_none(bias),
                                         .activation = activation_of(activation),
                                         .residual = arrays.add_unless_none(residual),
                                         .out_dtype = out_dtype,
                                         .out = arrays.add(out),
                                         .tune = tunes,
                                         .stream = arrays.stream()};
        write_to(out,
                 [&] { ops::matmul(as_tf32_if(is_tf32, left), as_tf32_if(is_tf32, right), options, {}); });
      },
      "a"_a, "b"_a, "bias"_a.none(), "residual"_a.none(), "a_scale"_a.none(), "b_scale"_a.none(), "out"_a,
      "activation"_a.none(), "out_dtype"_a.none(), "tf32"_a, "tune"_a);

  define(
      module, "_fused_matmul",
      [](const ops::Epilogue& epilogue, Any a, Any b, const nb::list& extras, Any out, Any target,
         Any stream) {
        Arrays arrays(target, stream, extras.size() + 3);
        const Tensor &left = arrays.add(a), &right = arrays.add(b);
        ops::MatmulOptions options{.epilogue = epilogue, .out = arrays.add(out), .stream = arrays.stream()};
        for (Any extra : extras) options.extras.push_back(arrays.add(extra));
        write_to(out, [&] { ops::matmul(left, right, options, {}); });
      },
      "epilogue"_a, "a"_a, "b"_a, "extras"_a, "out"_a);

  define(
      module, "_activation_backward",
      [](Any gradient, Any a, Any b, Any bias, Any out, Text activation, bool is_tf32, Any target,
         Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &given = arrays.add(gradient), &left = arrays.add(a), &right = arrays.add(b);
        const ops::MatmulOptions options{.bias = arrays.add_unless_none(bias),
                                         .activation = activation_of(activation),
                                         .out = arrays.add(out),
                                         .stream = arrays.stream()};
        write_to(out, [&] {
          ops::activation_backward(given, as_tf32_if(is_tf32, left), as_tf32_if(is_tf32, right), options, {});
        });
      },
      "gradient"_a, "a"_a, "b"_a, "bias"_a.none(), "out"_a, "activation"_a, "tf32"_a);

  define(
      module, "_pack_weights",
      [](Any weights, Any out, int bits, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &given = arrays.add(weights), &packed = arrays.add(out);
        write_to(out, [&] { ops::pack_weights(given, bits, packed, {}); });
      },
      "weights"_a, "out"_a, "bits"_a);
  module.def("_packed_shape", exposed(&ops::packed_shape));

  define(
      module, "_quantized_matmul",
      [](Any a, Any packed, Any scales, Any bias, Any residual, Any out, Text activation,
         const std::optional<DType>& out_dtype, bool tunes, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &left = arrays.add(a), &right = arrays.add(packed), &factors = arrays.add(scales);
        const ops::MatmulOptions options{.bias = arrays.add_unless_none(bias),
                                         .activation = activation_of(activation),
                                         .residual = arrays.add_unless_none(residual),
                                         .out_dtype = out_dtype,
                                         .out = arrays.add(out),
                                         .tune = tunes,
                                         .stream = arrays.stream()};
        write_to(out, [&] { ops::quantized_matmul(left, right, factors, options, {}); });
      },
      "a"_a, "packed"_a, "scales"_a, "bias"_a.none(), "residual"_a.none(), "out"_a, "activation"_a.none(),
      "out_dtype"_a.none(), "tune"_a);

  for (const auto& [name, function] : {std::pair{"_grouped_matmul", &ops::grouped_matmul},
                                       {"_grouped_contraction", &ops::grouped_contraction}}) {
    define(
        module, name,
        [run = function](Any a, Any b, Any group_sizes, Any out, const std::optional<DType>& out_dtype,
                         Any target, Any stream) {
          Arrays arrays(target, stream, kMostArrays);
          const Tensor &left = arrays.add(a), &right = arrays.add(b), &sizes = arrays.add(group_sizes);
          const ops::ProductOptions options{out_dtype, arrays.add(out), arrays.stream()};
          write_to(out, [&] { run(left, right, sizes, options, {}); });
        },
        "a"_a, "b"_a, "group_sizes"_a, "out"_a, "out_dtype"_a.none());
  }
}

void bind_structured(nb::module_& module) {
  define(
      module, "_scaled_matmul",
      [](Any a, Any b, Any a_scales, Any b_scales, Any out, const std::optional<DType>& out_dtype, Any target,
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
      module, "_arrange_scales",
      [](Any scales, Any out, int group_rows, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor& plain = arrays.add(scales);
        const ops::ArrangeOptions options{group_rows, arrays.add(out), arrays.stream()};
        write_to(out, [&] { ops::arrange_scales(plain, options, {}); });
      },
      "scales"_a, "out"_a, "group_rows"_a);
  module.def("_arranged_shape", exposed(&ops::arranged_shape));

  define(
      module, "_sparse_matmul",
      [](Any values, Any metadata, Any b, Any out, const std::optional<DType>& out_dtype, bool is_tf32,
         Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const auto operand = [&](Any array) { return as_tf32_if(is_tf32, arrays.add(array)); };
        const ops::SparseMatrix left{operand(values), arrays.add(metadata)};
        const Tensor right = operand(b);
        const ops::ProductOptions options{out_dtype, arrays.add(out), arrays.stream()};
        write_to(out, [&] { ops::sparse_matmul(left, right, options, {}); });
      },
      "values"_a, "metadata"_a, "b"_a, "out"_a, "out_dtype"_a.none(), "tf32"_a);

  define(
      module, "_compress_sparse",
      [](Any dense, Any values, Any metadata, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &given = arrays.add(dense), &kept = arrays.add(values), &places = arrays.add(metadata);
        write_to(values, [&] { ops::compress_sparse(given, ops::SparseMatrix{kept, places}, {}); });
      },
      "dense"_a, "values"_a, "metadata"_a);
  module.def("_compressed_shapes", [](const ShapeLike& dense, DType dtype) {
    return ops::compressed_shapes(shape_of(dense), dtype);
  });
}

void bind_attention(nb::module_& module) {
  using Scale = std::optional<float>;
  using Window = std::optional<int64_t>;
  define(
      module, "_attention",
      [](Any q, Any k, Any v, Any out, Any logs, bool causal, Scale scale, Window window, Any target,
         Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &queries = arrays.add(q), &keys = arrays.add(k), &values = arrays.add(v);
        const ops::AttentionOptions options{
            causal, scale, window, arrays.add(out), arrays.add_unless_none(logs), arrays.stream()};
        write_to(out, [&] { ops::attention(queries, keys, values, options, {}); });
      },
      "q"_a, "k"_a, "v"_a, "out"_a, "logs"_a.none(), "causal"_a, "scale"_a.none(), "window"_a.none());

  for (const auto& [name, function] : {std::pair{"_packed_attention", &ops::packed_attention},
                                       {"_paged_attention", &ops::paged_attention}}) {
    define(
        module, name,
        [run = function](Any q, Any k, Any v, Any first, Any second, Any out, Any logs, bool causal,
                         Scale scale, Window window, Any target, Any stream) {
          Arrays arrays(target, stream, kMostArrays);
          const Tensor &queries = arrays.add(q), &keys = arrays.add(k), &values = arrays.add(v);
          const Tensor &first_indices = arrays.add(first), &second_indices = arrays.add(second);
          const ops::AttentionOptions options{
              causal, scale, window, arrays.add(out), arrays.add_unless_none(logs), arrays.stream()};
          write_to(out, [&] { run(queries, keys, values, first_indices, second_indices, options, {}); });
        },
        "q"_a, "k"_a, "v"_a, "first"_a, "second"_a, "out"_a, "logs"_a.none(), "causal"_a, "scale"_a.none(),
        "window"_a.none());
  }

  define(
      module, "_attention_backward",
      [](Any gradient, Any log_gradient, Any q, Any k, Any v, Any out, Any logs, Any for_q, Any for_k,
         Any for_v, bool causal, Scale scale, Window window, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &given = arrays.add(gradient), &queries = arrays.add(q), &keys = arrays.add(k),
                     &values = arrays.add(v);
        const ops::AttentionOptions forward{causal,           scale,          window, arrays.add(out),
                                            arrays.add(logs), arrays.stream()};
        const ops::AttentionBackwardOptions options{
            arrays.add(log_gradient), {{arrays.add(for_q), arrays.add(for_k), arrays.add(for_v)}}};
        write_to(for_q, [&] { ops::attention_backward(given, queries, keys, values, forward, options, {}); });
      },
      "gradient"_a, "log_gradient"_a, "q"_a, "k"_a, "v"_a, "out"_a, "logs"_a, "for_q"_a, "for_k"_a, "for_v"_a,
      "causal"_a, "scale"_a.none(), "window"_a.none());
}

void bind_rows(nb::module_& module) {
  define(
      module, "_softmax",
      [](Any x, Any out, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor& rows = arrays.add(x);
        const ops::OutputOptions options{arrays.add(out), arrays.stream()};
        write_to(out, [&] { ops::softmax(rows, options, {}); });
      },
      "x"_a, "out"_a);

  define(
      module, "_softmax_backward",
      [](Any gradient, Any result, Any out, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &given = arrays.add(gradient), &rows = arrays.add(result);
        const ops::OutputOptions options{arrays.add(out), arrays.stream()};
        write_to(out, [&] { ops::softmax_backward(given, rows, options, {}); });
      },
      "gradient"_a, "result"_a, "out"_a);

  define(
      module, "_norm",
      [](Any x, Any weight, Any bias, Any out, float eps, bool is_centred, Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &rows = arrays.add(x), &weights = arrays.add(weight);
        const std::optional<Tensor> biases = arrays.add_unless_none(bias);
        const ops::OutputOptions options{arrays.add(out), arrays.stream()};
        write_to(out, [&] {
          is_centred ? ops::layer_norm(rows, weights, biases, eps, options, {})
                     : ops::rms_norm(rows, weights, eps, options, {});
        });
      },
      "x"_a, "weight"_a, "bias"_a.none(), "out"_a, "eps"_a, "centred"_a);

  define(
      module, "_norm_backward",
      [](Any gradient, Any x, Any weight, Any out, Any for_weight, Any for_bias, float eps, bool is_centred,
         Any target, Any stream) {
        Arrays arrays(target, stream, kMostArrays);
        const Tensor &given = arrays.add(gradient), &rows = arrays.add(x), &weights = arrays.add(weight);
        const ops::NormBackwardOptions options{arrays.add(out), arrays.add(for_weight),
                                               arrays.add_unless_none(for_bias), arrays.stream()};
        write_to(out, [&] {
          (is_centred ? ops::layer_norm_backward : ops::rms_norm_backward)(given, rows, weights, eps, options,
                                                                           {});
        });
      },
      "gradient"_a, "x"_a, "weight"_a, "out"_a, "for_weight"_a, "for_bias"_a.none(), "eps"_a, "centred"_a);
}

}  // namespace

void bind_ops(nb::module_& module) {
  bind_products(module);
  bind_structured(module);
  bind_attention(module);
  bind_rows(module);
}

}  // namespace smalt::python
