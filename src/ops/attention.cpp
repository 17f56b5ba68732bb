// Attention over many queries: dense batches, and packed sequences.

#include <cmath>

#include "ops/attention_parts.h"
#include "ops/ragged.h"

namespace smalt::ops {
namespace {

struct Config {
  int queries = 128;
  int keys = 128;
  int cluster_blocks = 1;
  AttentionForm form;

  auto operator<=>(const Config&) const = default;
};

/// One head of one sequence, as matrices and a vector.
struct Head {
  Ref q, k, v, out;
  std::optional<Ref> log_sum_exp;
};

// Flash attention, for tile `i` of the queries. Each step starts the next scores and the last step's product
// with the values together, and does the softmax while that product, and then the other warpgroup's two,
// occupy the tensor cores.
void attend(const Head& head, const Value& i, const Sight& sight, const Value& scale, const Config& config) {
  const int64_t m = config.queries, n = config.keys, d = config.form.head_size;
  const Ring query_ring({.stages = 1}), key_ring, value_ring;
  const auto [begin, last] = sight.key_steps(i * m, m, n);
  const Value end = maximum(last, begin + 1);
  const Ref queries = query_ring.fetch(head.q.tile({i, 0}, {m, d}));
  const auto keys = [&](const Value& j) { return key_ring.fetch(head.k.tile({j, 0}, {n, d})).transposed(); };
  const auto values = [&](const Value& j) { return value_ring.fetch(head.v.tile({j, 0}, {n, d})); };

  RunningSoftmax softmax(m, scale, config.form);
  const auto weigh = [&](const Accumulator& scores, const Value& j) {
    const TimedRegion region("softmax");
    Value seen = fill_padding(softmax.prepare(scores.value()), -INFINITY);
    sight.hide(seen, 1, i * m, j * n, -INFINITY);
    return softmax.weigh(seen);
  };

  Accumulator first({m, n});
  const Ref first_keys = keys(begin);
  take_turns([&] { mma(first, queries, first_keys); });
  Value weights = cast(weigh(first, begin), head.v.dtype());
  Accumulator result({m, d});
  for (const Value& j : range(begin + 1, end)) {
    const Ref next_keys = keys(j), last_values = values(j - 1);
    Accumulator scores({m, n});
    take_turns([&] {
      mma(scores, queries, next_keys);
      mma(result, weights, last_values);
    });
    const Value next_weights = weigh(scores, j);
    result.set(result.value() * softmax.shrink());
    weights = cast(next_weights, head.v.dtype());
  }
  const Ref last_values = values(end - 1);
  take_turns([&] { mma(result, weights, last_values); });
  if (head.log_sum_exp) store(head.log_sum_exp->tile({i}, {m}), reshape(softmax.log_sum_exp(), {m}));
  store(head.out.tile({i, 0}, {m, d}), softmax.normalized(result.value()));
}

Kernel dense_kernel(const Config& config) {
  const auto attend_batch = [=](std::span<const Ref> tensors, std::span<const Value> numbers) {
    const Ref &q = tensors[0], &k = tensors[1], &v = tensors[2], &out = tensors[3];
    const int64_t m = config.queries;
    for (auto [batch, head, turn, zero] :
         tiles(out, {1, 1, m, config.form.head_size}, {.cluster_blocks = config.cluster_blocks})) {
      const Value i = config.form.causal ? (q.extent(2) - 1) / m - turn : turn;  // The longest go first.
      const Value kv_head = head / (q.extent(1) / k.extent(1));
      attend({q[batch][head], k[batch][kv_head], v[batch][kv_head], out[batch][head],
              tensors.size() > 4 ? std::optional(tensors[4][batch][head]) : std::nullopt},
             i, {config.form, q.extent(2), k.extent(2), numbers[1]}, numbers[0], config);
    }
  };
  return kernel_of_lists(attend_batch,
                         {"attention", {"q", "k", "v", "out", "scale", "window", "log_sum_exp"}});
}

Kernel packed_kernel(const Config& config) {
  const auto attend_sequences = [=](std::span<const Ref> tensors, std::span<const Value> numbers) {
    const Ref &q = tensors[0], &k = tensors[1], &v = tensors[2], &out = tensors[3];
    const Ref &query_offsets = tensors[4], &key_offsets = tensors[5];
    const Value offsets = query_offsets.extent(0), heads = q.extent(1);
    Dealer dealer;
    Value query_start = 0, key_start = 0;
    // The tokens before the first offset and after the last are sequences too, which see no keys.
    for (const Value& next : range(offsets + 1)) {
      const Value query_end =
          select(next < offsets, load_between(query_offsets[next], query_start, q.extent(0)), q.extent(0));
      const Value key_end = load_between(key_offsets[next], key_start, k.extent(0));
      const Sight sight{config.form, query_end - query_start, select(next == 0, 0, key_end - key_start),
                        numbers[1]};
      const Value count = parts(sight.queries, config.queries);
      dealer.deal(count * heads, [&](const Value& number) {
        const Value head = number / count, kv_head = head / (heads / k.extent(1));
        const auto of_queries = [&](const Ref& all) {
          return all.at(1, head).slice(0, query_start, sight.queries);
        };
        const auto of_keys = [&](const Ref& all) {
          return all.at(1, kv_head).slice(0, key_start, sight.keys);
        };
        attend({of_queries(q), of_keys(k), of_keys(v), of_queries(out),
                tensors.size() > 6 ? std::optional(of_queries(tensors[6])) : std::nullopt},
               count - 1 - number % count, sight, numbers[0], config);
      });
      query_start = query_end;
      key_start = key_end;
    }
  };
  return kernel_of_lists(attend_sequences, {"packed_attention",
                                            {"q", "k", "v", "out", "query_offsets", "key_offsets", "scale",
                                             "window", "log_sum_exp"}});
}

Config choose_config(int64_t queries, const AttentionForm& form, Target target) {
  const int d = form.head_size;
  if (!is_large_card(target))
    return {d <= 128 ? 128 : 64, d <= 128 ? 64 : d > 224 && target == Target::sm_120a ? 16 : 32, 1, form};
  return {128, d <= 128 ? 128 : d <= 192 ? 96 : 64, parts(queries, 128) % 2 == 0 ? 2 : 1, form};
}

}  // namespace

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
                 SourceLocation where) {
  constexpr int64_t kMostDecodedQueries = 64;
  return at_callers_line(where, [&] {
    if (q.rank() != 4 || k.rank() != 4 || q.shape()[0] != k.shape()[0]) {
      reject(ErrorCode::shape_mismatch, "attention", "(batch, heads, length, head size), with one batch",
             {{"q", q}, {"k", k}, {"v", v}}, "give them such shapes");
    }
    const AttentionCall call("attention", q, k, v, 1, options);
    Tensor out = output_like(q, options.out);
    if (q.shape()[2] <= kMostDecodedQueries) {
      decode(q, k, v, out, call, options);
      return out;
    }
    std::vector<Argument> arguments{q, k, v, out, call.scale, call.window};
    if (options.log_sum_exp) arguments.emplace_back(*options.log_sum_exp);
    cached<dense_kernel>(choose_config(q.shape()[2], call.form, target_of(q)))
        .launch(arguments, {options.stream});
    return out;
  });
}

Tensor packed_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& query_offsets,
                        const Tensor& key_offsets, const AttentionOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] {
    check_indices("packed_attention", "query_offsets", query_offsets);
    check_indices("packed_attention", "key_offsets", key_offsets);
    if (q.rank() != 3 || k.rank() != 3 || query_offsets.shape() != key_offsets.shape()) {
      reject(ErrorCode::shape_mismatch, "packed_attention",
             "(tokens, heads, head size), and equally many offsets",
             {{"q", q}, {"k", k}, {"query_offsets", query_offsets}, {"key_offsets", key_offsets}},
             "give them such shapes");
    }
    const AttentionCall call("packed_attention", q, k, v, 1, options);
    Tensor out = output_like(q, options.out);
    std::vector<Argument> arguments{q, k, v, out, query_offsets, key_offsets, call.scale, call.window};
    if (options.log_sum_exp) arguments.emplace_back(*options.log_sum_exp);
    cached<packed_kernel>(choose_config(1, call.form, target_of(q)))
        .launch(arguments, {options.stream, q.device().sm_count()});
    return out;
  });
}

}  // namespace smalt::ops
