#pragma once

// Functions of floats, element by element. All compute in f32 and round once to the operand's dtype; only the
// square roots and the roundings also take f64.

#include <smalt/value.h>

namespace smalt {

Value exp(Operand x);
Value exp2(Operand x);
Value log(Operand x);
Value log2(Operand x);
Value sqrt(Operand x);
Value rsqrt(Operand x);
Value sin(Operand x);
Value cos(Operand x);
Value tanh(Operand x);
Value erf(Operand x);
Value atan2(Operand y, Operand x);

/// To the nearest integer, halves to even.
Value round(Operand x);
Value floor(Operand x);
Value ceil(Operand x);

Value relu(Operand x);
Value sigmoid(Operand x);
Value silu(Operand x);
/// x times the normal distribution function at x: the exact form, which is PyTorch's default.
Value gelu(Operand x);

}  // namespace smalt
