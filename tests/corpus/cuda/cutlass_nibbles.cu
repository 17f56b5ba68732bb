// y[0] and y[1] are the signed nibbles of x, which CUTLASS's converters widen to f16 and to bf16.
#include <cutlass/numeric_conversion.h>

using Nibbles = cutlass::Array<cutlass::int4b_t, 8>;

template <typename Element>
__device__ void widen(const Nibbles& nibbles, float* y) {
  const auto wide = cutlass::NumericArrayConverter<Element, cutlass::int4b_t, 8>::convert(nibbles);
  for (int index = 0; index < 8; ++index) y[index] = float(wide[index]);
}

extern "C" __global__ void cutlass_nibbles(const Nibbles* x, float* y) {
  widen<cutlass::half_t>(x[threadIdx.x], y + 8 * threadIdx.x);
  widen<cutlass::bfloat16_t>(x[threadIdx.x], y + 8 * (blockDim.x + threadIdx.x));
}
