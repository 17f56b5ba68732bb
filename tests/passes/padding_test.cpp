#include <cmath>

#include "testing/kernels.h"

namespace smalt {
namespace {

/// What a kernel stores to one element, given x = -1, -2, ..., -100.
float result_of(const std::function<Value(const Ref&)>& compute) {
  const Tensor out = filled({1}, f32, NAN);
  Kernel([&](Ref x, Ref result) { store(result[0], compute(x)); })(
      Tensor::from(tabulate(1, 100, [](int /*row*/, int index) { return -1 - index; }), {100}, f32,
                   small_card()),
      out);
  return out.to_vector()[0];
}

TEST(Padding, ReductionsSkipIt) {
  const auto all = [](const Ref& x) { return load(x.tile({0}, {128})); };
  EXPECT_EQ(result_of([&](const Ref& x) { return max(all(x), 0); }), -1);
  EXPECT_EQ(result_of([&](const Ref& x) { return sum(all(x) + 1, 0); }), -4950);
  EXPECT_EQ(result_of([&](const Ref& x) { return argmin(abs(all(x)), 0); }), 0);
  EXPECT_EQ(result_of([&](const Ref& x) { return product(sign(all(x)), 0); }), 1);
  EXPECT_EQ(result_of([&](const Ref& x) { return max(cumulative_sum(all(x) + 200, 0), 0); }), 20000 - 5050);
  EXPECT_EQ(result_of([&](const Ref& x) { return max(load(x.slice(0, block_index() - 5, 16)), 0); }), -1);
  EXPECT_EQ(result_of([&](const Ref& x) { return sum(load(x.slice(0, 90, 16, 3)) * 0 + 1, 0); }), 4);
  EXPECT_EQ(result_of([&](const Ref& x) {
              return min(load(x.slice(0, 10, block_index() + 7).tile({0}, {16})), 0);
            }),
            -17);
}

TEST(Padding, FollowsElementsThatMove) {
  const auto all = [](const Ref& x) { return load(x.tile({0}, {128})); };
  EXPECT_EQ(result_of([&](const Ref& x) { return sum(max(reshape(all(x), {8, 16}), 1), 0); }),
            -1 - 17 - 33 - 49 - 65 - 81 - 97);
  EXPECT_EQ(result_of([&](const Ref& x) { return max(slice(all(x), 0, 64, 64), 0); }), -65);
  EXPECT_EQ(result_of([&](const Ref& x) { return sum(concatenate({all(x), all(x)}, 0) * 0 + 1, 0); }), 200);
  EXPECT_EQ(
      result_of([&](const Ref& x) { return sum(sum(transpose(broadcast(all(x), {4, 128})) * 0 + 1, 0), 0); }),
      400);
  EXPECT_EQ(
      result_of([&](const Ref& x) { return max(max(load(x.tile({0}, {128}).reshaped({8, 16})), 0), 0); }),
      -1);
  EXPECT_EQ(result_of([&](const Ref& x) { return sum(bitcast(all(x), u8) * 0 + 1, 0); }), 400);
}

TEST(Padding, LeavesWhatALoopHasGathered) {
  const auto gathered = [](float start, Value (*combine)(Operand, Operand), int64_t size) {
    return [=](const Ref& x) {
      Value running = full({size}, start, f32);
      for (const Value& i : range((x.extent(0) + (size - 1)) / size))
        running = combine(running, load(x.tile({i}, {size})) - 1);
      return start == 0 ? sum(running, 0) + max(running, 0) : max(running, 0);
    };
  };
  EXPECT_EQ(result_of(gathered(0, operator+, 64)), -5150 - 38);
  EXPECT_EQ(result_of(gathered(0, operator+, 128)), -5150 - 2);
  EXPECT_EQ(result_of(gathered(-INFINITY, maximum, 64)), -2);
  EXPECT_EQ(result_of([](const Ref& x) {
              Value next = load(x.tile({0}, {64}));
              Value top = -INFINITY;
              for (const Value& i : range(3)) {
                top = maximum(top, max(next, 0));
                next = load(x.tile({i + 1}, {64}));
              }
              return top;
            }),
            -1);
}

TEST(Padding, TilesFromDifferentPlacesAddOrAskWhatToDo) {
  const auto part = [](const Ref& x, int i) { return load(x.tile({i}, {64})); };
  EXPECT_EQ(result_of([&](const Ref& x) { return sum(part(x, 0) + part(x, 1), 0); }), -5050);
  EXPECT_EQ(
      result_of([&](const Ref& x) { return sum(fill_padding(part(x, 1), 2) + keep_padding(part(x, 0)), 0); }),
      -5050 + 2 * 28);
  expect_error([&] { result_of([&](const Ref& x) { return max(part(x, 0) + part(x, 1), 0); }); },
               ErrorCode::unmasked_padding, {"axis 0", "fill_padding"}, "max(part");
}

TEST(Padding, PassesThroughPipelinesAndProducts) {
  for (Target target : {Target::sm_80, Target::sm_90a}) {
    const Device device = small_card(2, target);
    const Tensor a = filled({100, 72}, bf16, 1, device);
    const Tensor b = filled({72, 40}, bf16, -1, device);
    const Tensor out = filled({100}, f32, 0, device);
    Kernel([](Ref left, Ref right, Ref tops) {
      for (auto [i] : tiles(tops, {64})) {
        Accumulator product({64, 64});
        for (auto [x, y] : pipeline({left.tile_row(i, {64, 32}), right.tile_column(0, {32, 64})}))
          mma(product, load(x) + cast(1, bf16), y);
        store(tops.tile({i}, {64}), max(product.value(), 1) + sum(product.value() * 0 + 1, 1));
      }
    })(a, b, out);
    EXPECT_THAT(out.to_vector(), Each(-2 * 72 + 40));
  }
}

}  // namespace
}  // namespace smalt
