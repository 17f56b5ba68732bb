#include "ops/attention_parts.h"

#include <cmath>
#include <numbers>

namespace smalt::ops {

AttentionCall::AttentionCall(std::string_view operation, const Tensor& q, const Tensor& k, const Tensor& v,
                             int head_axis, const AttentionOptions& options)
    : scale(options.scale.value_or(1 / std::sqrt(static_cast<double>(q.shape().back())))) {
  const auto refuse = [&](ErrorCode code, std::string_view rule, std::string fix) {
    reject(code, operation, rule, {{"q", q}, {"k", k}, {"v", v}}, std::move(fix));
  };
  const int64_t size = q.shape().back(), heads = q.shape()[1], kv_heads = k.shape()[head_axis];
  if (k.shape() != v.shape() || k.shape().back() != size)
    refuse(ErrorCode::shape_mismatch, "one head size, and k and v alike", "give them such shapes");
  if (kv_heads == 0 ? heads != 0 : heads % kv_heads != 0)
    refuse(ErrorCode::not_divisible, "query heads that are a multiple of the key heads",
           "repeat or drop key heads");
  if (size < 1 || size > 256)
    refuse(ErrorCode::limit_exceeded, "head sizes of 1 to 256", "use heads of such a size");
  if ((q.dtype() != f16 && q.dtype() != bf16) || k.dtype() != q.dtype() || v.dtype() != q.dtype())
    refuse(ErrorCode::dtype_mismatch, "all f16 or all bf16", "convert them");
  if (const std::optional<Tensor>& sums = options.log_sum_exp;
      sums && (sums->dtype() != f32 || sums->shape() != Shape(q.shape().begin(), q.shape().end() - 1))) {
    reject(ErrorCode::shape_mismatch, operation, "an f32 log_sum_exp for each query",
           {{"q", q}, {"log_sum_exp", *sums}}, "give it the shape of q without the last axis");
  }
  if (options.window.value_or(1) < 1) {
    throw Error(ErrorCode::invalid_argument, {},
                fmt::format("a window cannot have {} keys", options.window.value_or(1)),
                "pass at least 1, or no window");
  }
  constexpr int64_t kWidestWindow = 1 << 30;  // Sums of it and a position must fit 32 bits.
  window = static_cast<int32_t>(std::min(options.window.value_or(0), kWidestWindow));
  form = {static_cast<int>(round_up(size, 32)), options.causal || window != 0, window != 0, scale > 0};
}

std::pair<Value, Value> Sight::key_steps(const Value& first, int64_t m, int64_t n) const {
  const Value last_seen = first + keys - queries;  // By the first query.
  return {form.has_window ? maximum(last_seen - (window - 1), 0) / n : Value(0),
          parts(form.causal ? minimum(last_seen + m, keys) : keys, n)};
}

std::pair<Value, Value> Sight::query_steps(const Value& first, int64_t n, int64_t m) const {
  const Value first_seeing = first - (keys - queries);
  return {form.causal ? maximum(first_seeing, 0) / m : Value(0),
          parts(form.has_window ? minimum(first_seeing + (n - 1) + window, queries) : queries, m)};
}

Value Sight::sees(const Value& query, const Value& key) const {
  const Value last_seen = query + (keys - queries);
  return form.has_window ? (key <= last_seen) & (key > last_seen - window) : key <= last_seen;
}

void Sight::hide(Value& tile, int key_axis, const Value& first_query, const Value& first_key,
                 float hidden) const {
  if (!form.causal) return;
  const Shape shape = tile.shape();
  const int64_t m = shape[1 - key_axis], n = shape[key_axis];
  // Positions count from the first key, so that a key's is a constant.
  const Value start = first_query - first_key;
  when(!(sees(start, n - 1) & sees(start + (m - 1), 0)),
       [&] { tile = select(sees(iota(shape, 1 - key_axis) + start, iota(shape, key_axis)), tile, hidden); });
}

RunningSoftmax::RunningSoftmax(int64_t rows, const Value& scale, const AttentionForm& form)
    : has_positive_scale_(form.has_positive_scale),
      scale_(scale),
      top_(full({rows, 1}, -INFINITY, f32)),
      total_(full({rows, 1}, 0, f32)),
      excess_(total_),
      shrink_(total_) {}

Value RunningSoftmax::weigh(const Value& scores) {
  const Value to_log2 = has_positive_scale_ ? scale_ * std::numbers::log2e : Value(std::numbers::log2e);
  const Value new_top = maximum(top_, max(scores, 1, kKeepDims));
  const Value base = select(new_top == -INFINITY, 0, new_top);
  // One fma a score leaves the rounding of the shift in each exponent. Where that could overflow, scores are
  // so far apart that the power of two below serves as the factor, and it rounds nothing.
  const Value factor =
      select(abs(base * to_log2) < 0x1p27, to_log2, bitcast(bitcast(to_log2, i32) & 0x7f800000, f32));
  const Value shift = -base * factor, excess = fma(base, factor, shift);
  const Value weights = exp2(fma(scores, factor, shift));
  shrink_ = exp2(fma(top_ - base, factor, excess - excess_));
  excess_ = excess;
  total_ = fma(total_, shrink_, sum(weights, 1, kKeepDims));
  top_ = new_top;
  return weights;
}

Value RunningSoftmax::log_sum_exp() const {
  return (has_positive_scale_ ? top_ * scale_ : top_) + (log2(total_) - excess_) * std::numbers::ln2;
}

}  // namespace smalt::ops
