// time_library TARGET SIZE: the C++ columns of everything.py. For each operation it prints a line of its
// name, and the seconds of its first call, a later call and an emulated one.

#include <smalt/smalt.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>

#include "../examples/matmul_gelu.h"

namespace {

using namespace smalt;
using Calls = std::map<std::string, std::function<void()>>;

Calls operations(const Device& device, int64_t size) {
  const auto make = [&](const Shape& shape, DType dtype = f16, int64_t value = 1) {
    Tensor tensor = Tensor::empty(shape, dtype, device);
    const size_t count = tensor.footprint().size() / byte_size(dtype);
    tensor.assign(std::vector<float>(count, static_cast<float>(value)));
    return tensor;
  };
  const Tensor a = make({size, size}), out = make({size, size}), vector = make({size}), sums = make({size});
  const Tensor few = make({5, size}), few_out = make({5, size}), weights = make({3, size, size});
  const Tensor packed = make(ops::packed_shape({size, size}, 4), i32), scales = make({1, size});
  const Tensor sizes = make({3}, i32, size / 3), offsets = make({2}, i32), lengths = make({1}, i32, size);
  offsets.assign(std::vector<float>{0, static_cast<float>(size)});
  const Tensor heads = make({1, 2, size, 64}), heads_out = make(heads.shape()),
               logs = make({1, 2, size}, f32);
  const Tensor one = make({1, 8, 1, 64}), one_out = make(one.shape());
  const Tensor tokens = make({size, 2, 64}), tokens_out = make(tokens.shape());
  const Tensor pages = make({1, 16, 2, 64}), table = make({1, size / 16}, i32, 0);
  const ops::AttentionGradients gradients{heads_out, make(heads.shape()), make(heads.shape())};
  const ops::AttentionOptions forward{.causal = true, .out = heads, .log_sum_exp = logs};
  Calls calls{
      {"matmul",
       [=] { ops::matmul(a, a, {.bias = vector, .activation = ops::Activation::gelu, .out = out}); }},
      {"matmul, 5 rows", [=] { ops::matmul(few, a, {.out = few_out}); }},
      {"quantized_matmul", [=] { ops::quantized_matmul(few, packed, scales, {.out = few_out}); }},
      {"grouped_matmul", [=] { ops::grouped_matmul(a, weights, sizes, {.out = out}); }},
      {"grouped_contraction", [=] { ops::grouped_contraction(a, a, sizes, {.out = weights}); }},
      {"attention", [=] { ops::attention(heads, heads, heads, {.causal = true, .out = heads_out}); }},
      {"attention, 1 query", [=] { ops::attention(one, heads, heads, {.out = one_out}); }},
      {"attention_backward",
       [=] { ops::attention_backward(heads, heads, heads, heads, forward, {.out = gradients}); }},
      {"packed_attention",
       [=] { ops::packed_attention(tokens, tokens, tokens, offsets, offsets, {.out = tokens_out}); }},
      {"paged_attention", [=] { ops::paged_attention(one, pages, pages, table, lengths, {.out = one_out}); }},
      {"softmax", [=] { ops::softmax(a, {out}); }},
      {"softmax_backward", [=] { ops::softmax_backward(a, a, {out}); }},
      {"rms_norm", [=] { ops::rms_norm(a, vector, 1e-6F, {out}); }},
      {"layer_norm", [=] { ops::layer_norm(a, vector, vector, 1e-5F, {out}); }},
      {"layer_norm_backward", [=] { ops::layer_norm_backward(a, a, vector, 1e-5F, {out, sums}); }},
  };
  const Target target = device.target().value_or(Target::sm_90a);
  if (target == Target::sm_90a || target == Target::sm_100a) {
    static const Kernel example(matmul_gelu);
    calls["matmul_gelu"] = [=] { example(a, a, vector, out); };
  }
  if (target != Target::sm_100a) return calls;
  const Tensor bytes = make({size, size}, e4m3);
  const Tensor factors = make(ops::arranged_shape({size, (size + 31) / 32}), ue8m0);
  const ops::SparseMatrix sparse = ops::compress_sparse(make({size, size}, f16, 0));
  calls["scaled_matmul"] = [=] {
    ops::scaled_matmul(bytes, bytes.transposed(), factors, factors, {.out = out});
  };
  calls["sparse_matmul"] = [=] { ops::sparse_matmul(sparse, a, {.out = out}); };
  return calls;
}

/// Of one call, in the fastest round.
double seconds_of(const std::function<void()>& call, int rounds, int calls) {
  std::chrono::duration<double> least = std::chrono::hours(1);
  for (int round = 0; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int each = 0; each < calls; ++each) call();
    least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
  }
  return least.count() / calls;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: time_library TARGET SIZE");
  const Target target = parse_target(argv[1]);
  const int64_t size = std::stoll(argv[2]);
  const Calls emulated = operations(Device::emulator({.target = target}), size);
  for (const auto& [name, call] : operations(Device::dry(target), size)) {
    const double first = seconds_of(call, 1, 1), later = seconds_of(call, 5, 200);
    std::printf("%s\t%g\t%g\t%g\n", name.c_str(), first, later, seconds_of(emulated.at(name), 2, 1));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
