// The library, as functions of inputs and then outputs. smalt/ops.py makes operators of them.

#include "python/arrays.h"

namespace smalt::python {
namespace {

constexpr size_t kMostArrays = 16;

ops::Activation activation_of(const std::optional<std::string>& name) {
  return name ? ops::parse_activation(*name) : ops::Activation::none;
}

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
