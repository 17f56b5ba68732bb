// What can be shown without a GPU about the speed of the library's kernels.

#include <smalt/smalt.h>

#include <set>

#include "testing/kernels.h"

namespace smalt {
namespace {

class Shipped : public testing::TestWithParam<Target> {
 protected:
  /// For the tensors of a run. Those of the dry device only compile.
  Tensor ones(const Shape& shape, DType dtype = bf16) const { return filled(shape, dtype, 1, card_); }
  Tensor dry(const Shape& shape, DType dtype = bf16) const { return Tensor::empty(shape, dtype, dry_); }

  static void expect_clean(const std::string& what, const std::function<void()>& call) {
    for (const CompiledKernel& kernel : kernels_launched_by(call)) {
      EXPECT_THAT(blemishes_in(assemble(kernel.ptx(), GetParam()).report), IsEmpty())
          << kernel.name() << " of " << what;
    }
  }

  /// Also that no access has a bank conflict, and that 95% of the sectors moved are used.
  void expect_lean(const std::string& what, const std::function<void()>& call,
                   bool may_conflict_outside_products = false) {
    lines_.clear();
    expect_clean(what, call);
    uint64_t used = 0, moved = 0;
    for (const LineProfile& line : lines_) {
      if (may_conflict_outside_products && line.place.find("ops/product.cpp") != std::string::npos) continue;
      EXPECT_EQ(line.bank_conflicts, 0) << what << " at " << line.place;
    }
    for (const LineProfile& line : lines_) {
      used += line.global_bytes_used;
      moved += 32 * line.global_sectors_moved;
    }
    EXPECT_GT(used, 0) << what;
    EXPECT_GE(100 * used, 95 * moved) << what;
  }

  /// Each kernel that the cost model picks for some sizes.
  static std::set<ops::MatmulConfig> picks(DType dtype, int weight_bits = 0) {
    std::set<ops::MatmulConfig> chosen;
    for (int64_t m = 1; m < 20000; m = m * 3 / 2 + 1) {
      for (int64_t n = 8; n < 60000; n = n * 3 / 2) {
        for (int64_t k : {64, 1024, 16384}) {
          ops::MatmulConfig config =
              ops::rank_matmul_configs({m, n, k, dtype, 1, weight_bits}, GetParam(), 132).front();
          config.splits = std::min(config.splits, 2);
          chosen.insert(config);
        }
      }
    }
    return chosen;
  }

