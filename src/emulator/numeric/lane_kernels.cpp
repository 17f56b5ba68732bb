#include "emulator/numeric/lane_kernels.h"

#include <cmath>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "emulator/numeric/lane_math.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "emulator/numeric/lane_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace smalt::emulator::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

LaneKernel find_kernel(std::string_view /*opcode*/) { return nullptr; }

#else

using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;

template <typename T>
HWY_INLINE T read(const Lanes* source, u32 lane) {
  if constexpr (std::is_same_v<T, bool>) {
    return (source[0][0] >> lane & 1) != 0;
  } else if constexpr (std::is_same_v<T, float>) {
    return as_float(source[0][lane]);
  } else if constexpr (sizeof(T) == 8) {
    return static_cast<T>(source[0][lane] | u64{source[1][lane]} << 32);
  } else {
    return static_cast<T>(source[0][lane]);
  }
}

HWY_INLINE void write(const Lanes& values, LaneMask active, Lanes& result) {
  if (active == kAllLanes) {
    for (u32 lane = 0; lane < kWarpSize; ++lane) result[lane] = values[lane];
    return;
  }
  for (u32 lane = 0; lane < kWarpSize; ++lane) {
    const u32 chosen = 0 - (active >> lane & 1);
    result[lane] = (values[lane] & chosen) | (result[lane] & ~chosen);
  }
}

HWY_INLINE void write_predicate(LaneMask values, LaneMask active, Lanes& result) {
  result[0] = (values & active) | (result[0] & ~active);
}

/// Applies `Function` to every lane. Its signature says how the registers are read and written.
template <typename Function, typename... Sources, size_t... kIndex>
HWY_INLINE void map_lanes(Lanes* registers, const KernelSlots& slots, LaneMask active,
                          std::index_sequence<kIndex...> /*indices*/) {
  using Result = std::invoke_result_t<Function, Sources...>;
  const std::array<const Lanes*, sizeof...(Sources)> sources{registers + slots[kIndex + 1]...};
  Lanes low;
  Lanes high;
  LaneMask truths = 0;
  for (u32 lane = 0; lane < kWarpSize; ++lane) {
    const Result value = Function()(read<Sources>(sources[kIndex], lane)...);
    if constexpr (std::is_same_v<Result, bool>) {
      truths |= (value ? 1U : 0U) << lane;
    } else if constexpr (std::is_same_v<Result, float>) {
      low[lane] = __builtin_isnan(value) ? 0x7fffffff : as_bits(value);
    } else {
      low[lane] = static_cast<u32>(value);
      if constexpr (sizeof(Result) == 8) high[lane] = static_cast<u64>(value) >> 32;
    }
  }
  Lanes* result = registers + slots[0];
  if constexpr (std::is_same_v<Result, bool>) {
    write_predicate(truths, active, *result);
  } else {
    write(low, active, result[0]);
    if constexpr (sizeof(Result) == 8) write(high, active, result[1]);
  }
}

template <typename Function, typename... Sources>
HWY_FLATTEN void lane_kernel(Lanes* registers, const KernelSlots& slots, LaneMask active) {
  map_lanes<Function, Sources...>(registers, slots, active, std::index_sequence_for<Sources...>());
}

template <typename Function, typename Result, typename... Sources>
constexpr LaneKernel kernel_of(Result (Function::* /*call*/)(Sources...) const) {
  return lane_kernel<Function, Sources...>;
}

/// Predicates are masks already, so their logic is one operation for the warp.
template <typename Function>
void mask_kernel(Lanes* registers, const KernelSlots& slots, LaneMask active) {
  write_predicate(Function()(registers[slots[1]][0], registers[slots[2]][0]), active, registers[slots[0]]);
}

HWY_INLINE float flush(float x) {
  return __builtin_fabsf(x) < 0x1p-126F ? as_float(as_bits(x) & 0x80000000) : x;
}

/// A NaN loses to a number, and -0 is below +0.
template <bool kLarger>
HWY_INLINE float extreme(float a, float b) {
  const float tie = as_float(kLarger ? as_bits(a) & as_bits(b) : as_bits(a) | as_bits(b));
  const float winner = (kLarger ? a > b : a < b) ? a : b;
  return __builtin_isnan(b) ? a : (a == b ? tie : winner);
}

/// An `f32` has over twice the digits of an `f16`, so rounding twice equals rounding once.
HWY_INLINE u32 on_halves(u32 a, u32 b, auto operation) {
  return round_to_f16(operation(widen_f16(a), widen_f16(b))) |
         round_to_f16(operation(widen_f16(a >> 16), widen_f16(b >> 16))) << 16;
}

HWY_INLINE u32 permute_bytes(u32 a, u32 b, u32 selectors) {
  u32 result = 0;
  for (u32 index = 0; index < 4; ++index) {
    const u32 selector = selectors >> 4 * index;
    const u32 byte = ((selector & 4) != 0 ? b : a) >> (selector & 3) * 8 & 0xff;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * index;
  }
  return result;
}

