#include <algorithm>

#include "passes/passes.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"
#include "support/target_limits.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// Enough to cover the latency of memory with small tiles; more would only cost barriers.
constexpr int64_t kMostChosenStages = 8;

/// A stage's tiles, and its barriers for "full" and "empty".
int64_t stage_cost(const Function& function, const Operation& pipeline) {
  return stage_offsets(function, pipeline).back() + 2 * kBarrierBytes;
}

[[noreturn]] void reject(const Function& function, const Operation& pipeline, int64_t stages,
                         int64_t available) {
  const int64_t cost = stage_cost(function, pipeline);
  const int limit = limits_of(function.target).shared_bytes;
  const std::string others = shared_memory_users(function);
  fail(ErrorCode::shared_memory_exceeded, pipeline.where,
       fmt::format("{} stages of {} bytes need {} bytes of shared memory, but {} of the {} on {} are free{}",
                   stages, cost, stages * cost, available, limit, name_of(function.target),
                   others.empty() ? "" : " after " + others),
       available >= cost ? fmt::format("ask for at most {} stages, or leave `stages` at 0", available / cost)
                         : "make the tiles smaller");
}

}  // namespace

std::vector<int64_t> stage_offsets(const Function& function, const Operation& pipeline) {
  std::vector<int64_t> offsets{0};
  for (const Operation& operation : pipeline.body) {
    if (!is_fetch(operation.op)) continue;
    offsets.push_back(offsets.back() + round_up(function[operation.result].shared->bytes(), kTileAlignment));
  }
  return offsets;
}

void plan_stages(Function& function) {
  int64_t available = limits_of(function.target).shared_bytes;
  for (const SharedBuffer& buffer : function.shared_buffers)
    available -= round_up(buffer.bytes, buffer.alignment);
  available = std::max<int64_t>(available, 0);

  std::vector<Operation*> undecided;
  int64_t undecided_cost = 0;
  walk(function.body, [&](Operation& pipeline) {
    if (pipeline.op != Op::pipeline) return;
    const int64_t stages = std::max<int64_t>(pipeline.number(), 1);
    const int64_t cost = stage_cost(function, pipeline);
    if (stages * cost > available) reject(function, pipeline, stages, available);
    available -= stages * cost;
    if (pipeline.number() != 0) return;
    undecided.push_back(&pipeline);
    undecided_cost += cost;
  });
  for (Operation* pipeline : undecided)
    pipeline->attribute = std::min(1 + available / undecided_cost, kMostChosenStages);
}

}  // namespace smalt::passes