 private:
  std::vector<LineProfile> lines_;
  Device dry_ = Device::dry(GetParam());
  Device card_ = Device::emulator(
      {.sm_count = 8, .target = GetParam(), .on_profile = [this](const std::vector<LineProfile>& lines) {
         lines_.insert(lines_.end(), lines.begin(), lines.end());
       }});
};

TEST_P(Shipped, EveryProductThatTheCostModelPicks) {
  for (DType dtype : {bf16, e4m3, i8, f32}) {
    const Tensor b = ones({768, 256}, dtype).transposed();
    for (const ops::MatmulConfig& config : picks(dtype)) {
      const Tensor a = ones({int64_t{config.tile_m} * config.cluster_blocks, 256}, dtype);
      const ops::MatmulOptions options{
          .bias = ones({768}, f32), .activation = ops::Activation::gelu, .config = config};
      expect_lean(to_string(a) + " with " + to_string(config), [&] { ops::matmul(a, b, options); }, true);
    }
  }
}

TEST_P(Shipped, EveryQuantizedProductThatTheCostModelPicks) {
  for (int bits : {4, 8}) {
    const Tensor packed = ops::pack_weights(ones({256, 128}, i8), bits),
                 scales = ones({bits == 4 ? 2 : 8, 128});
    for (const ops::MatmulConfig& config : picks(bf16, bits)) {
      expect_lean(
          std::to_string(bits) + " bits with " + to_string(config),
          [&] { ops::quantized_matmul(ones({config.tile_m, 256}), packed, scales, {.config = config}); },
          true);
    }
  }
}

TEST_P(Shipped, OtherProducts) {
  const Tensor a = dry({4096, 4096});
  expect_clean("a residual", [&] { ops::matmul(a, a.transposed(), {.bias = dry({4096}), .residual = a}); });
  expect_clean("scales", [&] {
    ops::matmul(dry({4096, 4096}, e4m3), dry({4096, 4096}, e4m3),
                {.a_scale = dry({4096}, f32), .b_scale = dry({4096}, f32)});
  });
  expect_clean("a gradient",
               [&] { ops::activation_backward(a, a, a, {.activation = ops::Activation::gelu}); });
  expect_clean("a short K", [&] { ops::matmul(dry({9477, 588}), dry({1152, 588}).transposed()); });
  expect_clean("an odd N", [&] { ops::matmul(dry({4096, 768}), dry({768, 50257})); });
  expect_clean("an odd K", [&] { ops::matmul(dry({500, 511}), dry({511, 500})); });
  for (int64_t groups : {4, 64, 512}) {
    expect_clean(std::to_string(groups) + " groups", [&] {
      ops::grouped_matmul(a, dry({groups, 4096, 4096}), dry({groups}, i32));
      ops::grouped_contraction(a, a, dry({groups}, i32));
    });
  }
  expect_lean("column-major", [&] {
    ops::matmul(ones({128, 256}).transposed(), ones({128, 256}), {.config = {{128, 128}}});
  });
  expect_lean(
      "groups", [&] { ops::grouped_matmul(ones({256, 128}), ones({2, 128, 128}), ones({2}, i32)); }, true);
}

TEST_P(Shipped, Attention) {
  for (int64_t size : {64, 96, 100, 128, 256}) {
    const Tensor q = dry({2, 8, 4096, size}), one = dry({2, 32, 1, size}), tokens = dry({4096, 8, size});
    const Tensor pages = dry({64, 16, 8, size}), indices = dry({2}, i32);
    const ops::AttentionOptions options{.causal = size != 64,
                                        .window = size == 96 ? std::optional(99) : std::nullopt,
                                        .out = dry(q.shape()),
                                        .log_sum_exp = dry({2, 8, 4096}, f32)};
    expect_clean("head size " + std::to_string(size), [&] {
      ops::attention(q, q, q, options);
      ops::attention(one, q, q);
      ops::packed_attention(tokens, tokens, tokens, indices, indices, {.causal = true});
      ops::paged_attention(one, pages, pages, dry({2, 32}, i32), indices);
      if (size <= 128) ops::attention_backward(q, q, q, q, options);
    });
  }
  for (const Tensor& q : {ones({1, 1, 256, 128}), ones({1, 1, 128, 96})})
    expect_lean(to_string(q), [&] { ops::attention(q, q, q, {.causal = true}); });
}

TEST_P(Shipped, Rows) {
  for (int64_t length : {100, 4096, 8192, 16384, 32768, 100000, 262144, 300000}) {
    const DType dtype = length == 4096 || length == 262144 ? bf16 : f32;
    const Tensor x = dry({64, length}, dtype), weight = dry({length}, dtype);
    expect_clean(to_string(x), [&] {
      ops::softmax(x);
      ops::rms_norm(x, weight);
      ops::layer_norm(x, weight, weight);
      ops::softmax_backward(x, x);
      ops::layer_norm_backward(x, x, weight, 0,
                               {.weight_gradient = dry({length}), .bias_gradient = dry({length})});
    });
  }
  expect_lean("softmax", [&] { ops::softmax(ones({4, 8192})); });
  expect_lean("rms_norm", [&] { ops::rms_norm(ones({4, 4096}), ones({4096})); });
  expect_lean("layer_norm", [&] { ops::layer_norm(ones({2, 65536}), ones({65536})); });
}

INSTANTIATE_TEST_SUITE_P(EveryTarget, Shipped, testing::ValuesIn(kTargets),
                         [](const auto& each) { return std::string(name_of(each.param)); });

}  // namespace
}  // namespace smalt
