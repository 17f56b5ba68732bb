#pragma once

// Ways to watch the launches of one thread.

#include <smalt/kernel.h>

#include <utility>

#include "ir/ir.h"

namespace smalt::runtime {

class TimelineRecorder;

struct Observers {
  std::function<void(const CompiledKernel&, const ir::Function& traced, const std::vector<Argument>&)>
      on_launch;
  TimelineRecorder* timeline = nullptr;
  bool compiles_afresh = false;  ///< For timing the compiler.
};

Observers& observers();

/// Gives a variable a value for the length of a scope.
template <typename T>
class Setting {
 public:
  Setting(T& variable, std::type_identity_t<T> value)
      : variable_(variable), outer_(std::exchange(variable, std::move(value))) {}
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { variable_ = std::move(outer_); }

 private:
  T& variable_;
  T outer_;
};

/// Zeroed (blocks, warps, marks) for a timed launch to fill.
Tensor make_mark_lists(const ir::Function& lowered, int64_t blocks, const Device& device);
/// Waits for that launch, and adds its regions to the timeline.
void add_marks(TimelineRecorder& timeline, const ir::Function& traced, const Tensor& lists);

}  // namespace smalt::runtime
