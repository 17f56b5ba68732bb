// The gradients of attention. One kernel walks the keys for each tile of queries, and another the queries for
// each tile of keys. Both work the weights out again, and no sum crosses blocks, so results repeat bit for
// bit.

#include <cmath>
#include <numbers>

#include "ops/attention_parts.h"

namespace smalt::ops {
namespace {

using std::numbers::log2e;

/// The weights of some scores. A query that saw no key has none.
Value weights_of(const Accumulator& scores, const Value& scale, const Value& log_sum_exp) {
  return exp2(fma(scores.value(), scale * log2e, select(log_sum_exp == -INFINITY, 0, log_sum_exp * -log2e)));
}

/// Also stores `means`: for each query, the weighted mean of the gradients of its weights.
Kernel query_kernel(const AttentionForm& form) {
  const auto backward = [=](std::span<const Ref> tensors, std::span<const Value> numbers) {
    const Ref &q = tensors[0], &k = tensors[1], &v = tensors[2], &gradient = tensors[3], &logs = tensors[4];
    const Ref &means = tensors[5], &out = tensors[6], &q_gradient = tensors[7];
    const Value& scale = numbers[0];
    const int64_t m = is_large_card(current_target()) ? 128 : 64, n = m / 2, d = form.head_size;
    const Sight sight{form, q.extent(2), k.extent(2), numbers[1]};
    const Ring query_ring({.stages = 1}), key_ring;
    for (const auto& index : tiles(q_gradient, Shape{1, 1, m, d}, {.cluster_blocks = 1})) {
      const Value &batch = index[0], &head = index[1], kv_head = head / (q.extent(1) / k.extent(1));
      const Value i = form.causal ? (q.extent(2) - 1) / m - index[2] : index[2];  // The longest go first.
      const auto rows = [&](const Ref& all) { return all[batch][head].tile({i, 0}, {m, d}); };
      const auto column = [&](const Ref& all) { return all[batch][head].tile({i}, {m}); };
      const auto read = [](const Ref& tile) { return keep_padding(cast(load(tile), f32)); };
      Value mean = sum(read(rows(gradient)) * read(rows(out)), 1);
      if (tensors.size() > 8) mean -= read(column(tensors[8]));
      store(column(means), mean);
      const Value log_sum_exp = expand_dims(read(column(logs)), 1);

      const std::vector<Ref> held = query_ring.fetch(std::array{rows(q), rows(gradient)});
      const auto [begin, end] = sight.key_steps(i * m, m, n);
      Accumulator result({m, d});
      for (const Value& j : range(begin, end)) {
        const std::vector<Ref> staged = key_ring.fetch(
            std::array{k[batch][kv_head].tile({j, 0}, {n, d}), v[batch][kv_head].tile({j, 0}, {n, d})});
        Accumulator scores({m, n}), pulls({m, n});
        mma(scores, held[0], staged[0].transposed());
        mma(pulls, held[1], staged[1].transposed());
        Value weights = fill_padding(weights_of(scores, scale, log_sum_exp), 0);
        sight.hide(weights, 1, i * m, j * n, 0);
        mma(result, cast(weights * (keep_padding(pulls.value()) - expand_dims(mean, 1)), q.dtype()),
            staged[0]);
      }
      store(rows(q_gradient), result.value() * scale);
    }
  };
  return kernel_of_lists(backward, {"attention_backward_q",
                                    {"q", "k", "v", "gradient", "log_sum_exp", "means", "out",
                                     "the gradient of q", "scale", "window", "log_sum_exp_gradient"}});
}

Kernel key_kernel(const AttentionForm& form) {
  const auto backward = [=](Ref q, Ref k, Ref v, Ref gradient, Ref logs, Ref means, Ref k_gradient,
                            Ref v_gradient, Value scale, Value window) {
    const bool is_large = is_large_card(current_target());
    const int64_t d = form.head_size, n = is_large ? 128 : 64, m = is_large && d <= 64 ? 64 : 32;
    const Sight sight{form, q.extent(2), k.extent(2), window};
    const Value sharing = q.extent(1) / k.extent(1);
    const Ring key_ring({.stages = 1}), query_ring;
    for (const auto& index : tiles(k_gradient, Shape{1, 1, n, d}, {.cluster_blocks = 1})) {
      const Value &batch = index[0], &kv_head = index[1], &j = index[2];
      const auto rows = [&](const Ref& all) { return all[batch][kv_head].tile({j, 0}, {n, d}); };
      const std::vector<Ref> held = key_ring.fetch(std::array{rows(k), rows(v)});
      const auto [begin, end] = sight.query_steps(j * n, n, m);
      Accumulator for_keys({n, d}), for_values({n, d});
      for (const Value& head : range(kv_head * sharing, (kv_head + 1) * sharing)) {
        for (const Value& i : range(begin, end)) {
          const auto row = [&](const Ref& all) {
            return keep_padding(load(all[batch][head].tile({i}, {m})));
          };
          const Value log_sum_exp = row(logs), mean = row(means);
          const std::vector<Ref> staged = query_ring.fetch(
              std::array{q[batch][head].tile({i, 0}, {m, d}), gradient[batch][head].tile({i, 0}, {m, d})});
          Accumulator scores({n, m}), pulls({n, m});
          mma(scores, held[0], staged[0].transposed());
          mma(pulls, held[1], staged[1].transposed());
          Value weights = fill_padding(weights_of(scores, scale, log_sum_exp), 0);
          sight.hide(weights, 0, i * m, j * n, 0);
          const Value pushes = cast(weights * (keep_padding(pulls.value()) - mean), q.dtype());
          mma(for_values, cast(weights, q.dtype()), staged[1]);
          mma(for_keys, pushes, staged[0]);
        }
      }
      store(rows(k_gradient), for_keys.value() * scale);
      store(rows(v_gradient), for_values.value());
    }
  };
  return Kernel(backward, {"attention_backward_kv",
                           {"q", "k", "v", "gradient", "log_sum_exp", "means", "the gradient of k",
                            "the gradient of v", "scale", "window"}});
}

}  // namespace

AttentionGradients attention_backward(const Tensor& gradient, const Tensor& q, const Tensor& k,
                                      const Tensor& v, const AttentionOptions& forward,
                                      const AttentionBackwardOptions& options, SourceLocation where) {
  return at_callers_line(where, [&] {
    const auto refuse = [&](ErrorCode code, std::string_view rule, std::string fix) {
      reject(code, "attention_backward", rule, {{"gradient", gradient}, {"q", q}, {"k", k}}, std::move(fix));
    };
    if (!forward.out || !forward.log_sum_exp) {
      throw Error(ErrorCode::invalid_argument, {},
                  "attention_backward needs the forward call's out and log_sum_exp",
                  "pass both to attention(), and the same options here");
    }
    const std::optional<Tensor>& log_gradient = options.log_sum_exp_gradient;
    if (q.rank() != 4 || k.rank() != 4 || q.shape()[0] != k.shape()[0] || gradient.shape() != q.shape() ||
        forward.out->shape() != q.shape() ||
        (log_gradient && log_gradient->shape() != forward.log_sum_exp->shape()))
      refuse(ErrorCode::shape_mismatch, "what attention() took and gave, and gradients of those shapes",
             "pass those");
    if (gradient.dtype() != q.dtype())
      refuse(ErrorCode::dtype_mismatch, "a gradient of the inputs' dtype", "convert it");
    if (q.shape()[3] > 128)
      refuse(ErrorCode::limit_exceeded, "head sizes up to 128", "use more heads of a smaller size");
    AttentionCall call("attention_backward", q, k, v, 1, forward);
    call.form.has_positive_scale = true;  // These kernels serve either sign.

    const auto given = [&](Tensor AttentionGradients::* which) {
      return options.out ? std::optional((*options.out).*which) : std::nullopt;
    };
    AttentionGradients out{output_like(q, given(&AttentionGradients::q)),
                           output_like(k, given(&AttentionGradients::k)),
                           output_like(v, given(&AttentionGradients::v))};
    const Tensor& logs = *forward.log_sum_exp;
    const Tensor means = Tensor::scratch(logs.shape(), f32, q.device(), forward.stream);
    std::vector<Argument> arguments{q,     k,          v,          gradient, logs, means, *forward.out,
                                    out.q, call.scale, call.window};
    if (log_gradient) arguments.emplace_back(*log_gradient);
    cached<query_kernel>(call.form).launch(arguments, {forward.stream});
    cached<key_kernel>(call.form).launch(
        {q, k, v, gradient, logs, means, out.k, out.v, call.scale, call.window}, {forward.stream});
    return out;
  });
}

}  // namespace smalt::ops
