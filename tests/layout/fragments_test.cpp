#include "layout/fragments.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <random>

#include "layout/algebra.h"
#include "support/arithmetic.h"

namespace smalt::layout {
namespace {

using Coordinates = std::vector<std::vector<Shape>>;

Coordinates enumerate(const Digits& registers, const Digits& threads, size_t rank = 2) {
  Coordinates held(count_of(threads));
  for (int thread = 0; thread < std::ssize(held); ++thread) {
    for (int index = 0; index < count_of(registers); ++index) {
      Shape& position = held[thread].emplace_back(position_of(threads, thread, rank));
      std::ranges::transform(position, position_of(registers, index, rank), position.begin(), std::plus());
    }
  }
  return held;
}

Coordinates enumerate(const Layout& layout) {
  return enumerate(layout.registers(), layout.threads(), layout.shape().size());
}

/// Every element is held, and all by the same number of threads.
void expect_even_cover(const Layout& layout) {
  std::map<Shape, int> holders;
  for (const std::vector<Shape>& thread : enumerate(layout)) {
    for (const Shape& position : thread) {
      if (std::equal(position.begin(), position.end(), layout.shape().begin(), std::less()))
        ++holders[position];
    }
  }
  ASSERT_EQ(holders.size(), element_count(layout.shape())) << to_string(layout);
  for (const auto& [position, count] : holders)
    ASSERT_EQ(count, holders.begin()->second) << to_string(layout);
}

TEST(Fragments, MatchMosaicGpu) {
  std::ifstream lines(SMALT_ORACLE "/fragments.jsonl");
  int compared = 0;
  for (std::string line; std::getline(lines, line);) {
    const auto record = nlohmann::json::parse(line);
    const std::string name = record["input"]["layout"];
    const Shape shape = record["input"]["shape"];
    std::optional<Layout> layout;
    const int bits = record["input"].value("operand_bits", 0);
    if (name == "wgmma_acc" || name == "mma_acc") layout = Layout::accumulator(shape, 4);
    if (name == "wgmma_row") layout = project(Layout::accumulator({shape[0], 8}, 4), shape, {0, -1});
    if (name == "wgmma_col") layout = project(Layout::accumulator({64, shape[0]}, 4), shape, {-1, 0});
    if (name == "mma_lhs") layout = Layout::mma_left(shape, bits, 4);
    if (name == "mma_rhs") layout = Layout::mma_right(shape, bits, 4);
    if (!layout) continue;
    EXPECT_EQ(enumerate(*layout), record["result"]["coords"].get<Coordinates>()) << record["input"];
    ++compared;
  }
  EXPECT_EQ(compared, 12);
}

TEST(Fragments, AccumulatorsOfAnyWidthCoverTheirTile) {
  for (int warps : {4, 8, 12}) {
    for (int columns : {8, 24, 208}) expect_even_cover(Layout::accumulator({warps * 32, columns}, warps));
  }
}

TEST(Fragments, BlockedLayoutsCoverAnyShape) {
  std::mt19937 generator(1);
  for (int trial = 0; trial < 100; ++trial) {
    Shape shape(1 + generator() % 3);
    for (int64_t& extent : shape) extent = 1 + generator() % (shape.size() == 1 ? 3000 : 24);
    const Layout layout =
        Layout::blocked(shape, generator() % shape.size(), 1 << generator() % 4, 4 * (1 + generator() % 3));
    expect_even_cover(layout);
    for (int index = 0; index < layout.register_count(); ++index)
      ASSERT_EQ(layout.register_at(layout.register_position(index)), index);
  }
}

TEST(Fragments, MatrixAccessNamesTheRowsThatTheManualAsksOfEachLane) {
  const MatrixAccess access = matrix_access(Layout::accumulator({64, 32}, 4), 2, 1).value();
  EXPECT_EQ(access.matrices, 4);
  EXPECT_FALSE(access.is_transposed);
  const Coordinates rows = enumerate(access.instructions, access.threads);
  EXPECT_EQ(rows[3], (std::vector<Shape>{{3, 0}, {3, 16}}));
  EXPECT_EQ(rows[32 + 27], (std::vector<Shape>{{16 + 11, 8}, {16 + 11, 24}}));

  EXPECT_EQ(matrix_access(Layout::accumulator({64, 24}, 4), 2, 1).value().matrices, 2);
  EXPECT_TRUE(matrix_access(Layout::accumulator({64, 32}, 4), 2, 0).value().is_transposed);
  EXPECT_FALSE(matrix_access(Layout::blocked({64, 64}, 1, 8, 4), 2, 1));
}

}  // namespace
}  // namespace smalt::layout
