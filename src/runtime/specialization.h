#pragma once

#include <map>
#include <mutex>

#include "ir/ir.h"
#include "runtime/backend.h"

namespace smalt::runtime {

/// A traced kernel, its PTX, and its loaded form on each device that has run it.
struct Specialization {
  struct Resident {
    std::unique_ptr<LoadedKernel> kernel;
    int blocks = 0;  ///< How many the device holds at once.
  };

  /// Lowers and emits `function`.
  explicit Specialization(ir::Function function);

  /// With a grid of one cluster.
  LaunchShape shape() const;
  const Resident& load_on(Backend& backend);

  const ir::Function traced;
  ir::Function lowered;
  std::string ptx;

 private:
  std::mutex mutex_;
  std::map<std::pair<std::optional<uint64_t>, int>, Resident> residents_;  // By memory space and SM count.
};

}  // namespace smalt::runtime
