#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/builder.h"

namespace smalt::ir {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Ir : public ::testing::Test {
 protected:
  void expect_invalid(const std::string& rule) {
    EXPECT_THAT([&] { verify(function, "a pass"); }, ThrowsMessage<Error>(HasSubstr(rule)));
  }

  Function function{.name = "sample"};
  Builder builder{function, function.body, {"folder/author.cpp", 7}};
};

TEST_F(Ir, PrintsNestedRegionsWithTheirLines) {
  const Expr warp = builder.index(Op::warp_index);
  builder.when(warp * 2 + 0 < 6, [&] { builder.effect(Op::wgmma_wait, {}, 1); });
  verify(function, "building");
  EXPECT_THAT(to_string(function), HasSubstr("body {\n"
                                             "  %0: i32 = warp_index  // author.cpp:7\n"
                                             "  %1: i32 = multiply %0, 2  // author.cpp:7\n"
                                             "  %2: boolean = less %1, 6  // author.cpp:7\n"
                                             "  when %2 {\n"
                                             "    wgmma_wait {1}  // author.cpp:7\n"
                                             "  }\n"
                                             "}\n"));
}

TEST_F(Ir, FoldsConstantsWithTheDevicesWrapAround) {
  EXPECT_EQ(function[builder.integer(INT32_MAX) + 1].constant, INT32_MIN);
  EXPECT_TRUE(function.body.empty());
  EXPECT_EQ(function[builder.index(Op::block_index) * 48 + 8].multiple_of, 8);
}

TEST_F(Ir, RejectsAValueUsedAfterItsRegion) {
  ValueId inner = kNoValue;
  builder.when(builder.index(Op::warp_index) < 1, [&] { inner = builder.index(Op::block_index); });
  builder.effect(Op::barrier_arrive, {inner});
  expect_invalid("after a pass, `barrier_arrive` breaks a rule of the IR: an operand is not defined here");
}

TEST_F(Ir, RejectsASecondDefinition) {
  builder.index(Op::block_index);
  builder.append(function.body.back());
  expect_invalid("defined twice");
}

TEST_F(Ir, RejectsMixedTypes) {
  builder.elementwise(Op::add, {builder.index(Op::block_index), builder.floating(1, f32)});
  expect_invalid("differ in type");
}

TEST_F(Ir, RejectsAWriteOfAnotherShape) {
  const ValueId cell = builder.variable(builder.value(Op::iota, {i32, {8}}, {}, 0));
  builder.write(cell, builder.value(Op::iota, {i32, {16}}, {}, 0));
  expect_invalid("the cell and the value differ");
}

}  // namespace
}  // namespace smalt::ir
