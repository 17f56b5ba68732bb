#pragma once

#include <smalt/dtype.h>

#include <cstdint>

namespace smalt {

/// The bits of `value` in a storable float type, rounded once to nearest even. The 8-bit types saturate at
/// their largest finite value, as the card's conversions do. A `tf32` keeps all the bits of an `f32`.
uint64_t encode_float(double value, DType dtype);

/// The exact value of the float with these bits.
double decode_float(uint64_t bits, DType dtype);

}  // namespace smalt
