#include <thread>

#include "testing/kernels.h"

namespace smalt {
namespace {

/// Runs a kernel of one run-time integer that computes one scalar.
float evaluate(int argument, const std::function<Value(Value)>& function) {
  const Tensor result = filled({1}, i32, -1);
  Kernel([&](Ref out, Value n) { store(out.tile({0}, {1}), function(n)); })(result, argument);
  return result.to_vector()[0];
}

TEST(Trace, CarriesAssignmentsThroughNestedLoops) {
  const auto triangle = [](Value n) {
    Value sum = 0;
    for (Value i : range(n)) {
      for (Value j : range(i, n, 2)) sum += j;
    }
    return sum;
  };
  EXPECT_EQ(evaluate(4, triangle), (0 + 2) + (1 + 3) + 2 + 3);
  EXPECT_EQ(evaluate(0, triangle), 0);
}

TEST(Trace, CarriesAValueThatOnlyTheNextIterationReads) {
  const auto fibonacci = [](Value n) {
    Value previous = 0;
    Value current = 1;
    for ([[maybe_unused]] Value step : range(n)) {
      previous += current;
      std::swap(previous, current);
    }
    return previous;
  };
  EXPECT_EQ(evaluate(10, fibonacci), 55);
}

TEST(Trace, ACopyKeepsTheValueThatItCopied) {
  const auto function = [](Value n) {
    Value changing = n;
    const Value before = changing;
    for ([[maybe_unused]] Value step : range(3)) changing = changing * 2 + before;
    const Value after = changing;
    changing = 1000;
    return changing + after;
  };
  EXPECT_EQ(evaluate(1, function), 1015);
}

TEST(Trace, CarriesTilesOfEveryWidth) {
  for (DType dtype : {f16, f32, i64}) {
    const Tensor x = small_integers({5, 300}, dtype, 1);
    const Tensor sums = filled({1, 300}, dtype, 99);
    Kernel([](Ref rows, Ref out) {
      for (auto [i, j] : tiles(out, {1, 129})) {
        Value sum = full({1, 129}, 0, rows.dtype());
        for (Value row : range(rows.extent(0))) sum += load(rows.tile({row, j}, {1, 129}));
        store(out.tile({i, j}, {1, 129}), sum);
      }
    })(x, sums);
    EXPECT_EQ(sums.to_vector(), host_product(filled({1, 5}, f32, 1), x));
  }
}

TEST(Trace, RejectsHostControlFlow) {
  const auto breaks = [](Ref) {
    for ([[maybe_unused]] Value i : range(4)) break;
  };
  expect_error([&] { compile_for(breaks, 1); }, ErrorCode::host_control_flow, {"`break` or `return`"},
               "range(4)) break");
  const auto branches = [](Ref a) {
    if (a.extent(0) < 3) return;
  };
  expect_error([&] { compile_for(branches, 1); }, ErrorCode::host_control_flow, {"select"},
               "a.extent(0) < 3");
  const auto replaces = [](Ref) {
    std::vector<Value> state{Value(0)};
    for (Value i : range(5)) state = std::vector{state[0] + i};
  };
  expect_error([&] { compile_for(replaces, 1); }, ErrorCode::host_control_flow, {"destroys"}, "range(5)");
}

static_assert(std::is_convertible_v<size_t, ReducedAxis> && !std::is_convertible_v<double, ReducedAxis> &&
              !std::is_convertible_v<const float&, ReducedAxis>);

TEST(Trace, RejectsValuesThatEscape) {
  const auto leaks = [](Ref) {
    Value last;
    for (Value i : range(4)) last = i + 1;
    last + 1;
  };
  expect_error([&] { compile_for(leaks, 1); }, ErrorCode::escaped_value, {"inside the loop or branch at"},
               "last + 1");

  std::optional<Value> kept;
  compile_for([&](Ref a) { kept.emplace(a.extent(0)); }, 1);
  expect_error([&] { compile_for([&](Ref) { *kept + 1; }, 1); }, ErrorCode::escaped_value,
               {"not made in this kernel"});
  expect_error([] { compile_for([](Ref) { Value() + 1; }, 1); }, ErrorCode::escaped_value,
               {"never given contents"});
}

TEST(Trace, RejectsCarriesThatChangeTypeOrCrossBlocks) {
  const auto grows = [](Ref) {
    Value sum = 0.0;
    for ([[maybe_unused]] Value i : range(4)) sum += full({8}, 1, f32);
  };
  expect_error([&] { compile_for(grows, 1); }, ErrorCode::shape_mismatch, {"start it as 8 f32"},
               "sum += full");
  const auto crosses = [](Ref a) {
    Value count = 0;
    for (auto [i, j] : tiles(a, {8, 8})) count += i;
  };
  expect_error([&] { compile_for(crosses, 1); }, ErrorCode::misplaced_operation, {"different blocks"},
               "count += i");
}

TEST(Trace, LimitsNesting) {
  std::function<void(int)> nest = [&](int depth) {
    for ([[maybe_unused]] Value i : range(2)) nest(depth + 1);
  };
  expect_error([&] { compile_for([&](Ref) { nest(0); }, 1); }, ErrorCode::limit_exceeded, {"64 levels"});
}

TEST(Trace, ThreadsTraceAtOnce) {
  std::vector<float> results(4);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int index = 0; index < 4; ++index) {
    threads.emplace_back([&, index] { results[index] = evaluate(index, [](Value n) { return n * n; }); });
  }
  threads.clear();
  EXPECT_THAT(results, ElementsAre(0, 1, 4, 9));
}

}  // namespace
}  // namespace smalt
