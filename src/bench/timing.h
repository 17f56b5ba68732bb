#pragma once

#include <optional>

#include "bench/cublas.h"
#include "bench/problem.h"

namespace smalt::bench {

struct Timing {
  double seconds = 0;  ///< The median.
  std::optional<double> cublas_seconds;
};

/// Verifies each side, then times them in alternating rounds, so that both see the same clocks and heat. On a
/// GPU the calls rotate among enough buffers to overflow the L2 cache. For a matmul, cuBLAS computes the
/// product without any epilogue.
Timing time_calls(Problem problem, const Device& device, const Cublas* cublas, int rounds);

/// The median seconds from the kernel's source to PTX, starting afresh each time.
double time_compile(const Problem& problem, Target target, int repeats);

}  // namespace smalt::bench
