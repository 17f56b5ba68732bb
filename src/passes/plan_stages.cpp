#include <algorithm>
#include <map>

#include "passes/passes.h"
#include "passes/stages.h"
#include "support/arithmetic.h"
#include "support/diagnostics.h"

namespace smalt::passes {
namespace {

using namespace ir;

/// Enough to cover the latency of memory with small tiles; more would only cost barriers.
constexpr int64_t kMostChosenStages = 8;

/// Finds the fewest stages with which the loader never waits for one that is still in use.
class LeastStages {
 public:
  explicit LeastStages(const Function& function) : counts(function.rings.size(), 1) {
    scan(function.body, 0);
  }

  std::vector<int64_t> counts;

 private:
  struct Held {
    int ring;
    int loop_depth;
    SourceLocation where;
    int64_t stages = 1;  ///< Itself, and those acquired since.
  };

  void scan(const Region& region, int loop_depth) {
    for (const Operation& operation : region) {
      scan(operation.body, loop_depth + (is_loop(operation.op) ? 1 : 0));
      if (operation.op == Op::release) held_.erase(operation.operands[0]);
      if (operation.op != Op::acquire) continue;
      const int ring = operation.as<Fetch>().ring;
      for (auto& [stage, held] : held_) {
        if (held.ring != ring) continue;
        if (held.loop_depth < loop_depth) {
          fail(ErrorCode::misplaced_operation, operation.where,
               fmt::format(
                   "this loop would take the ring round to the stage fetched at {}, which is still in use",
                   to_string(held.where)),
               "give each its own Ring");
        }
        counts[ring] = std::max(counts[ring], ++held.stages);
      }
      held_[operation.result] = {ring, loop_depth, operation.where};
    }
  }

  std::map<ValueId, Held> held_;
};

[[noreturn]] void reject(const Function& function, const Ring& ring, int64_t stages, int64_t cost,
                         int64_t available, const std::string& others) {
  fail(ErrorCode::shared_memory_exceeded, ring.where,
       fmt::format("{} stages of {} bytes need {} bytes of shared memory, but {} of the {} on {} are free{}",
                   stages, cost, stages * cost, available, function.limits().shared_bytes,
                   name_of(function.target), others.empty() ? "" : " after " + others),
       available >= cost && ring.stages != 0
           ? fmt::format("ask for at most {} stages, or leave `stages` at 0", available / cost)
       : available < stages * kTileAlignment
           ? "make those smaller, or ask for fewer stages in them: each keeps its memory for the whole kernel"
           : fmt::format("make the tiles smaller, to {} bytes a stage",
                         available / stages / kTileAlignment * kTileAlignment));
}

}  // namespace

void plan_stages(Function& function) {
  if (!contains(function.body, Op::acquire)) return;
  int64_t available = function.limits().shared_bytes;
  for (const SharedBuffer& buffer : function.shared_buffers)
    available -= round_up(buffer.bytes, buffer.alignment);
  if (!function.tensor_buffers.empty()) available -= kBarrierBytes;  // For its address.
  available = std::max<int64_t>(available, 0);

  const std::vector<RingFacts> facts = ring_facts(function, Origins(function));
  const std::vector<int64_t> least = LeastStages(function).counts;
  const auto cost_of = [&](size_t index) { return facts[index].stage_bytes + 2 * kBarrierBytes; };
  std::string others = shared_memory_users(function);
  std::vector<size_t> undecided;
  for (size_t index = 0; index < facts.size(); ++index) {
    Ring& ring = function.rings[index];
    if (facts[index].stage_bytes == 0) continue;
    if (ring.stages != 0 && ring.stages < least[index]) {
      fail(ErrorCode::invalid_argument, ring.where,
           fmt::format("the ring has {} stages, but {} are in use at once", ring.stages, least[index]),
           fmt::format("ask for at least {}", least[index]));
    }
    const int64_t stages = std::max(ring.stages, least[index]);
    if (stages * cost_of(index) > available)
      reject(function, ring, stages, cost_of(index), available, others);
    available -= stages * cost_of(index);
    others += fmt::format("{}{} for the pipeline at {}", others.empty() ? "" : ", ", stages * cost_of(index),
                          to_string(ring.where));
    if (std::exchange(ring.stages, stages) == 0) undecided.push_back(index);
  }
  for (int64_t stages = 2; stages <= kMostChosenStages; ++stages) {
    for (size_t index : undecided) {
      if (function.rings[index].stages >= stages || cost_of(index) > available) continue;
      ++function.rings[index].stages;
      available -= cost_of(index);
    }
  }
}

}  // namespace smalt::passes
