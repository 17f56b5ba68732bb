#include "bench/cublas.h"

#include <dlfcn.h>
#include <fmt/core.h>

namespace smalt::bench {
namespace {

void check(int status, const char* call) {
  if (status != 0)
    throw Error(ErrorCode::device_failure, {}, fmt::format("{} failed with status {}", call, status));
}

/// Passes on what `dlopen` or `dlsym` found.
void* found(void* address) {
  if (address != nullptr) return address;
  throw Error(ErrorCode::device_failure, {}, fmt::format("cannot load cuBLAS: {}", dlerror()),
              "give its path with --cublas");
}

/// The `cudaDataType`.
int data_type(const Tensor& tensor) { return tensor.dtype() == bf16 ? 14 : tensor.dtype() == f16 ? 2 : 0; }

bool is_column_major(const Tensor& matrix) { return matrix.strides()[0] == 1; }
int leading_dimension(const Tensor& matrix) {
  return static_cast<int>(matrix.strides()[is_column_major(matrix) ? 1 : 0]);
}

}  // namespace

Cublas::Cublas(const std::string& library, Device device) : device_(std::move(device)) {
  void* loaded = found(dlopen(library.c_str(), RTLD_NOW));
  const auto create = reinterpret_cast<int (*)(void**)>(found(dlsym(loaded, "cublasCreate_v2")));
  destroy_ = reinterpret_cast<int (*)(void*)>(found(dlsym(loaded, "cublasDestroy_v2")));
  gemm_ = reinterpret_cast<Gemm*>(found(dlsym(loaded, "cublasGemmEx")));
  device_.with_context([&] { check(create(&handle_), "cublasCreate"); });
}

Cublas::~Cublas() {
  try {
    device_.with_context([&] { destroy_(handle_); });
  } catch (const Error&) {
    return;  // A fault has taken the context, and the handle with it.
  }
}

void Cublas::matmul(const Tensor& a, const Tensor& b, const Tensor& out) const {
  // cuBLAS writes column-major, so a row-major product is computed as its transpose.
  if (!is_column_major(out)) return matmul(b.transposed(), a.transposed(), out.transposed());
  constexpr int kComputeInF32 = 68;
  constexpr int kDefaultAlgorithm = -1;
  const float one = 1;
  const float zero = 0;
  check(gemm_(handle_, is_column_major(a) ? 0 : 1, is_column_major(b) ? 0 : 1, out.shape()[0], out.shape()[1],
              a.shape()[1], &one, a.data(), data_type(a), leading_dimension(a), b.data(), data_type(b),
              leading_dimension(b), &zero, out.data(), data_type(out), leading_dimension(out), kComputeInF32,
              kDefaultAlgorithm),
        "cublasGemmEx");
}

}  // namespace smalt::bench
