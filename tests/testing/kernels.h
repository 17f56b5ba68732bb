#pragma once

// What the tests of kernels share.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <smalt/smalt.h>

#include <fstream>
#include <random>

namespace smalt {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

/// So few SMs that persistent blocks get several tiles each.
inline Device small_card(int sm_count = 2, Target target = Target::sm_90a) {
  return Device::emulator({.sm_count = sm_count, .target = target});
}

inline constexpr std::array kTargets{Target::sm_80,  Target::sm_86,   Target::sm_89,
                                     Target::sm_90a, Target::sm_100a, Target::sm_120a};

inline size_t count_of(const Shape& shape) {
  size_t count = 1;
  for (int64_t extent : shape) count *= extent;
  return count;
}

/// Integers from -3 to 3, whose sums and products are exact in f32.
inline Tensor small_integers(const Shape& shape, DType dtype, unsigned seed,
                             const Device& device = small_card()) {
  std::mt19937 generator(seed);
  std::vector<float> values(count_of(shape));
  for (float& value : values) value = static_cast<float>(generator() % 7) - 3;
  return Tensor::from(values, shape, dtype, device);
}

inline Tensor filled(const Shape& shape, DType dtype, float value, const Device& device = small_card()) {
  return Tensor::from(std::vector<float>(count_of(shape), value), shape, dtype, device);
}

/// {element(0, 0), element(0, 1), ...}
template <typename Element>
std::vector<float> tabulate(int64_t rows, int64_t columns, Element element) {
  std::vector<float> values(rows * columns);
  for (int64_t index = 0; index < rows * columns; ++index)
    values[index] = static_cast<float>(element(index / columns, index % columns));
  return values;
}

inline std::vector<float> host_product(const Tensor& a, const Tensor& b) {
  const std::vector<float> left = a.to_vector();
  const std::vector<float> right = b.transposed().to_vector();
  const int64_t k = a.shape()[1];
  return tabulate(a.shape()[0], b.shape()[1], [&](int64_t row, int64_t column) {
    double sum = 0;
    for (int64_t depth = 0; depth < k; ++depth)
      sum += double{left[row * k + depth]} * right[column * k + depth];
    return sum;
  });
}

/// The text of the line that "file:line" names.
inline std::string source_line(const std::string& place) {
  const size_t colon = place.rfind(':');
  if (colon == std::string::npos) return {};
  std::ifstream file(SMALT_SOURCE_DIR "/" + place.substr(0, colon));
  std::string text;
  for (int line = file ? std::stoi(place.substr(colon + 1)) : 0; line > 0; --line) std::getline(file, text);
  return text;
}

/// Expects `action` to throw an `Error` with this code, whose text has every one of `phrases`, and whose
/// place is a line of source that holds `source`.
inline void expect_error(const std::function<void()>& action, ErrorCode code,
                         std::initializer_list<std::string> phrases, const std::string& source = {}) {
  try {
    action();
    ADD_FAILURE() << "no error was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(name_of(error.code()), name_of(code)) << error.what();
    for (const std::string& phrase : phrases) EXPECT_THAT(error.what(), HasSubstr(phrase));
    EXPECT_THAT(source_line(error.place()), HasSubstr(source)) << error.what();
  }
}

/// Compiles a kernel of matrices of one dtype.
template <typename Function>
CompiledKernel compile_for(const Function& function, size_t matrices, DType dtype = bf16) {
  return Kernel(function).compile(Signature(matrices, ArgumentType::row_major(dtype)), Target::sm_90a);
}

inline void expect_clean_assembly(const CompiledKernel& kernel, Target target) {
  EXPECT_THAT(blemishes_in(assemble(kernel.ptx(), target).report), IsEmpty()) << name_of(target);
}

/// Runs a kernel on the emulator, once NVIDIA's assembler has accepted it too.
inline void run_and_assemble(const Kernel& kernel, const std::vector<Argument>& arguments,
                             int64_t blocks = 0) {
  const Device& device = std::get<const Tensor*>(arguments[0].content())->device();
  assemble(kernel.compile(arguments).ptx(), device.target().value_or(Target::sm_90a));
  kernel.launch(arguments, {.blocks = blocks});
}

/// 0, 1, 2, ... in row-major order.
inline Tensor counting(const Shape& shape, DType dtype, const Device& device = small_card()) {
  return Tensor::from(tabulate(1, static_cast<int64_t>(count_of(shape)),
                               [](int64_t /*row*/, int64_t index) { return index; }),
                      shape, dtype, device);
}

/// All of a view whose extents are small enough for one tile.
inline Ref whole(const Ref& ref) {
  Shape shape;
  for (int axis = 0; axis < ref.rank(); ++axis) shape.push_back(ref.fixed_extent(axis));
  return ref.tile(std::vector<Value>(shape.size(), 0), shape);
}

inline int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace smalt
