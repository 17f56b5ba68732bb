#include <smalt/dtype.h>

#include <array>

namespace smalt {
namespace {

enum class Family : uint8_t { signed_integer, unsigned_integer, floating };
using enum Family;

struct DTypeInfo {
  std::string_view name;
  int bits;
  Family family;
};

// In the order of the enumerators.
constexpr std::array<DTypeInfo, 21> kDTypes{{
    {"boolean", 8, unsigned_integer},
    {"i4", 4, signed_integer},
    {"u4", 4, unsigned_integer},
    {"i8", 8, signed_integer},
    {"u8", 8, unsigned_integer},
    {"i16", 16, signed_integer},
    {"u16", 16, unsigned_integer},
    {"i32", 32, signed_integer},
    {"u32", 32, unsigned_integer},
    {"i64", 64, signed_integer},
    {"u64", 64, unsigned_integer},
    {"f16", 16, floating},
    {"bf16", 16, floating},
    {"tf32", 32, floating},
    {"f32", 32, floating},
    {"f64", 64, floating},
    {"e4m3", 8, floating},
    {"e5m2", 8, floating},
    {"ue8m0", 8, floating},
    {"e2m1x2", 8, floating},
    {"e2m1", 4, floating},
}};

const DTypeInfo& info(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)); }

}  // namespace

std::string_view name_of(DType dtype) { return info(dtype).name; }
int bit_size(DType dtype) { return info(dtype).bits; }
int byte_size(DType dtype) { return (info(dtype).bits + 7) / 8; }
bool is_float(DType dtype) { return info(dtype).family == floating; }
bool is_unsigned(DType dtype) { return info(dtype).family == unsigned_integer; }
bool is_storable(DType dtype) { return dtype >= i8 && dtype <= e2m1x2; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t index = 0; index < kDTypes.size(); ++index) {
    if (kDTypes[index].name == name) return static_cast<DType>(index);
  }
  return std::nullopt;
}

}  // namespace smalt
