#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace smalt {

/// An element type.
///
/// `i4`, `u4` and `e2m1` exist only in registers: `bitcast` makes them from bytes. Memory holds `e2m1` in
/// pairs, as `e2m1x2`, with the first in the low bits. `tf32` is stored as an `f32`, of which the tensor
/// cores ignore the low 13 bits. `ue8m0` is a power of two, for scales.
enum class DType : uint8_t {
  boolean,
  i4,
  u4,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  f16,
  bf16,
  tf32,
  f32,
  f64,
  e4m3,
  e5m2,
  ue8m0,
  e2m1x2,
  e2m1,
};

inline constexpr DType boolean = DType::boolean;
inline constexpr DType i4 = DType::i4;
inline constexpr DType u4 = DType::u4;
inline constexpr DType i8 = DType::i8;
inline constexpr DType u8 = DType::u8;
inline constexpr DType i16 = DType::i16;
inline constexpr DType u16 = DType::u16;
inline constexpr DType i32 = DType::i32;
inline constexpr DType u32 = DType::u32;
inline constexpr DType i64 = DType::i64;
inline constexpr DType u64 = DType::u64;
inline constexpr DType f16 = DType::f16;
inline constexpr DType bf16 = DType::bf16;
inline constexpr DType tf32 = DType::tf32;
inline constexpr DType f32 = DType::f32;
inline constexpr DType f64 = DType::f64;
inline constexpr DType e4m3 = DType::e4m3;
inline constexpr DType e5m2 = DType::e5m2;
inline constexpr DType ue8m0 = DType::ue8m0;
inline constexpr DType e2m1x2 = DType::e2m1x2;
inline constexpr DType e2m1 = DType::e2m1;

std::string_view name_of(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);
int bit_size(DType dtype);
/// Rounded up to whole bytes.
int byte_size(DType dtype);
bool is_float(DType dtype);
/// True of the `u` types and `boolean`.
bool is_unsigned(DType dtype);
/// Whether a tensor or a shared buffer can hold it.
bool is_storable(DType dtype);

}  // namespace smalt
