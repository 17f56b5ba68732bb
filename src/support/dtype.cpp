#include <smalt/dtype.h>

#include <array>

namespace smalt {
namespace {

struct DTypeInfo {
  std::string_view name;
  int bytes;
  bool is_float;
};

// In the order of the enumerators.
constexpr std::array<DTypeInfo, 13> kDTypes{{
    {"boolean", 1, false},
    {"i8", 1, false},
    {"u8", 1, false},
    {"i32", 4, false},
    {"i64", 8, false},
    {"f16", 2, true},
    {"bf16", 2, true},
    {"f32", 4, true},
    {"f64", 8, true},
    {"e4m3", 1, true},
    {"e5m2", 1, true},
    {"ue8m0", 1, true},
    {"e2m1x2", 1, true},
}};

const DTypeInfo& info(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)); }

}  // namespace

std::string_view name_of(DType dtype) { return info(dtype).name; }
int byte_size(DType dtype) { return info(dtype).bytes; }
bool is_float(DType dtype) { return info(dtype).is_float; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t index = 0; index < kDTypes.size(); ++index) {
    if (kDTypes[index].name == name) return static_cast<DType>(index);
  }
  return std::nullopt;
}

}  // namespace smalt
