#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace smalt {

/// An element type. Kernels compute in `boolean`, `i32`, `i64`, `f16`, `bf16` and `f32`; the others describe
/// the buffers of PTX from other compilers. An `e2m1x2` element is one byte holding two values.
enum class DType : uint8_t { boolean, i8, u8, i32, i64, f16, bf16, f32, f64, e4m3, e5m2, ue8m0, e2m1x2 };

inline constexpr DType boolean = DType::boolean;
inline constexpr DType i32 = DType::i32;
inline constexpr DType i64 = DType::i64;
inline constexpr DType f16 = DType::f16;
inline constexpr DType bf16 = DType::bf16;
inline constexpr DType f32 = DType::f32;

std::string_view name_of(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);
int byte_size(DType dtype);
bool is_float(DType dtype);

}  // namespace smalt
