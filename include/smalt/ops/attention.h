#pragma once

// Attention in `f16` or `bf16`, for head sizes up to 256. The heads of `q` may be a multiple of those of `k`
// and `v`; neighbouring ones then share. A query that sees no key gives zeros.

#include <smalt/kernel.h>

#include <optional>

namespace smalt::ops {

struct AttentionOptions {
  /// The last query sees all keys, and each query before it one fewer.
  bool causal = false;
  std::optional<float> scale;  ///< By default 1 / sqrt(head size).
  /// Each query sees only this many keys: the last that it would if causal.
  std::optional<int64_t> window;
  std::optional<Tensor> out;  ///< By default a new row-major tensor like `q`.
  /// Gets the natural log of each query's sum of exponentials: `f32`, shaped as `q` without its last axis.
  std::optional<Tensor> log_sum_exp;
  Stream stream = nullptr;
};

/// softmax(scale q k^T) v over (batch, heads, length, head size).
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options = {},
                 SourceLocation where = SourceLocation::current());

/// The same over (tokens, heads, head size), where sequence s has the tokens from offsets[s] up to offsets[s
/// + 1]. The offsets are read on the device, which keeps each between the one before and the count of tokens.
Tensor packed_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& query_offsets,
                        const Tensor& key_offsets, const AttentionOptions& options = {},
                        SourceLocation where = SourceLocation::current());

/// The same for `q` of (batch, heads, queries, head size) and caches of (pages, page size, heads, head size),
/// with a page size that is a multiple of 16. Sequence b has the first `lengths[b]` keys of the pages
/// `block_table[b]`. A page that does not exist holds zeros.
Tensor paged_attention(const Tensor& q, const Tensor& k_pages, const Tensor& v_pages,
                       const Tensor& block_table, const Tensor& lengths, const AttentionOptions& options = {},
                       SourceLocation where = SourceLocation::current());

struct AttentionGradients {
  Tensor q;
  Tensor k;
  Tensor v;
};

struct AttentionBackwardOptions {
  std::optional<Tensor> log_sum_exp_gradient;
  std::optional<AttentionGradients> out;
};

/// The gradients of `attention`, for head sizes up to 128. `forward` is that call's options, with the `out`
/// and `log_sum_exp` that it filled.
AttentionGradients attention_backward(const Tensor& gradient, const Tensor& q, const Tensor& k,
                                      const Tensor& v, const AttentionOptions& forward,
                                      const AttentionBackwardOptions& options = {},
                                      SourceLocation where = SourceLocation::current());

}  // namespace smalt::ops
