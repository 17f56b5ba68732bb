#include <cmath>

#include "bench/problem.h"
#include "testing/kernels.h"

namespace smalt {
namespace {

using bench::AttentionProblem;
using bench::Problem;
using bench::RowProblem;
using enum bench::RowOperation;

void expect_correct(const Problem& problem, const Device& device) {
  SCOPED_TRACE(problem.description() + " on " + device.description());
  const std::unique_ptr<bench::Case> subject = problem.make_case(device);
  subject->run();
  const bench::Verdict verdict = subject->verify();
  EXPECT_LE(verdict.worst, 1);
  EXPECT_EQ(verdict.damaged_guards, 0);
}

TEST(Attention, MatchesFloat64OverRandomShapesOnEveryTarget) {
  std::mt19937 generator(4);
  const auto pick = [&](int count) { return static_cast<int64_t>(generator() % count); };
  for (uint64_t seed = 0; seed < 60; ++seed) {
    AttentionProblem problem{1 + pick(2),   0,
                             1 + pick(2),   1 + pick(300),
                             1 + pick(400), pick(3) == 0 ? 1 + pick(256) : 32 * (1 + pick(8)),
                             pick(2) == 0};
    problem.heads = problem.kv_heads * (1 + pick(2));
    if (pick(2) == 0) problem.keys = problem.queries;
    if (pick(4) == 0) problem.scale = std::array{-0.05F, 0.0F, 0.3F}.at(pick(3));
    problem.setup = {pick(2) == 0 ? f16 : bf16, seed, 8 * static_cast<int>(pick(2))};
    expect_correct({problem},
                   small_card(2, seed % 2 == 0 ? Target::sm_90a : kTargets.at(seed / 2 % kTargets.size())));
  }
}

TEST(Attention, TakesEmptyTensors) {
  for (const auto& [queries, keys] : {std::pair{0, 5}, {5, 0}}) {
    const Tensor k = filled({1, 1, keys, 64}, f16, 1);
    EXPECT_EQ(ops::attention(filled({1, 2, queries, 64}, f16, 1), k, k).to_vector(),
              std::vector<float>(2 * queries * 64, 0));
  }
}

TEST(Attention, TakesTurnsAndOverlapsTheSoftmaxOnHopper) {
  const std::string ptx = Problem(AttentionProblem{1, 1, 1, 4096, 4096, 128}).compile(Target::sm_90a).ptx();
  EXPECT_THAT(ptx, HasSubstr("bar.arrive"));
  const size_t scores_done = ptx.find("wgmma.wait_group.sync.aligned 1");
  EXPECT_EQ(occurrences(ptx.substr(scores_done,
                                   ptx.find("wgmma.wait_group.sync.aligned 0", scores_done) - scores_done),
                        "ex2.approx"),
            64 + 2);
}

TEST(Attention, NamesWhatDoesNotFit) {
  const Tensor q = filled({1, 3, 8, 64}, bf16, 1);
  const Tensor k = filled({1, 2, 8, 64}, bf16, 1);
  expect_error([&] { ops::attention(q, k, k); }, ErrorCode::not_divisible,
               {"1 x 3 x 8 x 64", "multiple of the key heads"}, "ops::attention");
  expect_error([&] { ops::attention(k, k, q); }, ErrorCode::shape_mismatch, {"k and v alike"},
               "ops::attention");
}

TEST(Rows, MatchFloat64AtAnyLength) {
  int count = 0;
  for (int64_t length : {1, 3, 8, 96, 511, 1000, 4096, 5001, 24576, 24577, 70000}) {
    for (auto operation : {softmax, rms_norm}) {
      const bench::Setup setup{std::array{bf16, f32, f16}.at(count % 3), 1, count % 4 < 2 ? 0 : 8};
      expect_correct({RowProblem{operation, length > 4096 ? 3 : 37, length, setup}},
                     small_card(3, kTargets.at(count++ % kTargets.size())));
    }
  }
}

TEST(Rows, TakeAnyRankAndStrides) {
  const Tensor x = small_integers({3, 4, 5, 6}, f32, 1).slice(1, 1, 4).transposed();
  const Tensor packed = Tensor::from(x.to_vector(), {54, 5}, f32, x.device());
  EXPECT_THAT(ops::softmax(x).to_vector(),
              testing::Pointwise(testing::FloatEq(), ops::softmax(packed).to_vector()));
  EXPECT_THAT(ops::softmax(filled({4}, f32, 1e30F)).to_vector(), Each(0.25F));
  EXPECT_THAT(ops::softmax(filled({0, 4}, f32, 0)).to_vector(), IsEmpty());
  EXPECT_THAT(ops::rms_norm(filled({4, 0}, f32, 0), filled({0}, f32, 0)).to_vector(), IsEmpty());
}

}  // namespace
}  // namespace smalt
