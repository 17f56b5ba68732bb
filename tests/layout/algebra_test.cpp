// Each law is checked at every thread and register of seeded random layouts.

#include "layout/algebra.h"

#include <gmock/gmock.h>
#include <smalt/drawing.h>

#include <set>

#include "layout/conversion.h"
#include "support/arithmetic.h"
#include "testing/layouts.h"

namespace smalt::layout {
namespace {

using ::testing::HasSubstr;

Shape position_in(const Layout& layout, int thread, int index) {
  Shape position = layout.thread_position(thread);
  std::ranges::transform(position, layout.register_position(index), position.begin(), std::plus());
  return position;
}

/// The positions within the shape that a thread holds.
std::set<Shape> held_by(const Layout& layout, int thread) {
  std::set<Shape> held;
  for (int index = 0; index < layout.register_count(); ++index) {
    if (const Shape position = position_in(layout, thread, index);
        std::ranges::equal(position, layout.shape(), std::less()))
      held.insert(position);
  }
  return held;
}

template <typename Check>
void for_random_layouts(int count, Check check) {
  std::mt19937 generator(11);
  for (int trial = 0; trial < count; ++trial) {
    const Layout layout =
        random_layout(generator, random_shape(generator), std::array{1, 3, 4}.at(trial % 3));
    SCOPED_TRACE(testing::PrintToString(layout.shape()) + to_string(layout));
    check(layout, static_cast<int>(generator() % layout.shape().size()), generator);
  }
}

TEST(Algebra, ThreadAndRegisterFindEachElement) {
  for_random_layouts(60, [](const Layout& layout, int /*axis*/, std::mt19937& /*generator*/) {
    for_each_position(layout.shape(), [&](const Shape& position) {
      ASSERT_EQ(position_in(layout, layout.thread_at(position), layout.register_at(position)), position);
    });
  });
}

TEST(Algebra, CropKeepsEachThreadsElements) {
  int cropped = 0;
  for_random_layouts(200, [&](const Layout& layout, int axis, std::mt19937& generator) {
    Shape shape = layout.shape();
    Shape origin(shape.size());
    shape[axis] = std::max<int64_t>(shape[axis] / 2, 1);
    origin[axis] = generator() % 2 * (layout.shape()[axis] - shape[axis]);
    const std::optional<Layout> part = crop(layout, origin, shape);
    cropped += part ? 1 : 0;
    for (int thread = 0; part && thread < layout.thread_count(); thread += 5) {
      const std::set<Shape> whole = held_by(layout, thread);
      for (Shape position : held_by(*part, thread))
        ASSERT_TRUE(whole.contains((position[axis] += origin[axis], position)));
    }
  });
  EXPECT_GT(cropped, 10);
}

TEST(Algebra, ReshapeKeepsEachElementsRegister) {
  int reshaped = 0;
  for_random_layouts(200, [&](const Layout& layout, int /*axis*/, std::mt19937& generator) {
    const int64_t count = element_count(layout.shape());
    const int64_t rows = std::gcd<int64_t>(count, 1 << generator() % 8);
    const std::optional<Layout> result = reshape(layout, {rows, count / rows});
    if (!result) return;
    ++reshaped;
    int64_t index = 0;
    for_each_position(layout.shape(), [&](const Shape& position) {
      ASSERT_EQ(position_in(*result, layout.thread_at(position), layout.register_at(position)),
                (Shape{index / (count / rows), index % (count / rows)}));
      ++index;
    });
  });
  EXPECT_GT(reshaped, 30);
}

TEST(Algebra, OperationsUndoEachOther) {
  for_random_layouts(100, [](const Layout& layout, int axis, std::mt19937& /*generator*/) {
    EXPECT_EQ(join_elements(split_elements(layout, axis, 4), axis, 4), layout);
    EXPECT_FALSE(crosses_warps(within_warps(layout, axis), axis));
    const Layout unique = without_copies(layout);
    size_t count = 0;
    for (int thread = 0; thread < unique.thread_count(); ++thread) count += held_by(unique, thread).size();
    EXPECT_EQ(count, element_count(layout.shape()));
  });
}

TEST(Conversion, ScratchGivesEachElementItsOwnPlace) {
  for_random_layouts(100, [](const Layout& layout, int /*axis*/, std::mt19937& generator) {
    const ScratchLayout scratch(layout, random_layout(generator, layout.shape(), layout.thread_count() / 32),
                                8 << generator() % 4);
    std::set<int64_t> offsets;
    for_each_position(layout.shape(), [&](const Shape& position) {
      ASSERT_LE(scratch.offset_of(position) + scratch.element_bytes(), scratch.bytes());
      ASSERT_TRUE(offsets.insert(scratch.offset_of(position) / scratch.element_bytes()).second);
    });
  });
}

TEST(Conversion, TakesTheCheapestMeans) {
  const Layout sum = Layout::accumulator({64, 64}, 4);
  EXPECT_TRUE(plan_exchange(sum, Layout::mma_left({64, 64}, 16, 4)).value().is_renaming());
  EXPECT_FALSE(plan_exchange(sum, Layout::mma_left({64, 64}, 8, 4)).value().is_renaming());
  EXPECT_FALSE(plan_exchange(sum, Layout::blocked({64, 64}, 0, 4, 4)));
}

TEST(Drawing, ShowsHoldersAndConflicts) {
  const Layout left = Layout::mma_left({16, 64}, 16, 1);
  // PTX manual, "Matrix Fragments for mma.m16n8k16": lane 5 holds row 1, columns 2 and 3, as a0 and a1.
  EXPECT_EQ(draw(left).cells[64 + 3].label, "5:1");
  EXPECT_EQ(bank_conflict_degree(left, SharedLayout::swizzled({16, 64}, 1, 2, 128)), 1);
  EXPECT_EQ(bank_conflict_degree(left, SharedLayout::swizzled({16, 64}, 1, 2, 0)), 8);
  Drawing drawing = draw(left, SharedLayout::swizzled({16, 64}, 1, 2, 0));
  EXPECT_THAT(to_text(drawing), HasSubstr("8-way bank conflicts"));
  drawing.caption = {"<b> & co"};
  EXPECT_THAT(to_svg(drawing), HasSubstr("&lt;b&gt; &amp; co"));
}

}  // namespace
}  // namespace smalt::layout
