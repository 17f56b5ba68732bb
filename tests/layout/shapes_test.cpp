#include <gmock/gmock.h>
#include <smalt/shapes.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "testing/layouts.h"

namespace smalt {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

void expect_oracle(const std::string& name, const std::function<Shape(const nlohmann::json&)>& compute) {
  const std::map<std::string, std::string> codes{{"rank", "[shape-mismatch]"},
                                                 {"transposed_with_untiled", "[invalid-layout]"},
                                                 {"non_divisible", "[not-divisible]"},
                                                 {"stride_not_divisible", "[not-divisible]"}};
  std::ifstream lines(SMALT_ORACLE "/" + name);
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    const auto record = nlohmann::json::parse(line);
    Shape result;
    const std::string error = error_of([&] { result = compute(record["input"]); });
    EXPECT_THAT(error, HasSubstr(record.contains("error") ? codes.at(record["error"]) : "no error")) << line;
    EXPECT_EQ(result, record.value("result", Shape())) << line;
  }
  EXPECT_EQ(count, 150);
}

TEST(Shapes, MatchMosaicGpu) {
  expect_oracle("tile_shape.jsonl",
                [](const nlohmann::json& input) { return tile_shape(input["shape"], input["tiling"]); });
  expect_oracle("tile_strides.jsonl",
                [](const nlohmann::json& input) { return tile_strides(input["strides"], input["tiling"]); });
  expect_oracle("batch_dims.jsonl", [](const nlohmann::json& input) {
    return input["op"] == "collapse" ? collapse_batch_dims(input["shape"])
                                     : expand_batch_dims(input["shape"], input["batch_shape"]);
  });
}

TEST(Shapes, SayWhatWouldDivide) {
  EXPECT_THAT(error_of([] { expand_batch_dims({128, 64}, {3}); }),
              AllOf(HasSubstr("shapes_test.cpp:"), HasSubstr("63 or 66 columns would divide")));
  EXPECT_THAT(error_of([] { tile_shape({1000, 128}, {128, 128}); }),
              AllOf(HasSubstr("pad that axis to 1024"), HasSubstr("100, 125, 200, 250"), HasSubstr("mask")));
  EXPECT_THAT(error_of([] { tile_strides({2048, 50, 1}, {8, 4}); }),
              AllOf(HasSubstr("stride 50 of axis 1 must be a multiple of 4"), HasSubstr("the stride is 52")));
}

TEST(Shapes, RefuseSizesThatMeanNothing) {
  for (int64_t bad : {0, -4}) {
    EXPECT_THAT(error_of([&] { tile_shape({8}, {bad}); }), HasSubstr("[invalid-tile]"));
    EXPECT_THAT(error_of([&] { tile_shape({bad}, {4}); }), HasSubstr("[invalid-tile]"));
    EXPECT_THAT(error_of([&] { tile_strides({bad, 1}, {4}); }), HasSubstr("[invalid-tile]"));
    EXPECT_THAT(error_of([&] { collapse_batch_dims({bad, 8, 8}); }), HasSubstr("[invalid-tile]"));
    EXPECT_THAT(error_of([&] { expand_batch_dims({8, 8}, {bad}); }), HasSubstr("[invalid-tile]"));
  }
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_THAT(error_of([&] { collapse_batch_dims({kHuge, 1, kHuge}); }), HasSubstr("64 bits"));
  EXPECT_THAT(error_of([&] { expand_batch_dims({8, 8}, {kHuge, kHuge}); }), HasSubstr("64 bits"));
  EXPECT_THAT(error_of([&] { tile_strides({kHuge, 1}, {kHuge, 1}); }), HasSubstr("64 bits"));
}

TEST(Shapes, TiledStridesKeepTheSmallestStrideAndNeverOverlap) {
  EXPECT_EQ(tile_strides({64, 2}, {4, 8}), (Shape{256, 64, 16, 2}));
  EXPECT_EQ(tile_strides({64, 2}, {}), (Shape{64, 2}));
  EXPECT_THAT(error_of([] { tile_strides({1, 2, 1, 2}, {1, 1, 2}); }), HasSubstr("[invalid-layout]"));

  std::mt19937 generator(3);
  int accepted = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    Shape shape(1 + generator() % 4);
    Shape tiling(1 + generator() % shape.size());
    for (int64_t& extent : shape) extent = 1 + generator() % 3;
    for (size_t axis = 0; axis < tiling.size(); ++axis)
      shape[shape.size() - tiling.size() + axis] *= tiling[axis] = 1 + generator() % 3;
    std::vector<int64_t*> order;
    Shape strides(shape.size());
    for (int64_t& stride : strides) order.push_back(&stride);
    std::ranges::shuffle(order, generator);
    int64_t span = 1;
    for (int64_t* stride : order)
      span = (*stride = span * (1 + generator() % 4 / 3)) * shape[stride - strides.data()];

    Shape tiled;
    if (error_of([&] { tiled = tile_strides(strides, tiling); }) != "no error") continue;
    ++accepted;
    std::set<int64_t> offsets;
    for_each_position(tile_shape(shape, tiling), [&](const Shape& position) {
      ASSERT_TRUE(
          offsets.insert(std::inner_product(position.begin(), position.end(), tiled.begin(), int64_t{0}))
              .second)
          << testing::PrintToString(std::tuple(shape, strides, tiling));
    });
  }
  EXPECT_GT(accepted, 1000);
}

}  // namespace
}  // namespace smalt
