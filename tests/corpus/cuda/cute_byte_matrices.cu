// y = x^T for 16 x 32 bytes, through stmatrix with each byte where CuTe's traits say that it belongs.
#include <cute/tensor.hpp>

using namespace cute;

extern "C" __global__ void cute_byte_matrices(const uint8_t* x, uint8_t* y) {
  using Traits = Copy_Traits<SM100_U8x16_STSM_T>;
  __shared__ uint128_t rows[32];
  uint32_t words[4] = {};
  for (int byte = 0; byte < 16; ++byte) {
    const int position = Traits::SrcLayout{}(threadIdx.x, 8 * byte) / 8;
    words[byte / 4] |= x[position % 16 * 32 + position / 16] << byte % 4 * 8;
  }
  SM100_U8x16_STSM_T::copy(words[0], words[1], words[2], words[3],
                           rows[Traits::DstLayout{}(threadIdx.x, 0) / 128]);
  __syncwarp();
  reinterpret_cast<uint128_t*>(y)[threadIdx.x] = rows[threadIdx.x];
}
