#pragma once

// What the attention kernels share.

#include "ops/common.h"

namespace smalt::ops {

/// The options that make a different kernel.
struct AttentionForm {
  int head_size = 128;  ///< Rounded up to what the tiles have.
  bool causal = false;
  bool has_window = false;
  bool has_positive_scale = true;

  auto operator<=>(const AttentionForm&) const = default;
};

/// A call's options, once its tensors have been checked.
struct AttentionCall {
  /// `head_axis` is that of the keys and values; the queries' is 1.
  AttentionCall(std::string_view operation, const Tensor& q, const Tensor& k, const Tensor& v, int head_axis,
                const AttentionOptions& options);

  AttentionForm form;
  float scale;
  int32_t window;
};

/// Which keys of a sequence its queries see.
struct Sight {
  /// The first and the end of the tiles of `n` keys that `m` queries from `first` see any of.
  std::pair<Value, Value> key_steps(const Value& first, int64_t m, int64_t n) const;
  /// The same of the tiles of `m` queries that see any of `n` keys from `first`.
  std::pair<Value, Value> query_steps(const Value& first, int64_t n, int64_t m) const;
  /// When causal, whether each of these queries sees each of these keys.
  Value sees(const Value& query, const Value& key) const;
  /// Puts `hidden` in a tile wherever the query does not see the key. Most tiles skip the work.
  void hide(Value& tile, int key_axis, const Value& first_query, const Value& first_key, float hidden) const;

  AttentionForm form;
  Value queries;
  Value keys;
  Value window;
};

/// A softmax that sees its scores a tile of columns at a time.
class RunningSoftmax {
 public:
  RunningSoftmax(int64_t rows, const Value& scale, const AttentionForm& form);

  /// What to mask, and pass to `weigh`. Only a positive scale can wait until after the maximum.
  Value prepare(const Value& scores) const { return has_positive_scale_ ? scores : scores * scale_; }
  /// The tile's weights. Earlier ones must then be multiplied by `shrink`.
  Value weigh(const Value& scores);
  const Value& shrink() const { return shrink_; }

  Value normalized(const Value& weighted_sum) const {
    return weighted_sum * select(total_ == 0, 0, 1 / total_);
  }
  /// A column.
  Value log_sum_exp() const;

 private:
  bool has_positive_scale_;
  Value scale_;
  Value top_;
  Value total_;
  Value excess_;  // What the top score's exponent is, in place of 0.
  Value shrink_;
};

/// Attention for few queries, with the keys split across blocks.
void decode(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out, const AttentionCall& call,
            const AttentionOptions& options);

}  // namespace smalt::ops
