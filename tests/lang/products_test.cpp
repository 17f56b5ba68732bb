// The tensor cores' types and forms, on each target.

#include "testing/kernels.h"

namespace smalt {
namespace {

struct Types {
  DType a;
  DType b;
  DType sum;
};

constexpr Types kTypes[] = {{f16, f16, f32},   {f16, f16, f16},   {bf16, bf16, f32}, {tf32, tf32, f32},
                            {e4m3, e4m3, f32}, {e5m2, e4m3, f32}, {e4m3, e5m2, f16}, {i8, i8, i32},
                            {u8, i8, i32},     {u8, u8, i32}};

Tensor matrix(int64_t rows, int64_t columns, DType dtype, bool is_column_major, unsigned seed,
              const Device& device) {
  const Shape shape = is_column_major ? Shape{columns, rows} : Shape{rows, columns};
  std::vector<float> values = small_integers(shape, f32, seed).to_vector();
  for (float& value : values) value = is_unsigned(dtype) ? value * 40 + 125 : value;
  const Tensor stored = Tensor::from(values, shape, dtype, device);
  return is_column_major ? stored.transposed() : stored;
}

std::string text_of(const Types& types) {
  return std::string(name_of(types.a)) + " x " + std::string(name_of(types.b)) + " in " +
         std::string(name_of(types.sum));
}

TEST(Products, OneSourceTakesEveryTypeAndOrderOnEveryTarget) {
  for (Target target : kTargets) {
    for (const Types& types : kTypes) {
      for (int form = 0; form < 5; ++form) {
        SCOPED_TRACE(text_of(types) + " form " + std::to_string(form) + " on " +
                     std::string(name_of(target)));
        const bool is_left_in_registers = form == 4;
        const Device device = small_card(2, target);
        const Tensor a = matrix(80, 96, types.a, (form & 1) != 0, 1, device);
        const Tensor b = matrix(96, 48, types.b, (form & 2) == 0, 2, device);
        const Tensor c = filled({80, 48}, f32, NAN, device);
        const Kernel kernel([&](Ref left, Ref right, Ref out) {
          for (auto [i, j] : tiles(out, {64, 32})) {
            Accumulator sum({64, 32}, types.sum);
            for (auto [x, y] :
                 pipeline({left.tile_row(i, {64, 64}), right.tile_column(j, {64, 32})}, {.stages = 2}))
              is_left_in_registers ? mma(sum, load(x), y) : mma(sum, x, y);
            store(out.tile({i, j}, {64, 32}), sum.value());
          }
        });
        kernel(a, b, c);
        ASSERT_EQ(c.to_vector(), host_product(a, b));
        const CompiledKernel compiled = kernel.compile({a, b, c});
        if (form % 4 == 0 && (target == Target::sm_90a || form == 0)) expect_clean_assembly(compiled, target);
        EXPECT_EQ(occurrences(compiled.ptx(), "wgmma.mma_async") > 0,
                  target == Target::sm_90a && (byte_size(types.b) == 2 || (form & 2) == 0));
        if (form != 0 || target == Target::sm_90a) continue;
        EXPECT_THAT(compiled.ptx(),
                    HasSubstr(target == Target::sm_100a && types.sum != f16 ? "tcgen05.mma" : "ldmatrix"));
      }
    }
  }
}

TEST(Products, MmaSyncTakesFourBitIntegers) {
  for (Target target : kTargets) {
    for (const auto& [left, right] : {std::pair{i4, i4}, {u4, i4}, {u4, u4}}) {
      const Device device = small_card(1, target);
      const auto nibbles = [&](const Shape& shape, DType dtype, unsigned seed) {
        std::vector<float> values = small_integers(shape, f32, seed).to_vector();
        for (float& value : values) value = 2 * value + (dtype == u4 ? 9 : -1);
        return Tensor::from(values, shape, i8, device);
      };
      const Tensor a = nibbles({32, 128}, left, 1);
      const Tensor b = nibbles({128, 16}, right, 2);
      const Tensor c = filled({32, 16}, i32, 0, device);
      run_and_assemble(Kernel([left = left, right = right](Ref x, Ref y, Ref out) {
                         Accumulator sum({32, 16}, i32);
                         mma_sync(sum, cast(load(whole(x)), left), cast(load(whole(y)), right));
                         store(whole(out), sum.value());
                       }),
                       {a, b, c});
      EXPECT_EQ(c.to_vector(), host_product(a, b));
    }
  }
}

TEST(Products, WgmmaTakesWideTilesAndPartsOfBuffers) {
  for (DType dtype : {bf16, i8}) {
    const Tensor a = matrix(64, 128, dtype, false, 1, small_card());
    const Tensor b = matrix(128, 296, dtype, true, 2, small_card());
    const Tensor c = filled({64, 296}, f32, 0);
    const Kernel kernel([&](Ref left, Ref right, Ref out) {
      Accumulator sum({64, 296}, is_float(dtype) ? f32 : i32);
      for (auto [x, y] :
           pipeline({left.tile_row(0, {64, 128}), right.tile_column(0, {128, 296})}, {.stages = 1})) {
        for (const Value& half : range(2)) mma(sum, x.partition(1, 2, half), y.partition(0, 2, half));
      }
      store(whole(out), sum.value());
    });
    run_and_assemble(kernel, {a, b, c});
    EXPECT_EQ(c.to_vector(), host_product(a, b));
    EXPECT_THAT(kernel.compile({a, b, c}).ptx(), HasSubstr("m64n256k"));
  }
}

TEST(Products, ChainThroughAnEightBitLeftOperand) {
  for (Target target : {Target::sm_89, Target::sm_90a}) {
    const Device device = small_card(1, target);
    const Tensor a =
        Tensor::from(tabulate(64, 64, [](int row, int column) { return (row * 7 + 3) % 64 == column; }),
                     {64, 64}, e4m3, device);
    const Tensor b = matrix(64, 64, e4m3, true, 2, device);
    const Tensor c = filled({64, 64}, f32, 0, device);
    const Kernel kernel([](Ref left, Ref right, Ref out) {
      for (auto [x, y] : pipeline({left.tile_row(0, {64, 64}), right.tile_column(0, {64, 64})})) {
        Accumulator first({64, 64});
        Accumulator second({64, 64});
        mma(first, x, y);
        mma(second, cast(first.value(), e4m3), y);
        store(whole(out), second.value());
      }
    });
    run_and_assemble(kernel, {a, b, c});
    EXPECT_EQ(c.to_vector(), host_product(Tensor::from(host_product(a, b), {64, 64}, f32, device), b));
    EXPECT_THAT(kernel.compile({a, b, c}).conversions(), ElementsAre(HasSubstr("by shuffles")));
  }
}

TEST(Products, TheHardwareLevelRefusesWhatTheTargetLacks) {
  const Kernel kernel([](Ref a, Ref c) {
    Accumulator sum({32, 32});
    mma_sync(sum, load(a.tile({0, 0}, {32, 32})), load(a.tile({0, 0}, {32, 32})));
    store(c.tile({0, 0}, {32, 32}), sum.value());
  });
  expect_error(
      [&] { kernel.compile({ArgumentType::row_major(e4m3), ArgumentType::row_major(f32)}, Target::sm_86); },
      ErrorCode::unsupported_target, {"sm_89", "not on sm_86", "use mma()"}, "mma_sync(");
}

}  // namespace
}  // namespace smalt
