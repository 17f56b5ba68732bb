// The three cuBLAS calls that `smalt bench` makes, as a plain column-major product over the stand-in's
// memory.

#include <cstring>

#include "stand_in/state.h"
#include "support/float_format.h"

namespace {

constexpr int kSuccess = 0;
constexpr int kNotInitialized = 1;
constexpr int kInvalidValue = 7;

/// A column-major matrix of a `cudaDataType`, or its transpose.
class Matrix {
 public:
  Matrix(const void* pointer, int type, int pitch, int rows, int columns, bool is_transposed)
      : dtype_(type == 14  ? smalt::bf16
               : type == 2 ? smalt::f16
                           : smalt::f32),
        pitch_(pitch),
        is_transposed_(is_transposed) {
    if (pitch < (is_transposed ? columns : rows)) return;
    data_ = smalt::stand_in::host_memory(reinterpret_cast<uint64_t>(pointer),
                                         offset(rows - 1, columns - 1) + byte_size(dtype_));
  }

  bool is_valid() const { return data_ != nullptr; }

  double get(int row, int column) const {
    uint32_t bits = 0;
    std::memcpy(&bits, data_ + offset(row, column), byte_size(dtype_));
    return smalt::decode_float(bits, dtype_);
  }

  void set(int row, int column, double value) const {
    const uint32_t bits = smalt::encode_float(value, dtype_);
    std::memcpy(data_ + offset(row, column), &bits, byte_size(dtype_));
  }

 private:
  size_t offset(size_t row, size_t column) const {
    return (is_transposed_ ? row * pitch_ + column : column * pitch_ + row) * byte_size(dtype_);
  }

  smalt::DType dtype_;
  int pitch_;
  bool is_transposed_;
  std::byte* data_ = nullptr;
};

}  // namespace

extern "C" int cublasCreate_v2(void** handle) {
  *handle = smalt::stand_in::current_context();
  return *handle != nullptr ? kSuccess : kNotInitialized;
}

extern "C" int cublasDestroy_v2(void* /*handle*/) { return kSuccess; }

extern "C" int cublasGemmEx(void* handle, int transpose_a, int transpose_b, int m, int n, int k,
                            const float* alpha, const void* a, int a_type, int a_pitch, const void* b,
                            int b_type, int b_pitch, const float* beta, void* c, int c_type, int c_pitch,
                            int /*compute_type*/, int /*algorithm*/) {
  const Matrix left(a, a_type, a_pitch, m, k, transpose_a != 0);
  const Matrix right(b, b_type, b_pitch, k, n, transpose_b != 0);
  const Matrix out(c, c_type, c_pitch, m, n, false);
  if (handle != smalt::stand_in::current_context() || !left.is_valid() || !right.is_valid() ||
      !out.is_valid() || *beta != 0) {
    return kInvalidValue;
  }
  for (int index = 0; index < m * n; ++index) {
    double sum = 0;
    for (int depth = 0; depth < k; ++depth) sum += left.get(index % m, depth) * right.get(depth, index / m);
    out.set(index % m, index / m, *alpha * sum);
  }
  return kSuccess;
}
