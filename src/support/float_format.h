#pragma once

#include <smalt/dtype.h>

#include <cstdint>

namespace smalt {

/// The bits of `value` as an `f16`, `bf16` or `f32`, rounded once to nearest even.
uint32_t encode_float(double value, DType dtype);

/// The exact value of the `f16`, `bf16` or `f32` with these bits.
double decode_float(uint32_t bits, DType dtype);

}  // namespace smalt
