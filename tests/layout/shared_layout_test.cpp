#include "layout/fragments.h"

#include <gtest/gtest.h>

#include <set>

namespace smalt::layout {
namespace {

/// The 16-byte chunks of the `row`th 128 bytes, as the manual's "Swizzling Modes" tables list them.
std::string table_row(int swizzle_bytes, int row) {
  const SharedLayout layout = SharedLayout::swizzled({8, swizzle_bytes / 2}, 1, 2);
  std::string text;
  for (int chunk = 0; chunk < 8; ++chunk)
    text += std::to_string(layout.swizzle(128 * row + 16 * chunk) % 128 / 16);
  return text;
}

TEST(SharedLayout, SwizzlesAsTheManualsTables) {
  EXPECT_EQ(table_row(16, 1), "01234567");
  EXPECT_EQ(table_row(32, 1), "10325476");
  EXPECT_EQ(table_row(32, 2), "01234567");
  EXPECT_EQ(table_row(64, 3), "32107654");
  EXPECT_EQ(table_row(128, 5), "54761032");
}

TEST(SharedLayout, GivesEachElementItsOwnPlace) {
  for (int contiguous_axis : {0, 1}) {
    for (int64_t columns : {8, 96, 200, 208, 256}) {
      const SharedLayout layout = SharedLayout::swizzled({48, columns}, contiguous_axis, 2);
      std::set<int64_t> offsets;
      for (int64_t index = 0; index < 48 * columns; ++index)
        offsets.insert(layout.swizzle(layout.offset_of({index / columns, index % columns})));
      EXPECT_EQ(offsets.size(), 48 * columns);
      EXPECT_EQ(*offsets.rbegin(), layout.bytes() - 2);
    }
  }
}

TEST(SharedLayout, DescriptorsMatchTheManualsWorkedExample) {
  // "K-Major, 32B swizzling and tf32 type": the leading offset encodes as 1 and the stride as 16.
  EXPECT_EQ(matrix_descriptor(SharedLayout::swizzled({16, 8}, 1, 4), 1),
            1ULL << 16 | 16ULL << 32 | 3ULL << 62);
}

}  // namespace
}  // namespace smalt::layout
