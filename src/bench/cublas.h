#pragma once

#include <smalt/tensor.h>

#include <string>

namespace smalt::bench {

/// The peer in benchmarks, loaded at run time. No Smalt kernel calls it.
class Cublas {
 public:
  /// `library` is a name or path for `dlopen`. Throws an `Error` when it cannot be loaded.
  Cublas(const std::string& library, Device device);
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas();

  /// out = a b, summed in f32, on the default stream. The device's context must be current.
  void matmul(const Tensor& a, const Tensor& b, const Tensor& out) const;

 private:
  using Gemm = int(void*, int, int, int, int, int, const void*, const void*, int, int, const void*, int, int,
                   const void*, void*, int, int, int, int);

  Device device_;
  Gemm* gemm_ = nullptr;
  int (*destroy_)(void*) = nullptr;
  void* handle_ = nullptr;
};

}  // namespace smalt::bench
