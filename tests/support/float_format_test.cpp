#include "support/float_format.h"

#include <gtest/gtest.h>

#include <cmath>

namespace smalt {
namespace {

TEST(FloatFormat, DecodesKnownValues) {
  EXPECT_EQ(decode_float(0x3c00, f16), 1.0);
  EXPECT_EQ(decode_float(0xfbff, f16), -65504.0);
  EXPECT_EQ(decode_float(0x0001, f16), 0x1p-24);
  EXPECT_EQ(decode_float(0x7c00, f16), INFINITY);
  EXPECT_TRUE(std::isnan(decode_float(0x7e00, f16)));
  EXPECT_EQ(decode_float(0x4049, bf16), 3.140625);
}

TEST(FloatFormat, RoundsEveryMidpointToEvenAndItsNeighboursToNearest) {
  for (auto [dtype, infinity] : {std::pair{f16, 0x7c00U}, {bf16, 0x7f80U}}) {
    for (uint32_t bits = 0; bits + 1 < infinity; ++bits) {
      const double low = decode_float(bits, dtype);
      const double middle = (low + decode_float(bits + 1, dtype)) / 2;
      ASSERT_EQ(encode_float(-low, dtype), bits | 0x8000);
      ASSERT_EQ(encode_float(middle, dtype), bits + bits % 2);
      ASSERT_EQ(encode_float(std::nextafter(middle, 0), dtype), bits);
      ASSERT_EQ(encode_float(std::nextafter(middle, INFINITY), dtype), bits + 1);
    }
  }
}

TEST(FloatFormat, OverflowsToInfinityAndKeepsNaN) {
  EXPECT_EQ(encode_float(65519.0, f16), 0x7bff);
  EXPECT_EQ(encode_float(65520.0, f16), 0x7c00);
  EXPECT_EQ(encode_float(-1e300, bf16), 0xff80);
  EXPECT_EQ(encode_float(INFINITY, f16), 0x7c00);
  EXPECT_TRUE(std::isnan(decode_float(encode_float(NAN, bf16), bf16)));
}

}  // namespace
}  // namespace smalt
