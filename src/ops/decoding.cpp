// Attention for few queries, over dense or paged keys. It is bound by memory, so the heads that share keys
// share a tile, and long sequences are split across blocks.

#include <cmath>
#include <numeric>

#include "ops/attention_parts.h"
#include "ops/ragged.h"

namespace smalt::ops {
namespace {

constexpr int kRows = 64;
constexpr int kMostSplits = 64;

struct Config {
  int queries = 1;    ///< Of each head in a tile.
  int keys = 64;      ///< In a step.
  int page_keys = 0;  ///< How many of those lie together in a page; 0 for dense keys.
  AttentionForm form;

  auto operator<=>(const Config&) const = default;
};

/// Takes q as (batch, key heads, heads that share, queries, head size), and k, v, out; if paged, the block
/// table and lengths; and perhaps the log-sum-exp. The first axis of the outputs runs over the batch once for
/// each split.
void decode_tiles(std::span<const Ref> tensors, const Value& scale, const Value& window,
                  const Config& config) {
  const Ref &q = tensors[0], &k = tensors[1], &v = tensors[2], &out = tensors[3];
  const bool is_paged = config.page_keys != 0;
  const int64_t m = config.queries, n = config.keys, d = config.form.head_size,
                piece = is_paged ? config.page_keys : n;
  const Shape tile{kRows / m, m, d};
  const Ring key_ring, value_ring;
  // Wide queries do not fit the registers beside the result.
  const std::optional<Ref> parked = d > 128 ? std::optional(shared({kRows, d}, q.dtype())) : std::nullopt;
  let_next_kernel_start();
  for (const auto& index : tiles(out, Shape{1, 1, tile[0], m, d}, {.cluster_blocks = 1})) {
    const Value batch = index[0] % q.extent(0), split = index[0] / q.extent(0);
    const Value &head = index[1], &heads = index[2], &i = index[3];
    const Value length =
        is_paged ? load_between(tensors[5][batch], 0, tensors[4].extent(1) * k.extent(1)) : k.extent(2);
    const auto pieces = [&](const Ref& all, const Value& j) {
      if (!is_paged) return std::vector{all[batch][head].tile({j, 0}, {n, d})};
      std::vector<Ref> found;
      for (int64_t offset = 0; offset < n; offset += piece) {
        const Value first = j * n + offset, page_size = all.extent(1);
        const Value page = load_between(tensors[4][batch][first / page_size], -1, all.extent(0));
        // What follows the sequence in its last page may be anything, NaN included.
        const Ref filled = all[page].at(1, head).slice(0, first % page_size, clamp(length - first, 0, piece));
        found.push_back(filled.tile({0, 0}, {piece, d}));
      }
      return found;
    };

    const Sight sight{config.form, q.extent(3), length, window};
    const auto [begin, end] = sight.key_steps(i * m, m, n);
    const Value share = parts(end - begin, out.extent(0) / q.extent(0)), first = begin + split * share;
    const Value queries = reshape(keep_padding(load(q[batch][head].tile({heads, i, 0}, tile))), {kRows, d});
    if (parked) {
      sync_threads();
      store(*parked, queries);
      sync_threads();
    }
    RunningSoftmax softmax(kRows, scale, config.form);
    Accumulator result({kRows, d});
    for (const Value& j : range(first, minimum(first + share, end))) {
      std::vector<Value> scores;
      for (const Ref& keys : key_ring.fetch(pieces(k, j))) {
        Accumulator part({kRows, piece});
        mma(part, parked ? Factor(*parked) : Factor(queries), keys.transposed());
        scores.push_back(keep_padding(part.value()));
      }
      const Value key = iota({kRows, n}, 1) + j * n, query = iota({kRows, 1}, 0) % m + i * m;
      const Value is_seen = config.form.causal ? (key < length) & sight.sees(query, key) : key < length;
      const Value weights =
          cast(softmax.weigh(select(is_seen, softmax.prepare(concatenate(scores, 1)), -INFINITY)), v.dtype());
      result.set(result.value() * softmax.shrink());
      int64_t offset = 0;
      for (const Ref& values : value_ring.fetch(pieces(v, j)))
        mma(result, slice(weights, 1, std::exchange(offset, offset + piece), piece), values);
    }
    store(out[index[0]][head].tile({heads, i, 0}, tile),
          reshape(softmax.normalized(keep_padding(result.value())), tile));
    if (tensors.size() % 2 == 0) continue;
    store(tensors.back()[index[0]][head].tile({heads, i}, {tile[0], m}),
          reshape(softmax.log_sum_exp(), {tile[0], m}));
  }
}

Kernel decode_kernel(const Config& config) {
  std::vector<std::string> names{"q",      "k",           "v",       "out",        "scale",
                                 "window", "block_table", "lengths", "log_sum_exp"};
  if (config.page_keys == 0) names.erase(names.end() - 3, names.end() - 1);
  return kernel_of_lists(
      [=](std::span<const Ref> tensors, std::span<const Value> numbers) {
        decode_tiles(tensors, numbers[0], numbers[1], config);
      },
      {config.page_keys != 0 ? "paged_attention" : "attention", names});
}

/// Takes each split's results and log-sum-exp, the output, and perhaps its log-sum-exp.
Kernel merge_kernel(int64_t splits, int64_t d) {
  const auto merge = [=](std::span<const Ref> tensors, std::span<const Value> /*numbers*/) {
    const Ref& out = tensors[2];
    await_prior_kernel();
    for (const auto& index : tiles(out, Shape{1, 1, 1, d})) {
      const auto of_query = [&](const Ref& all) {
        return all.at(1, index[0]).at(1, index[1]).at(1, index[2]);
      };
      const Value logs = fill_padding(load(of_query(tensors[1]).tile({0}, {splits})), -INFINITY);
      const Value top = max(logs, 0), weights = exp(logs - select(top == -INFINITY, 0, top)),
                  total = sum(weights, 0);
      const Value results = keep_padding(load(of_query(tensors[0]).tile({0, 0}, {splits, d})));
      store(out[index[0]][index[1]][index[2]].tile({0}, {d}),
            sum(results * expand_dims(weights, 1), 0) * select(total == 0, 0, 1 / total));
      if (tensors.size() > 3) store(tensors[3][index[0]][index[1]][index[2]], top + log(total));
    }
  };
  return kernel_of_lists(merge, {"merge_splits", {"results", "logs", "out", "log_sum_exp"}});
}

/// Axis 1 as (key heads, heads that share).
Tensor by_key_head(const Tensor& tensor, int64_t kv_heads) {
  Shape shape = tensor.shape(), strides = tensor.strides();
  shape[1] /= kv_heads;
  shape.insert(shape.begin() + 1, kv_heads);
  strides.insert(strides.begin() + 1, strides[1] * shape[2]);
  return restrided(tensor, shape, strides);
}

int64_t choose_splits(int64_t tile_count, int64_t steps, int sm_count) {
  constexpr int64_t kStepsToStart = 4, kStepsToMerge = 4;  // Estimates, in the time of a step.
  const auto cost = [&](int64_t splits) {
    return parts(tile_count * splits, sm_count) * (parts(steps, splits) + kStepsToStart) +
           (splits > 1 ? kStepsToMerge : 0);
  };
  int64_t best = 1;
  for (int64_t splits = 2; splits <= std::min<int64_t>(steps, kMostSplits); ++splits)
    best = cost(splits) < cost(best) ? splits : best;
  return best;
}

/// `paging` is empty, or the block table and lengths.
void launch(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
            const std::vector<Argument>& paging, int64_t most_keys, const AttentionCall& call,
            const AttentionOptions& options) {
  if (q.footprint().empty()) return;
  const int64_t batch = q.shape()[0], heads = q.shape()[1], queries = q.shape()[2], d = call.form.head_size;
  const int64_t kv_heads = k.shape()[paging.empty() ? 1 : 2];
  Config config{static_cast<int>(std::min<int64_t>(power_of_two_from(queries), kRows)), d <= 128 ? 64 : 32, 0,
                call.form};
  if (!paging.empty()) config.page_keys = static_cast<int>(std::gcd(config.keys, k.shape()[1]));
  const auto run = [&](const Tensor& results, const std::optional<Tensor>& logs) {
    const Tensor grouped_q = by_key_head(q, kv_heads), grouped_results = by_key_head(results, kv_heads);
    const std::optional<Tensor> grouped_logs =
        logs ? std::optional(by_key_head(*logs, kv_heads)) : std::nullopt;
    std::vector<Argument> arguments{grouped_q, k, v, grouped_results, call.scale, call.window};
    arguments.insert(arguments.end(), paging.begin(), paging.end());
    if (grouped_logs) arguments.emplace_back(*grouped_logs);
    cached<decode_kernel>(config).launch(arguments, {options.stream});
  };

  const int64_t seen = call.form.has_window ? std::min(most_keys, call.window + queries) : most_keys;
  const int64_t tile_count =
      batch * kv_heads * parts(heads / kv_heads, kRows / config.queries) * parts(queries, config.queries);
  const int64_t splits = choose_splits(tile_count, parts(seen, config.keys), q.device().sm_count());
  if (splits == 1) return run(out, options.log_sum_exp);

  const Tensor results =
      Tensor::scratch({splits * batch, heads, queries, q.shape()[3]}, f32, q.device(), options.stream);
  const Tensor logs = Tensor::scratch({splits * batch, heads, queries}, f32, q.device(), options.stream);
  run(results, logs);
  const Tensor each_result = restrided(results, {splits, batch, heads, queries, q.shape()[3]}, {});
  const Tensor each_log = restrided(logs, {splits, batch, heads, queries}, {});
  std::vector<Argument> arguments{each_result, each_log, out};
  if (options.log_sum_exp) arguments.emplace_back(*options.log_sum_exp);
  cached<merge_kernel>(std::max<int64_t>(power_of_two_from(splits), 4), power_of_two_from(d))
      .launch(arguments, {options.stream});
}

}  // namespace

void decode(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out, const AttentionCall& call,
            const AttentionOptions& options) {
  launch(q, k, v, out, {}, k.shape()[2], call, options);
}

Tensor paged_attention(const Tensor& q, const Tensor& k_pages, const Tensor& v_pages,
                       const Tensor& block_table, const Tensor& lengths, const AttentionOptions& options,
                       SourceLocation where) {
  return at_callers_line(where, [&] {
    const auto refuse = [&](ErrorCode code, std::string_view rule, std::string fix) {
      reject(code, "paged_attention", rule,
             {{"q", q}, {"k_pages", k_pages}, {"block_table", block_table}, {"lengths", lengths}},
             std::move(fix));
    };
    check_indices("paged_attention", "block_table", block_table, 2);
    check_indices("paged_attention", "lengths", lengths);
    if (q.rank() != 4 || k_pages.rank() != 4 || block_table.shape()[0] != q.shape()[0] ||
        lengths.shape()[0] != q.shape()[0]) {
      refuse(ErrorCode::shape_mismatch,
             "(batch, heads, queries, head size), (pages, page size, heads, head size), and pages and a "
             "length for each of the batch",
             "give them such shapes");
    }
    const int64_t page_size = k_pages.shape()[1], most_keys = block_table.shape()[1] * page_size;
    if (page_size == 0 || page_size % 16 != 0)
      refuse(ErrorCode::not_divisible, "pages of a multiple of 16 keys", "use such pages");
    if (most_keys > 1 << 30)
      refuse(ErrorCode::limit_exceeded, "sequences of up to 2^30 keys", "use a narrower block table");
    const AttentionCall call("paged_attention", q, k_pages, v_pages, 2, options);
    Tensor out = output_like(q, options.out);
    launch(q, k_pages, v_pages, out, {block_table, lengths}, most_keys, call, options);
    return out;
  });
}

}  // namespace smalt::ops
