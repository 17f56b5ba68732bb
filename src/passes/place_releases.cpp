#include <algorithm>
#include <map>

#include "passes/passes.h"
#include "passes/stages.h"

namespace smalt::passes {
namespace {

using namespace ir;

void place(Function& function, Region& region, const std::unordered_map<ValueId, ValueId>& stages) {
  std::map<ValueId, size_t> last_uses;
  std::map<ValueId, int64_t> rings;
  for (size_t index = 0; index < region.size(); ++index) {
    if (region[index].op == Op::acquire)
      std::tie(last_uses[region[index].result], rings[region[index].result]) =
          std::pair(index, region[index].as<Fetch>().ring);
    any_within(region[index], [&](const Operation& use) {
      for (ValueId operand : use.operands) {
        const auto stage = stages.find(operand);
        if (stage == stages.end() || !last_uses.contains(stage->second)) continue;
        // The author waits for these later in the scope.
        const bool reads_on = use.op == Op::tma_store || use.op == Op::mma_async;
        last_uses[stage->second] = std::max(last_uses[stage->second], reads_on ? region.size() - 1 : index);
      }
      return false;
    });
  }

  std::multimap<size_t, ValueId> releases;
  for (const auto& [stage, index] : last_uses) releases.emplace(index, stage);
  Region placed;
  for (size_t index = 0; index < region.size(); ++index) {
    place(function, region[index].body, stages);
    Builder builder(function, placed, region[index].where);
    builder.append(std::move(region[index]));
    for (auto [next, end] = releases.equal_range(index); next != end; ++next)
      builder.effect(Op::release, {next->second, builder.integer(1, boolean)}, rings[next->second]);
  }
  region = std::move(placed);
}

}  // namespace

void place_releases(Function& function) {
  if (contains(function.body, Op::acquire)) place(function, function.body, stages_of_values(function));
}

}  // namespace smalt::passes
