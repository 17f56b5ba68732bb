// What only NVIDIA's assembler can confirm. The tests of lang and passes run the same code on the emulator.

#include <smalt/assembler.h>

#include "testing/kernels.h"

namespace smalt {
namespace {

void expect_assembles(const CompiledKernel& kernel) {
  EXPECT_THAT(blemishes_in(assemble(kernel.ptx(), Target::sm_90a).report), IsEmpty());
}

Value every_operation(const Value& x, const Value& scalar) {
  Value sum = select(x < scalar, x * scalar - x / scalar, minimum(-x, 1) + maximum(abs(x), 2));
  sum = sum + select(x == 1, x != 2, x >= 3) + select(true, 1, scalar) + select(scalar > 0, true, false) +
        cast(Value(true) ^ (scalar > 1), i32);
  if (!is_float(x.dtype()))
    return sum + (((x << scalar) >> 1) | (x % 7 & x % scalar)) + Value(7) / 2 + (Value(1) << x);
  return sum + fma(exp(x), log(x), sqrt(x)) + tanh(x) + gelu(x) + silu(x) + exp2(2.0) + cast(Value(1.5), f16);
}

TEST(Codegen, EveryOperationAndCastAssemblesForEveryDtype) {
  for (DType dtype : {f16, bf16, f32, i32, i64}) {
    for (int alignment : {16, byte_size(dtype)}) {
      const ArgumentType tensor{dtype, true, 1, 0, alignment, alignment};
      const Kernel kernel([&](Ref from, Ref to, Value scalar) {
        const Value x = load(from.tile({0}, {1000}));
        Value sum = cast(every_operation(x, cast(scalar, dtype)), dtype);
        Value flag = false;
        for (Value step : range(scalar)) {
          for (DType other : {boolean, i32, i64, f16, bf16, f32})
            sum = sum + cast(cast(x, other), dtype) + cast(full({1}, 1, other), dtype);
          flag = flag | (step == 3);
        }
        store(to.tile({0}, {1000}), select(flag, sum, 0));
      });
      expect_assembles(kernel.compile({tensor, tensor, ArgumentType::scalar(i32)}, Target::sm_90a));
    }
  }
}

TEST(Codegen, AnEmptyKernelAssembles) {
  expect_assembles(compile_for([](Ref) {}, 1));
}

TEST(Codegen, AlignedTilesMoveSixteenBytesAtATime) {
  const auto copy = [](Ref from, Ref to) {
    for (auto [i, j] : tiles(to, {32, 128}))
      store(to.tile({i, j}, {32, 128}), load(from.tile({i, j}, {32, 128})));
  };
  const std::string ptx = compile_for(copy, 2).ptx();
  EXPECT_EQ(occurrences(ptx, "ld.global"), 4);
  EXPECT_EQ(occurrences(ptx, "ld.global.nc.v4.b32"), 4);
  EXPECT_EQ(occurrences(ptx, "st.global.v4.b32"), 4);
}

TEST(Codegen, DivisionByAConstantIsAMultiplication) {
  const std::string ptx =
      compile_for([](Ref to) { store(to.tile({0, 0}, {1, 1}), to.extent(0) / 7 % 32); }, 1).ptx();
  EXPECT_THAT(ptx, Not(HasSubstr("div.")));
  EXPECT_THAT(ptx, Not(HasSubstr("rem.")));
}

TEST(Codegen, TheAuthorsPathStaysText) {
  const SourceLocation odd{"my \"dir\"\\\n.entry x/é.cpp", 12};
  const CompiledKernel kernel = compile_for([&](Ref to) { store(to.tile({0, 0}, {1, 1}), {1, odd}); }, 1);
  EXPECT_THAT(kernel.ptx(), HasSubstr("\"my %22dir%22%5C%0A.entry x/%C3%A9.cpp\""));
  expect_assembles(kernel);
}

}  // namespace
}  // namespace smalt
