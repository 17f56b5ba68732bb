#include <smalt/assembler.h>

#include <bit>

#include "bench/problem.h"
#include "testing/kernels.h"

namespace smalt {
namespace {

using bench::MatmulProblem;
using bench::Order;
using ops::Activation;
using ops::MatmulConfig;

constexpr std::array kOrders{Order::row_major, Order::column_major};

void expect_correct(const MatmulProblem& problem, int sm_count = 2, Target target = Target::sm_90a) {
  const bench::MatmulCase subject(problem, small_card(sm_count, target));
  SCOPED_TRACE(problem.description() + " seed " + std::to_string(problem.setup.seed));
  subject.run();
  const bench::Verdict verdict = subject.verify();
  EXPECT_LE(verdict.worst, 1);
  EXPECT_EQ(verdict.damaged_guards, 0);
}

std::string ptx_of(MatmulProblem problem) {
  problem.config = problem.config.value_or(MatmulConfig());
  problem.m = problem.n = problem.k = 256;
  return bench::Problem(problem).compile(Target::sm_90a).ptx();
}

/// Each dtype and order of the inputs, at widths 256 and 208; the epilogue alternates.
std::vector<MatmulProblem> main_variants() {
  std::vector<MatmulProblem> variants;
  for (int bits = 0; bits < 16; ++bits) {
    const bool is_fused = std::popcount(static_cast<unsigned>(bits)) % 2 == 1;
    variants.push_back({.setup = {(bits & 1) != 0 ? f16 : bf16},
                        .a_order = kOrders.at(bits >> 1 & 1),
                        .b_order = kOrders.at(bits >> 2 & 1),
                        .has_bias = is_fused,
                        .activation = is_fused ? Activation::gelu : Activation::none,
                        .config = MatmulConfig{.tile_n = (bits & 8) != 0 ? 208 : 256}});
  }
  return variants;
}

TEST(Matmul, EveryMainVariantHandlesARaggedProduct) {
  for (MatmulProblem problem : main_variants()) {
    std::tie(problem.m, problem.n, problem.k) = std::tuple(1000, 520, 264);
    expect_correct(problem, 4);  // Six tiles a block.
  }
}

TEST(Matmul, EveryMainVariantAssemblesCleanly) {
  for (const MatmulProblem& problem : main_variants()) {
    EXPECT_THAT(blemishes_in(assemble(ptx_of(problem), Target::sm_90a).report), IsEmpty())
        << problem.description();
  }
}

TEST(Matmul, TheCostModelFillsTheCard) {
  const auto best = [](int64_t m, int64_t n, int64_t k) {
    return ops::rank_matmul_configs({m, n, k}, Target::sm_90a, 132).front();
  };
  EXPECT_EQ(best(4096, 4096, 4096), MatmulConfig());
  EXPECT_EQ(best(8192, 8192, 8192), MatmulConfig());
  EXPECT_TRUE(best(8, 8192, 8192).is_swapped);
  EXPECT_GT(best(256, 256, 16384).splits, 4);
  EXPECT_EQ(best(256, 256, 64).splits, 1);
}

TEST(Matmul, UsesHoppersFastPath) {
  const std::string ptx = ptx_of({});
  for (const char* technique :
       {".reqntid 384", ".reqnctapercluster 2", "setmaxnreg.dec", "setmaxnreg.inc", ".multicast::cluster",
        "mbarrier.try_wait.parity", "wgmma.wait_group.sync.aligned 1", "stmatrix.sync.aligned.m8n8.x4",
        "cp.async.bulk.tensor.2d.global.shared::cta"}) {
    EXPECT_THAT(ptx, HasSubstr(technique));
  }
  EXPECT_EQ(occurrences(ptx, "m64n256k16.f32.bf16.bf16"), 4);
  EXPECT_EQ(occurrences(ptx, "mbarrier.init"), 2 * 4);
}

TEST(Matmul, EveryTileWidthWorksInEitherOrder) {
  for (int width = 8; width <= 256; width += 8) {
    for (Order order : kOrders) {
      expect_correct({.m = 130,
                      .n = 2 * width - 8 * (width % 3),
                      .k = 40,
                      .b_order = order,
                      .config = MatmulConfig{64, width, 32, 2}});
    }
  }
}

TEST(Matmul, MatchesFloat64OverRandomShapesAndConfigurations) {
  std::mt19937 generator(2027);
  const auto pick = [&](int count) { return static_cast<int>(generator() % count); };
  const auto extent = [&](int most) { return pick(2) == 0 ? 8 * (1 + pick(most / 8)) : 1 + pick(most); };
  for (uint64_t seed = 0; seed < 120; ++seed) {
    MatmulProblem problem{extent(600), extent(600), extent(300), {pick(2) == 0 ? f16 : bf16}};
    if (pick(4) == 0) problem.out_dtype = f32;
    for (Order* order : {&problem.a_order, &problem.b_order, &problem.out_order})
      *order = kOrders.at(pick(2));
    problem.has_bias = pick(2) == 0;
    problem.activation = static_cast<Activation>(pick(4));
    problem.setup.seed = seed;
    problem.setup.margin = 8 * pick(2);
    const int rows = 64 * (1 + pick(4));
    if (pick(5) != 0)
      problem.config = {rows, 8 * (1 + pick(rows > 128 ? 24 : 32)), 16 * (1 + pick(4)), pick(4), 1 + pick(2)};
    expect_correct(problem, 2 + pick(4));
  }
}

TEST(Matmul, TakesAnyAlignmentOnEveryTarget) {
  for (Target target : kTargets) {
    for (int bits = 0; bits < 12; ++bits) {
      const int k = std::array{511, 250, 260}.at(bits / 4);  // Rows that are multiples of 2, 4 and 8 bytes.
      expect_correct({200,
                      131 + bits,
                      k,
                      {bf16, 1, bits % 3 == 0 ? 1 : 0},
                      {},
                      kOrders.at(bits & 1),
                      kOrders.at(bits >> 1 & 1),
                      Order::row_major,
                      true},
                     2, target);
    }
    expect_correct({300, 264, 200}, 1, target);
    expect_correct({4, 4, 0}, 1, target);
  }
}

TEST(Matmul, HandlesTheSmallestAndEmptyExtents) {
  for (const auto& [m, n, k] : {std::tuple{1, 520, 264},
                                {1000, 520, 8},
                                {1, 8, 8},
                                {1, 1, 1},
                                {300, 1, 64},
                                {4, 4, 0},
                                {0, 8, 8},
                                {8, 0, 8}}) {
    for (Order order : kOrders) {
      expect_correct({.m = m,
                      .n = n,
                      .k = k,
                      .a_order = order,
                      .b_order = order,
                      .has_bias = true,
                      .config = MatmulConfig()});
    }
  }
}

TEST(Matmul, WalksSeveralBandsOfTiles) {
  expect_correct({.m = 5000, .n = 24, .k = 8, .config = MatmulConfig{128, 8, 16, 0, 1}}, 7);
  expect_correct({.m = 5000, .n = 136, .k = 8, .config = MatmulConfig{64, 64, 16}}, 6);
}

TEST(Matmul, AllocatesItsOutput) {
  const Tensor a = small_integers({3, 16}, bf16, 1);
  const Tensor b = small_integers({16, 8}, bf16, 2);
  EXPECT_EQ(ops::matmul(a, b).dtype(), bf16);
  EXPECT_EQ(ops::matmul(a, b, {.out_dtype = f32}).to_vector(), host_product(a, b));
}

TEST(Matmul, ErrorsNameTheCallersLine) {
  const Tensor a = filled({8, 16}, bf16, 1);
  const Tensor b = a.transposed();
  expect_error([&] { ops::matmul(a, a); }, ErrorCode::shape_mismatch, {"8 x 16 bf16", "b.transposed()"},
               "ops::matmul(a, a)");
  expect_error([&] { ops::matmul(a, b, {.bias = filled({9}, f32, 0)}); }, ErrorCode::shape_mismatch,
               {"bias (9 f32)"}, ".bias = filled");
  expect_error([&] { ops::matmul(a, filled({16, 8}, f16, 1)); }, ErrorCode::dtype_mismatch, {"16 x 8 f16"},
               "ops::matmul(a, filled");
  expect_error([&] { ops::matmul(a, b, {.out = filled({8, 8}, i32, 0)}); }, ErrorCode::dtype_mismatch,
               {"out (8 x 8 i32)"});
}

TEST(MatmulCase, NoticesAWrongOrMissingResult) {
  const bench::MatmulCase subject({.m = 16, .n = 16, .k = 64}, small_card());
  EXPECT_FALSE(subject.verify().passes());
  ops::matmul(subject.a().slice(1, 0, 63), subject.b().slice(0, 0, 63), {.out = subject.out()});
  EXPECT_GT(subject.verify().worst, 1);
  subject.run();
  EXPECT_TRUE(subject.verify().passes());
  static_cast<uint16_t*>(subject.out().data())[16] = 0;
  EXPECT_EQ(subject.verify().damaged_guards, 1);
}

}  // namespace
}  // namespace smalt
