#include <fmt/core.h>
#include <smalt/smalt.h>

#include <cmath>
#include <numbers>

#include "ops/common.h"

namespace smalt::ops {
namespace {

// Flash attention. Each step starts the next scores and the last step's product with the values together, and
// does the softmax while that product, and then the other warpgroup's two, occupy the tensor cores.
void attend(Ref q, Ref k, Ref v, Ref out, Value scale, const AttentionConfig& config) {
  const int64_t m = config.queries, n = config.keys, d = config.head_size;
  const Ring query_ring({.stages = 1}), key_ring, value_ring;
  for (auto [batch, head, turn, zero] : tiles(out, {1, 1, m, d}, {.cluster_blocks = config.cluster_blocks})) {
    const Value i = config.causal ? (q.extent(2) - 1) / m - turn : turn;  // The longest go first.
    const Value kv_head = head / (q.extent(1) / k.extent(1));
    const Value last_seen = i * m + k.extent(2) - q.extent(2);  // By the tile's first query.
    const Value steps =
        maximum(((config.causal ? minimum(last_seen + m, k.extent(2)) : k.extent(2)) + (n - 1)) / n, 1);
    const Ref queries = query_ring.fetch(q[batch][head].tile({i, 0}, {m, d}));
    const auto keys = [&, batch = batch](const Value& j) {
      return key_ring.fetch(k[batch][kv_head].tile({j, 0}, {n, d})).transposed();
    };
    const auto values = [&, batch = batch](const Value& j) {
      return value_ring.fetch(v[batch][kv_head].tile({j, 0}, {n, d}));
    };

    Value top = full({m, 1}, -INFINITY, f32), total = full({m, 1}, 0, f32), shrink = total;
    const auto softmax_step = [&](const Accumulator& scores, const Value& j) {
      Value s = fill_padding(config.has_positive_scale ? scores.value() : scores.value() * scale, -INFINITY);
      if (config.causal) {
        when(j * n + (n - 1) > last_seen,
             [&] { s = select(iota({m, n}, 1) <= iota({m, n}, 0) + (last_seen - j * n), s, -INFINITY); });
      }
      const Value to_log2 =
          config.has_positive_scale ? scale * std::numbers::log2e : Value(std::numbers::log2e);
      const Value new_top = maximum(top, max(s, 1, {.keep_dims = true}));
      const Value shift = select(new_top == -INFINITY, 0, new_top * -to_log2);
      const Value weights = exp2(fma(s, to_log2, shift));
      shrink = exp2(fma(top, to_log2, shift));
      total = fma(total, shrink, sum(weights, 1, {.keep_dims = true}));
      top = new_top;
      return weights;
    };

    Accumulator first({m, n});
    const Ref first_keys = keys(0);
    take_turns([&] { mma(first, queries, first_keys); });
    Value weights = cast(softmax_step(first, 0), v.dtype());
    Accumulator result({m, d});
    for (const Value& j : range(1, steps)) {
      const Ref next_keys = keys(j), last_values = values(j - 1);
      Accumulator scores({m, n});
      take_turns([&] {
        mma(scores, queries, next_keys);
        mma(result, weights, last_values);
      });
      const Value next_weights = softmax_step(scores, j);
      result.set(result.value() * shrink);
      weights = cast(next_weights, v.dtype());
    }
    const Ref last_values = values(steps - 1);
    take_turns([&] { mma(result, weights, last_values); });
    store(out[batch][head].tile({i, 0}, {m, d}), result.value() * select(total == 0, 0, 1 / total));
  }
}

void check(const Tensor& q, const Tensor& k, const Tensor& v) {
  const auto reject = [&](ErrorCode code, std::string_view rule, std::string fix) {
    throw Error(code, {},
                fmt::format("attention takes {}, but q is {}, k is {} and v is {}", rule, to_string(q),
                            to_string(k), to_string(v)),
                std::move(fix));
  };
  const Shape& a = q.shape();
  const Shape& b = k.shape();
  if (q.rank() != 4 || k.rank() != 4 || b != v.shape() || a[0] != b[0] || a[3] != b[3]) {
    reject(ErrorCode::shape_mismatch,
           "(batch, heads, length, head size), with one batch and head size, and k and v alike",
           "give them such shapes");
  }
  if (b[1] == 0 ? a[1] != 0 : a[1] % b[1] != 0)
    reject(ErrorCode::not_divisible, "query heads that are a multiple of the key heads",
           "repeat or drop key heads");
  if (a[3] > 256)
    reject(ErrorCode::limit_exceeded, "head sizes up to 256", "use more heads of a smaller size");
  if ((q.dtype() != f16 && q.dtype() != bf16) || k.dtype() != q.dtype() || v.dtype() != q.dtype())
    reject(ErrorCode::dtype_mismatch, "all f16 or all bf16", "convert them");
}

}  // namespace

Kernel attention_kernel(const AttentionConfig& config) {
  return Kernel([=](Ref q, Ref k, Ref v, Ref out, Value scale) { attend(q, k, v, out, scale, config); },
                {"attention", {"q", "k", "v", "out", "scale"}});
}

AttentionConfig choose_attention_config(int64_t queries, int64_t head_size, bool causal, Target target) {
  const int d = static_cast<int>(std::max<int64_t>((head_size + 31) / 32 * 32, 32));
  if (target != Target::sm_90a && target != Target::sm_100a)
    return {d <= 128 && queries > 64 ? 128 : 64,
            d <= 128                               ? 64
            : d > 224 && target == Target::sm_120a ? 16
                                                   : 32,
            d, 1, causal};
  const int m = queries > 64 ? 128 : 64;
  return {m, d <= 128 ? 128 : d <= 192 ? 96 : 64, d, (queries + m - 1) / m % 2 == 0 ? 2 : 1, causal};
}

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
                 SourceLocation where) {
  return at_callers_line(where, [&] {
    check(q, k, v);
    Tensor out = output_like(q, options.out);
    const float scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.shape()[3])));
    AttentionConfig config =
        choose_attention_config(q.shape()[2], q.shape()[3], options.causal, target_of(q));
    config.has_positive_scale = scale > 0;
    cached<attention_kernel>(config).launch({q, k, v, out, scale}, {options.stream});
    return out;
  });
}

}  // namespace smalt::ops