class KernelTable {
 public:
  KernelTable() {
    add_integer_kernels();
    add_float_kernels();
    add_conversion_kernels();
    add_comparisons<s32>("s32");
    add_comparisons<u32>("u32");
    add_comparisons<s64>("s64");
    add_comparisons<float>("f32");
  }

  LaneKernel find(std::string_view opcode) const {
    const auto found = kernels_.find(std::string(opcode));
    return found != kernels_.end() ? found->second : nullptr;
  }

 private:
  /// Each of the space-separated `suffixes` completes `stem` to an opcode.
  HWY_NOINLINE void insert(std::string_view stem, std::string_view suffixes, LaneKernel kernel) {
    for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
      end = suffixes.find(' ', start);
      kernels_[std::string(stem).append(".").append(suffixes.substr(start, end - start))] = kernel;
    }
  }

  template <typename Function>
  void add(std::string_view stem, std::string_view suffixes, Function /*function*/) {
    insert(stem, suffixes, kernel_of(&Function::operator()));
  }

  template <typename Function>
  void add_logic(std::string_view stem, Function /*function*/) {
    insert(stem, "b16 b32", lane_kernel<Function, u32, u32>);
    insert(stem, "b64", lane_kernel<Function, u64, u64>);
    insert(stem, "pred", mask_kernel<Function>);
  }

  template <typename T>
  void add_comparisons(std::string_view type) {
    add("setp.lt", type, [](T a, T b) { return a < b; });
    add("setp.le", type, [](T a, T b) { return a <= b; });
    add("setp.gt", type, [](T a, T b) { return a > b; });
    add("setp.ge", type, [](T a, T b) { return a >= b; });
  }

  void add_integer_kernels() {
    constexpr std::string_view kNarrow = "b16 u16 s16 b32 u32 s32 f32";
    constexpr std::string_view kWide = "b64 u64 s64 f64";
    add("mov", kNarrow, [](u32 a) { return a; });
    add("mov", kWide, [](u64 a) { return a; });
    add("selp", kNarrow, [](u32 a, u32 b, bool c) { return c ? a : b; });
    add("selp", kWide, [](u64 a, u64 b, bool c) { return c ? a : b; });
    add_logic("and", [](auto a, auto b) { return a & b; });
    add_logic("or", [](auto a, auto b) { return a | b; });
    add_logic("xor", [](auto a, auto b) { return a ^ b; });
    const auto invert = [](u32 a, u32 /*unused*/) { return ~a; };
    const auto copy = [](u32 a, u32 /*unused*/) { return a; };
    insert("not", "pred", mask_kernel<decltype(invert)>);
    insert("mov", "pred", mask_kernel<decltype(copy)>);
    add("not", "b16 b32", [](u32 a) { return ~a; });
    add("neg", "s16 s32", [](u32 a) { return 0 - a; });
    add("add", "u16 s16 u32 s32", [](u32 a, u32 b) { return a + b; });
    add("add", "u64 s64", [](u64 a, u64 b) { return a + b; });
    add("sub", "u16 s16 u32 s32", [](u32 a, u32 b) { return a - b; });
    add("sub", "u64 s64", [](u64 a, u64 b) { return a - b; });
    add("mul.lo", "u16 s16 u32 s32", [](u32 a, u32 b) { return a * b; });
    add("mul.lo", "u64 s64", [](u64 a, u64 b) { return a * b; });
    add("mul.hi", "u32", [](u32 a, u32 b) { return static_cast<u32>(u64{a} * b >> 32); });
    add("mul.hi", "s32", [](s32 a, s32 b) { return static_cast<u32>(s64{a} * b >> 32); });
    add("mul.wide", "u32", [](u32 a, u32 b) { return u64{a} * b; });
    add("mul.wide", "s32", [](s32 a, s32 b) { return s64{a} * b; });
    add("mad.lo", "u32 s32", [](u32 a, u32 b, u32 c) { return a * b + c; });
    add("mad.lo", "u64 s64", [](u64 a, u64 b, u64 c) { return a * b + c; });
    add("mad.wide", "u32", [](u32 a, u32 b, u64 c) { return u64{a} * b + c; });
    add("mad.wide", "s32", [](s32 a, s32 b, u64 c) { return s64{a} * b + c; });
    add("min", "s32", [](s32 a, s32 b) { return a < b ? a : b; });
    add("max", "s32", [](s32 a, s32 b) { return a > b ? a : b; });
    add("min", "u32", [](u32 a, u32 b) { return a < b ? a : b; });
    add("abs", "s32", [](s32 a) { return a < 0 ? 0 - static_cast<u32>(a) : static_cast<u32>(a); });
    add("shl", "b16 b32", [](u32 a, u32 b) { return b < 32 ? a << (b & 31) : 0; });
    add("shl", "b64", [](u64 a, u32 b) { return b < 64 ? a << (u64{b} & 63) : 0; });
    add("shr", "b32 u32", [](u32 a, u32 b) { return b < 32 ? a >> (b & 31) : 0; });
    add("shr", "b64 u64", [](u64 a, u32 b) { return b < 64 ? a >> (u64{b} & 63) : 0; });
    add("shr", "s32", [](s32 a, u32 b) { return a >> (b < 31 ? b : 31); });
    add("bfe", "u32", [](u32 a, u32 start, u32 length) {
      const u32 field = (start & 0xe0) == 0 ? a >> (start & 31) : 0;
      return (length & 0xe0) == 0 ? field & ~(~0U << (length & 31)) : field;
    });
    add("prmt", "b32", [](u32 a, u32 b, u32 c) { return permute_bytes(a, b, c); });
    add("setp.eq", "b32 u32 s32", [](u32 a, u32 b) { return a == b; });
    add("setp.ne", "b32 u32 s32", [](u32 a, u32 b) { return a != b; });
    add("setp.eq", "b64 u64 s64", [](u64 a, u64 b) { return a == b; });
    add("setp.ne", "b64 u64 s64", [](u64 a, u64 b) { return a != b; });
  }

  void add_float_kernels() {
    add("add", "f32 rn.f32", [](float a, float b) { return a + b; });
    add("sub", "f32 rn.f32", [](float a, float b) { return a - b; });
    add("mul", "f32 rn.f32", [](float a, float b) { return a * b; });
    add("fma", "rn.f32", [](float a, float b, float c) { return __builtin_fmaf(a, b, c); });
    add("fma", "rn.ftz.f32",
        [](float a, float b, float c) { return flush(__builtin_fmaf(flush(a), flush(b), flush(c))); });
    add("div", "rn.f32 full.f32", [](float a, float b) { return a / b; });
    add("rcp", "rn.f32 approx.f32", [](float a) { return 1 / a; });
    add("rcp", "approx.ftz.f32", [](float a) { return flush(1 / flush(a)); });
    add("neg", "f32", [](float a) { return -a; });
    add("abs", "f32", [](float a) { return __builtin_fabsf(a); });
    add("min", "f32", [](float a, float b) { return extreme<false>(a, b); });
    add("max", "f32", [](float a, float b) { return extreme<true>(a, b); });
    add("min", "NaN.f32",
        [](float a, float b) { return __builtin_isunordered(a, b) ? a + b : extreme<false>(a, b); });
    add("max", "NaN.f32",
        [](float a, float b) { return __builtin_isunordered(a, b) ? a + b : extreme<true>(a, b); });
    add("sub", "f16x2 rn.f16x2", [](u32 a, u32 b) { return on_halves(a, b, std::minus()); });
    add("mul", "f16x2 rn.f16x2", [](u32 a, u32 b) { return on_halves(a, b, std::multiplies()); });
    add("ex2", "approx.f32", [](float a) { return exp2_of(a); });
    add("ex2", "approx.ftz.f32", [](float a) { return flush(exp2_of(a)); });
    add("setp.eq", "f32", [](float a, float b) { return a == b; });
    add("setp.neu", "f32", [](float a, float b) { return a != b; });
  }

  void add_conversion_kernels() {
    add("cvt", "u32.u64 u16.u32", [](u32 a) { return a; });
    add("cvt", "u32.u16", [](u16 a) { return u32{a}; });
    add("cvt", "s32.s16", [](s16 a) { return s32{a}; });
    add("cvt", "u64.u32", [](u32 a) { return u64{a}; });
    add("cvt", "s64.s32", [](s32 a) { return s64{a}; });
    add("cvt", "rn.f32.s32", [](s32 a) { return static_cast<float>(a); });
    add("cvt", "f32.f16", [](u32 a) { return widen_f16(a); });
    add("cvt", "f32.bf16", [](u32 a) { return as_float(a << 16); });
    add("cvt", "rn.f16.f32", [](float a) { return round_to_f16(a); });
    add("cvt", "rn.bf16.f32", [](float a) { return round_to_bf16(a); });
    add("cvt", "rn.f16x2.f32", [](float a, float b) { return round_to_f16(a) << 16 | round_to_f16(b); });
    add("cvt", "rn.bf16x2.f32", [](float a, float b) { return round_to_bf16(a) << 16 | round_to_bf16(b); });
    // What `mov.b32 d, {a, b}` and the upper half of its reverse decode to.
    add("pack", "b16", [](u32 a, u32 b) { return (a & 0xffff) | b << 16; });
    add("unpack", "b16", [](u32 a) { return a >> 16; });
  }

  std::unordered_map<std::string, LaneKernel> kernels_;
};

LaneKernel find_kernel(std::string_view opcode) {
  static const KernelTable table;
  return table.find(opcode);
}

#endif

}  // namespace smalt::emulator::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace smalt::emulator {

HWY_EXPORT(find_kernel);

LaneKernel find_lane_kernel(std::string_view opcode) { return HWY_DYNAMIC_DISPATCH(find_kernel)(opcode); }

}  // namespace smalt::emulator
#endif
